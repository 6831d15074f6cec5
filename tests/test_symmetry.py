"""Turned maps: the inputs' order, turned policies, and the learners that use them."""

import numpy as np
import pytest
from conftest import random_actions
from scipy.special import softmax

from marl_security.agents.mixtures import PerMode
from marl_security.agents.neural import Neural
from marl_security.agents.orientations import turned
from marl_security.agents.scripted import Plan, Scripted
from marl_security.base.seeds import Seed
from marl_security.envs.catalogue import make_game
from marl_security.envs.features import SPARSE
from marl_security.evaluation.exact import exact_response, exact_utility
from marl_security.evaluation.tree import build_tree
from marl_security.jobs.config import load_config
from marl_security.learners.critic import Critic
from marl_security.learners.learner import first_network
from marl_security.learners.oriented_actor import oriented
from marl_security.learners.ppo import Actor, Lesson, PPOSettings
from marl_security.meta.panel import Panel
from marl_security.meta.roster import Effort
from marl_security.meta.self_play import SelfPlay
from marl_security.rollouts.episodes import play

MAPS = {
    "square": ({}, 8),
    "oblong": ({"density": np.ones((3, 7)).tolist()}, 4),
    "post off centre": ({"post": [1, 2]}, 2),
    "team": ({"post": [[1, 1], [3, 3]], "return_to_post": True}, 2),
    "closed ground": ({"closed": [[1, 1], [3, 3]]}, 4),
    "chosen entry": ({"attacker_chooses_entry": True}, 8),
    "two entries": ({"entries": [[0, 0], [0, 4]]}, 2),
    "lopsided": ({"entries": [[0, 1]]}, 1),
}


def flat_tree():
    return build_tree(make_game("patrol-3x3-random", {"density": np.full((3, 3), 0.5).tolist()}))


def random_network(game, role, **network):
    settings = PPOSettings.model_validate({"network": network}).network
    return first_network(game, role, settings, np.random.default_rng(role), None)


@pytest.mark.parametrize("name", MAPS)
def test_a_mirrored_episode_gives_the_mirrored_inputs_and_masks(name):
    overrides, count = MAPS[name]
    game = make_game("patrol-5x5-random", {"trigger_scale": 0, "horizon": 14, **overrides})
    generator, keys, team = np.random.default_rng(0), Seed("0").keys(64), game.team_sizes[0]
    modes = np.arange(len(keys)) % game.modes
    assert len(game.symmetries(0)) == count
    for pair in zip(game.symmetries(0), game.symmetries(1), strict=True):
        real, image = game.start(keys, modes), game.start(keys, pair[1].modes[modes])
        for _ in range(game.max_steps):
            for role, symmetry in enumerate(pair):
                (views, masks), (twins, twin_masks) = (
                    state.observation(role).values() for state in (real, image)
                )
                dense = game.encoder(SPARSE, role).dense
                assert np.array_equal(masks, twin_masks[:, symmetry.actions])
                is_seen = np.ones(len(views), bool) if role == 0 else masks.sum(axis=1) > 1
                if game.board.chooses_entry and role:
                    is_seen &= masks[:, :10].any(axis=1)
                found = dense(twins)[:, symmetry.inputs]
                assert np.allclose(dense(views)[is_seen], found[is_seen])
            actions = random_actions(real, generator)
            mirrored = [pair[0].actions[actions[:, :team]], pair[1].actions[actions[:, team:]]]
            game.step(real, keys, actions)
            game.step(image, keys, np.hstack(mirrored))


def test_a_poacher_with_many_entries_is_not_turned():
    entries = [[0, 0], [0, 4], [4, 0], [4, 4], [0, 2], [2, 0], [4, 2], [2, 4]]
    game = make_game("patrol-5x5-random", {"entries": entries})
    assert [len(game.symmetries(role)) for role in (0, 1)] == [8, 0]


