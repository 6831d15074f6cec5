import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from marl_security.agents.networks import NetworkSettings
from marl_security.agents.scripted import Plan, Scripted
from marl_security.base.seeds import Seed, new_keys
from marl_security.envs.catalogue import make_game
from marl_security.envs.patrol.board import MOVES, TIME
from marl_security.evaluation.exact import exact_response, exact_utility
from marl_security.evaluation.matchups import match
from marl_security.learners.critic import Critic
from marl_security.learners.dqn import Replay, ReplayDQNSettings
from marl_security.learners.imitation import network_from
from marl_security.learners.learner import lambda_returns
from marl_security.learners.plan_search import PlanSearch
from marl_security.learners.ppo import CLIP_SLACK, Penalties, PPOSettings, Samples, loss_gradient
from marl_security.learners.q_lambda import QLambdaSettings
from marl_security.learners.response import Response
from marl_security.rollouts.decisions import Decisions, decisions
from marl_security.rollouts.episodes import facing, play
from marl_security.rollouts.tape import END

PUBLISHED_BUT_QUICKER = ReplayDQNSettings(
    learning_rate=3e-3,
    final_rate_share=0.02,
    discount=1,
    minibatch=128,
    samples_per_step=1,
    target_period=50,
)
LEARNERS = {
    "dqn": (QLambdaSettings(), 400_000),
    "dqn-replay": (PUBLISHED_BUT_QUICKER, 150_000),
    "ppo": (PPOSettings(), 300_000),
}


@pytest.mark.parametrize("role", [0, 1])
@pytest.mark.parametrize("name", LEARNERS)
def test_a_learner_closes_most_of_the_gap_to_the_exact_response(name, role, tree):
    game = tree.game
    opponent = Scripted(game, 1 - role, ("walk", "sweep")[role])
    response = Response(game, opponent, *LEARNERS[name], Seed("learn"))
    response.advance(1.0)
    learned, blind = (
        exact_utility(tree, *facing(policy, opponent)).mean
        for policy in (response.policy(), Scripted(game, role, "uniform"))
    )
    assert (learned - blind) / (exact_response(tree, opponent)[0].mean - blind) > 0.75


@pytest.mark.parametrize("settings", [QLambdaSettings(), PPOSettings()])
def test_a_team_learns(settings, backend):
    game = make_game("patrol-5x5-random", {"post": [[2, 2], [2, 2]], "horizon": 8})
    walk = Scripted(game, 1, "walk")
    response = Response(game, walk, settings, 250_000, Seed("team"))
    response.advance(1.0)
    learned, blind = (
        match(game, (policy, walk), 4000, Seed("score"), backend).mean
        for policy in (response.policy(), Scripted(game, 0, "uniform"))
    )
    assert learned > blind + 2


def test_plan_search_finds_the_one_safe_place_to_set_snares(backend):
    density = [[0, 0, 0, 0], [0, 0, 0, 0], [1, 0, 1, 0]]
    game = make_game({"density": density, "entries": [0, 0], "post": [2, 2], "horizon": 12})
    guard = Plan(game, 0, np.array([0]))
    search = PlanSearch(game, guard, game.plan_maker(1), 300_000, Seed("plans"), 0)
    search.advance(1.0)
    best = -2 * sum(1 - 0.8 ** (12 - time) for time in range(2, 8))
    assert match(game, (guard, search.policy()), 100, Seed("s"), backend).mean == pytest.approx(
        best
    )


def test_a_network_copies_a_scripted_player(tree):
    sweep, walk = Scripted(tree.game, 0, "sweep"), Scripted(tree.game, 1, "walk")
    copy = network_from(tree.game, sweep, walk, NetworkSettings(), Seed("copy"))
    assert exact_utility(tree, copy, walk).mean == pytest.approx(3.73, abs=0.2)


@given(st.integers(0, 1000))
def test_the_ppo_gradient_equals_autograd(seed):
    generator = np.random.default_rng(seed)
    logits, magnet, earlier, gains = generator.normal(size=(4, 16, 5)).astype(np.float32)
    actions = generator.integers(5, size=16)
    masks = generator.integers(2, size=(16, 5), dtype=np.int8)
    masks[range(16), actions] = 1
    leaf = torch.tensor(logits, requires_grad=True)
    policy, pull, before = (
        torch.distributions.Categorical(logits=x.masked_fill(torch.tensor(masks == 0), -1e4))
        for x in (leaf, torch.tensor(magnet), torch.tensor(logits + earlier / 3))
    )
    chances = before.probs.numpy()
    surprises, weights = generator.random((2, 16), np.float32)
    samples, gradient = Samples(masks, actions, chances, gains, surprises, weights), 0 * logits
    entropy = loss_gradient(
        logits.copy(), magnet, samples, np.arange(16), Penalties(0.2, 0.1, 0.3), gradient
    )

    advantages = gains - (chances * gains).sum(axis=1, keepdims=True)
    advantages[range(16), actions] += surprises / chances[range(16), actions]
    advantages, room = torch.tensor(advantages), 0.2 * before.probs + CLIP_SLACK
    clipped = policy.probs.clamp(before.probs - room, before.probs + room)
    surrogate = torch.minimum(policy.probs * advantages, clipped * advantages).sum(dim=1)
    divergence = (policy.probs * (policy.logits - pull.logits)).sum(dim=1)
    loss = -surrogate - 0.1 * policy.entropy() + 0.3 * divergence
    (torch.tensor(weights) * loss).mean().backward()
    assert np.allclose(gradient, leaf.grad, atol=1e-5)
    assert entropy == pytest.approx(policy.entropy().mean().item(), abs=1e-4)


