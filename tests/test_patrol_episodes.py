"""The compiled loop against the plain one, which asks each policy for its probabilities."""

import numpy as np
import pytest

from marl_security.agents.mixtures import Mixture, PerMode
from marl_security.agents.networks import Network, NetworkSettings
from marl_security.agents.neural import Neural
from marl_security.agents.scripted import ManyPlans, Plan, Scripted
from marl_security.base.seeds import Seed
from marl_security.envs.catalogue import make_game
from marl_security.rollouts import patrol_episodes
from marl_security.rollouts.episodes import play, play_in_step
from marl_security.rollouts.tape import END

TEAM = {"post": [[2, 2], [0, 3]], "return_to_post": True, "attacker_chooses_entry": True}


def everyone(game, role, generator):
    def network(temperature, exploration, **settings):
        settings = NetworkSettings(**settings)
        encoder, actions = game.encoder(settings.encoder_name, role), game.action_counts[role]
        made = Network.fresh(settings, encoder, actions, generator)
        made.flat += generator.normal(0, 0.1, len(made.flat))
        return Neural(game, role, made, temperature, exploration)

    steps = generator.integers(game.action_counts[role], size=game.max_steps - 2)
    members = [
        network(1.0, 0.0, hidden=[83]),
        network(0.0, 0.2, hidden=[21, 16, 3], duelling=True),
        Plan(game, role, steps),
    ]
    scripts = [Scripted(game, role, name) for name in game.scripts(role)]
    members += [script for script in scripts if patrol_episodes.has_seat(script, game)]
    members += [PerMode(game, members[:3])] * role
    return Mixture(game, [Mixture(game, members[:2], [1, 2]), *members], [1] * (1 + len(members)))


def in_order(tape):
    """Every column, episode by episode."""
    rows = []
    for row in range(tape.episodes):
        while row != END:
            rows.append(row)
            assert tape.following[row] == END or tape.following[row] > row
            row = tape.following[row]
    assert sorted(rows) == list(range(len(tape.rewards)))
    return [column[rows] for column in (*tape.state, *tape.actions, *tape.chances, tape.rewards)]


@pytest.mark.parametrize("settings", [{}, TEAM, TEAM | {"observation": "window"}])
def test_both_loops_play_the_same_episodes(settings):
    game = make_game("patrol-5x5-random", {"horizon": 12, "snares": 2, **settings})
    generator, keys = np.random.default_rng(0), Seed("loops").keys(600)
    defender, attacker = (everyone(game, role, generator) for role in (0, 1))
    plans = ManyPlans(game, 1, generator.integers(10, size=(6, game.max_steps)))
    for policies in ((defender, attacker), (defender.members[1], plans)):
        assert patrol_episodes.can_play(game, policies)
        ours = play(game, policies, keys, record=True)
        plain = play_in_step(game, policies, keys, game.start(keys), record=True)
        assert ours.steps == plain.steps
        assert np.array_equal(ours.returns, plain.returns)
        assert np.array_equal(ours.returns, play(game, policies, keys).returns)
        for found, wanted in zip(in_order(ours.tape), in_order(plain.tape), strict=True):
            assert found.dtype == wanted.dtype
            assert np.allclose(found, wanted, atol=1e-4)


def test_a_policy_keeps_its_own_beliefs_in_another_game():
    believed, played = (make_game("patrol-5x5-random", {"horizon": steps}) for steps in (5, 9))
    policies = [everyone(believed, role, np.random.default_rng(1)) for role in (0, 1)]
    keys = Seed("beliefs").keys(200)
    plain = play_in_step(played, policies, keys, played.start(keys), record=False)
    assert np.array_equal(play(played, policies, keys).returns, plain.returns)


def test_a_subclass_is_asked_for_its_own_choices():
    class Idle(Plan):
        def planned(self, steps, memory):
            return np.zeros_like(steps)

    game = make_game("patrol-3x3-random")
    policies = Idle(game, 0, np.ones(4, int)), Scripted(game, 1, "walk")
    assert not play(game, policies, Seed("idle").keys(5), record=True).tape.actions[0].any()
