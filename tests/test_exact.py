import itertools

import nashpy
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from marl_security.agents.mixtures import Mixture
from marl_security.agents.neural import Neural
from marl_security.agents.scripted import Plan, Scripted
from marl_security.base.seeds import Seed
from marl_security.envs.catalogue import make_game
from marl_security.evaluation.exact import exact_response, exact_utility, table_of
from marl_security.evaluation.matchups import match
from marl_security.evaluation.tree import NoTreeError, build_tree
from marl_security.learners.learner import first_network
from marl_security.learners.ppo import PPOSettings
from marl_security.solvers.matrix import solve_zero_sum
from marl_security.solvers.sequence_form import predictive_cfr_plus

# The game's value, the worst cases of sweep and uniform, and the best response to walk.
KNOWN = {"random": (2.0530, -0.1264, 1.0424, 3.8763), "gauss": (2.0692, -0.1997, 1.1578, 3.8010)}


@pytest.mark.parametrize("name", KNOWN)
def test_the_3x3_games_have_their_known_answers(name, tree):
    tree = tree if name == "random" else build_tree(make_game("patrol-3x3-gauss"))
    value, *responses = KNOWN[name]
    assert [len(player.parents) for player in tree.form.players] == [3184, 13668]
    for who, expected in zip([(0, "sweep"), (0, "uniform"), (1, "walk")], responses, strict=True):
        found = exact_response(tree, Scripted(tree.game, *who))[0]
        assert (found.mean, found.kind) == (pytest.approx(expected, abs=1e-4), "exact")
    solved = next(s for s in predictive_cfr_plus(tree.form) if s.upper - s.lower < 1e-3)
    assert solved.lower - 1e-4 < value < solved.upper + 1e-4
    saved = table_of(tree, 0, solved.plans[0])
    assert exact_response(tree, saved)[0].mean == pytest.approx(solved.lower, abs=1e-5)


def test_an_exact_response_to_a_mixture_earns_its_value_in_play(tree, backend):
    game = tree.game
    network = first_network(game, 0, PPOSettings().network, np.random.default_rng(0), None)
    members = [
        Scripted(game, 0, "sweep"),
        Neural(game, 0, network, 0.02),
        Plan(game, 0, np.array([1, 3])),
    ]
    mixture = Mixture(game, members, [0.5, 0.3, 0.2])
    value, attack = exact_response(tree, mixture)
    played = match(game, (mixture, attack), 100_000, Seed("play"), backend)
    assert abs(played.mean - value.mean) < 3 * played.stderr
    assert exact_utility(tree, mixture, attack).mean == pytest.approx(value.mean)


def test_an_exact_response_equals_the_best_of_all_plans_when_nothing_can_be_seen():
    definition = {"density": [[0.9, 0.4, 0.7]], "entries": [0, 0], "post": [0, 2], "horizon": 3}
    game = make_game({**definition, "snares": 2, "trigger_scale": 0})
    tree, defender = build_tree(game), Plan(game, 0, np.array([3, 3, 4]))
    keys = np.zeros(1000, np.uint64)
    state, totals, playing = game.start(keys), np.zeros(1000), np.ones(1000, bool)
    plans = np.array(list(itertools.product(range(10), repeat=3)))
    for hers, his in zip(defender.actions, plans.T, strict=True):
        outcome = game.step(state, keys, np.column_stack([np.full(1000, hers), his]))
        totals, playing = totals + playing * outcome.reward, playing & ~outcome.done
    assert exact_response(tree, defender)[0].mean == pytest.approx(totals.min())


@pytest.mark.parametrize(
    "overrides", [{"horizon": 6}, {"horizon": 2000}, {"post": [[0, 1], [1, 1]]}]
)
def test_a_large_tree_is_refused_before_it_is_built(overrides, monkeypatch):
    game = make_game("patrol-3x3-random", overrides)
    monkeypatch.delattr(type(game), "branch")
    with pytest.raises(NoTreeError):
        build_tree(game)


@given(arrays(float, array_shapes(min_dims=2, max_dims=2, max_side=7), elements=st.integers(-9, 9)))
def test_matrix_solutions_leave_nothing_to_gain(payoffs):
    row, column, value = solve_zero_sum(payoffs)
    assert (row @ payoffs).min() == pytest.approx(value, abs=1e-6)
    assert (payoffs @ column).max() == pytest.approx(value, abs=1e-6)


def test_matrix_solutions_agree_with_nashpy():
    payoffs = np.random.default_rng(0).normal(size=(4, 5))
    expected = next(nashpy.Game(payoffs).support_enumeration())
    for ours, theirs in zip(solve_zero_sum(payoffs), expected, strict=False):
        assert np.allclose(ours, theirs, atol=1e-6)