@pytest.mark.parametrize("duelling", [False, True])
def test_on_a_flat_map_turning_both_players_changes_nothing(duelling):
    game = (tree := flat_tree()).game
    hers, his = (Neural(game, r, random_network(game, r, duelling=duelling), 0.01) for r in (0, 1))
    for attacker in (his, Plan(game, 1, np.array([7, 9, 4, 1]))):
        for pair in zip(game.symmetries(0), game.symmetries(1), strict=True):
            both = exact_utility(tree, *map(turned, (hers, attacker), pair)).mean
            assert both == pytest.approx(exact_utility(tree, hers, attacker).mean, abs=1e-5)
    alone = {round(exact_utility(tree, turned(hers, s), his).mean, 4) for s in game.symmetries(0)}
    assert len(alone) == 8


@pytest.mark.parametrize("name", ["square", "team"])
def test_the_shared_network_gives_the_chances_with_which_she_played(name):
    game, settings = make_game("patrol-5x5-random", MAPS[name][0]), PPOSettings()
    actor = oriented(Actor(settings, game, 0, generator := np.random.default_rng(0)))
    actor.network.values = generator.normal(0, 0.15, len(actor.network.flat))
    tape = play(game, (actor.playing(), Scripted(game, 1, "walk")), Seed("0").keys(80), record=True)
    assessment, _ = Critic(game, settings, generator).study(tape.tape, 0.5, 0.0)
    views, masks, actions, chances, *_ = actor._columns(Lesson(tape.tape, assessment))
    assert {*views[:, -1]} == {*range(MAPS[name][1])}
    found = softmax(np.where(masks, actor.network.scores(views), -np.inf), axis=1)
    assert np.allclose(found, chances, atol=1e-4)
    assert masks[np.arange(len(masks)), actions].all()


@pytest.mark.parametrize(
    ("name", "overrides", "kind"),
    [
        ("patrol-5x5-random", MAPS["lopsided"][0], "sparse"),
        ("patrol-5x5-random", {"observation": "window"}, "sparse"),
        ("patrol-5x5-random", {}, "convolutional"),
        ("openspiel:kuhn_poker", {}, "sparse"),
    ],
)
def test_what_cannot_be_turned_learns_as_before(name, overrides, kind):
    settings = PPOSettings.model_validate({"network": {"kind": kind}})
    actor = Actor(settings, make_game(name, overrides), 0, np.random.default_rng(0))
    assert oriented(actor) is actor


def test_she_learns_in_every_orientation_which_ground_is_rich(backend):
    density = np.zeros((3, 3))
    density[0] = 1
    overrides = {"density": density.tolist(), "trigger_scale": 1, "rewards": {"arrest": 0}}
    tree = build_tree(make_game("patrol-3x3-random", overrides))
    settings = {"steps": 1_500_000, "symmetry": True, "snapshots": 8, "snapshot_span": 0.2}
    settings |= {"defender.averaging": 0.05, "defender.learning_rate": 2e-3}
    config, _ = load_config("patrol-3x3", {f"method.{k}": v for k, v in settings.items()})
    list((loop := SelfPlay(tree.game, config.method, Seed("0"), backend)).run())
    uniform = exact_response(tree, Scripted(tree.game, 0, "uniform"))[0].mean
    found = [exact_response(tree, member)[0].mean for member in loop.policies()[0].members]
    assert len(found) == 8
    assert min(found) > uniform + 0.1, (found, uniform)


def test_the_panel_carries_an_attack_to_the_other_entries(backend):
    game = flat_tree().game
    idle, raid = Plan(game, 1, np.zeros(4, int)), Plan(game, 1, np.array([9, 9, 7, 0]))
    known = {"raid": PerMode(game, [raid, idle, idle, idle])}
    at_her_post = Plan(game, 0, np.zeros(4, int))
    panel = Panel(game, at_her_post, known, Effort(100, 400, 400, 1), Seed("0"), backend)
    list(panel.run())
    members = panel.verdict().members
    # Snares set at steps 1 to 3 of 4, each with a chance of 0.1 a step to cost her 2.
    loss = sum(2 * (1 - 0.9**steps) for steps in (4, 3, 2))
    for entry in range(4):
        assert members[f"mirror image 1, entry {entry}"].mean < -0.8 * loss