def test_the_critic_cuts_the_noise_of_returns_and_adds_no_bias(tree):
    game, generator = tree.game, np.random.default_rng(0)
    players = Scripted(game, 0, "uniform"), Scripted(game, 1, "uniform")
    critic = Critic(game, PPOSettings(minibatch=512), generator)
    for episodes in [1000] * 60 + [20_000]:
        played = play(game, players, new_keys(generator, episodes), record=True)
        values = critic.network.scores(played.tape.state.part(slice(episodes)))[:, 0]
        (gains, surprises), _ = critic.study(played.tape, 1.0, 0.0)
    first_arrest = 8 * 2 * (1 / 5) * (1 / 3)  # in one of two cells; the network leaves it out
    corrected = game.reward_scale * (values + surprises[:episodes]) + first_arrest
    assert corrected.std() < 0.8 * played.returns.std()
    assert corrected.mean() == pytest.approx(exact_utility(tree, *players).mean, abs=0.07)
    assert [gain.shape[1:] for gain in gains] == [(1, 5), (1, 10)]


@pytest.mark.parametrize(
    "changes", [{}, {"observation": "window"}, {"attacker_chooses_entry": True}]
)
def test_a_blank_critic_knows_each_actions_chance_of_an_arrest(changes):
    only_arrests = {"rewards": {"snare_removed": 0, "animal_lost": 0, "arrest": 5}}
    game = make_game("patrol-5x5-random", only_arrests | changes)
    players = Scripted(game, 0, "walk"), Scripted(game, 1, "uniform")
    tape = play(game, players, Seed("arrests").keys(60), record=True).tape
    critic = Critic(game, PPOSettings(), np.random.default_rng(0))
    critic.network.values = 0
    (her_gains, his_gains), surprises = critic.study(tape, 0.0, 0.0)[0]

    rows = np.arange(tape.state.games)
    table = np.empty((len(rows), *game.action_counts))
    for pair in np.ndindex(game.action_counts):
        actions = np.tile(pair, (len(rows), 1))
        table[:, *pair] = game.step(tape.state.take(rows), rows.astype(np.uint64), actions).reward
    hers, his = (chances[:, 0] for chances in tape.chances)
    assert table.any()
    assert np.allclose(hers * her_gains[:, 0], np.einsum("rab,ra,rb->ra", table, hers, his))
    assert np.allclose(his * his_gains[:, 0], np.einsum("rab,ra,rb->rb", table, hers, his))
    values = np.append(np.einsum("rab,ra,rb->r", table, hers, his), 0)
    assert np.allclose(surprises, values[tape.following], atol=1e-6)


def test_entropy_credit_keeps_an_attacker_in_play():
    game = make_game("patrol-5x5-random")
    sweep = Scripted(game, 0, "sweep")

    def steps_in_play(credit):
        settings = PPOSettings(episodes_per_batch=128, entropy=(0.1, 0.1), entropy_credit=credit)
        response = Response(game, sweep, settings, 120_000, Seed("credit"))
        response.advance(1.0)
        tape = play(game, (sweep, response.policy()), Seed("k").keys(500), record=True).tape
        return len(decisions(tape, 1, 1.0).actions) / 500

    assert steps_in_play(3) > steps_in_play(0) + 2


def test_a_patient_attacker_learns_to_set_his_snares_late():
    game = make_game("patrol-5x5-random", {"horizon": 12})
    idle = Plan(game, 0, np.zeros(12, np.int64))

    def attack(patience):
        settings = PPOSettings(episodes_per_batch=64, minibatch=128, patience=patience)
        response = Response(game, idle, settings, 60_000, Seed("patience"))
        response.advance(1.0)
        played = play(game, (idle, response.policy()), Seed("k").keys(200), record=True)
        sets = played.tape.actions[1][:, 0] >= MOVES
        return np.mean(played.tape.state.attacker[sets, 0, TIME] < 6), played.returns.mean()

    early, utility = attack(0.5)
    assert early < 0.05 < 0.8 < attack(0)[0]
    assert utility < -1


def test_lambda_returns_by_hand():
    rewards, values = np.array([1.0, 5, 2, 4]), np.array([9, 9, 10, 20], np.float32)
    following = np.array([2, END, 3, END])
    assert lambda_returns(rewards, values, following, 1.0, 1.0).tolist() == [7, 5, 6, 4]
    assert lambda_returns(rewards, values, following, 0.0, 0.5).tolist() == [6, 5, 12, 4]
    assert lambda_returns(rewards, values, following, 0.5, 1.0).tolist() == [13, 5, 14, 4]


def test_an_attackers_decisions_carry_what_happens_after_he_is_gone():
    game = make_game("patrol-5x5-random")
    players = Scripted(game, 0, "sweep"), Scripted(game, 1, "uniform")
    played = play(game, players, Seed("tape").keys(200), record=True)
    batch = decisions(played.tape, 1, 1.0)
    totals = lambda_returns(batch.rewards, batch.rewards, batch.following, 1.0, 1.0)
    assert len(batch.actions) < played.steps
    assert np.allclose(totals[:200], -played.returns, atol=1e-4)


def test_replay_keeps_its_links_when_it_wraps():
    def chain(first, count):
        views = np.arange(first, first + count)[:, None]
        return Decisions(
            views, views, views[:, 0], views[:, 0], np.append(np.arange(1, count), END)
        )

    replay = Replay(7)
    for first, count in ((0, 3), (10, 5), (20, 9), (40, 4)):
        replay.add(chain(first, count))
        views, following = (
            replay.store.views[: len(replay), 0],
            replay.store.following[: len(replay)],
        )
        assert (views[following[following != END]] == views[following != END] + 1).all()
