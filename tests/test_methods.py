import numpy as np
import pytest

from marl_security.agents.scripted import Scripted
from marl_security.base.seeds import Seed
from marl_security.envs.catalogue import make_game
from marl_security.evaluation.exact import exact_response, exact_utility
from marl_security.evaluation.tree import build_tree
from marl_security.jobs.config import load_config
from marl_security.learners.q_lambda import EXPLORING
from marl_security.meta.double_oracle import DoubleOracle, DoubleOracleSettings
from marl_security.meta.hunted_play import HuntedPlay
from marl_security.meta.panel import Panel
from marl_security.meta.payoff_table import PayoffTable
from marl_security.meta.pooled_play import self_play
from marl_security.meta.roster import EFFORTS, Effort
from marl_security.meta.self_play import SelfPlay

SWEEP_WORST_CASE, UNIFORM_WORST_CASE = -0.1264, 1.0424
SHORT_3X3 = {
    "method.steps": 2_000_000,
    "method.defender.averaging": 0.02,
    "method.defender.learning_rate": 2e-3,
}


def finished(loop):
    return list(loop.run()), *loop.policies()


@pytest.fixture(scope="module")
def kuhn():
    """The first player's value is -1/18; uniform play, where double oracle starts, gets -5/12."""
    return build_tree(make_game("openspiel:kuhn_poker"))


def test_double_oracle_with_dqn_nears_the_value_of_kuhn_poker(kuhn, backend):
    learner = EXPLORING.but(minibatch=64)
    settings = DoubleOracleSettings(
        rounds=8, learner=learner, response_steps=20_000, table_episodes=10_000
    )
    _, defender, _ = finished(DoubleOracle(kuhn.game, settings, Seed("do"), backend))
    assert exact_response(kuhn, defender)[0].mean > -0.15


def test_double_oracle_with_an_exact_oracle_finds_the_value_of_kuhn_poker(kuhn, backend):
    settings = DoubleOracleSettings(rounds=12, uniform_share=0, table_episodes=20_000)

    def oracle(request):
        return exact_response(kuhn, request.opponent)[1]

    _, defender, _ = finished(DoubleOracle(kuhn.game, settings, Seed("do"), backend, oracle=oracle))
    assert exact_response(kuhn, defender)[0].mean == pytest.approx(-1 / 18, abs=0.015)


def test_hunters_find_attacks_and_the_hunted_defender_learns(tree, backend):
    method = load_config("patrol-3x3", SHORT_3X3)[0].method
    hunts = {"rounds": 6, "steps": 40_000, "targets": 1}
    loop = HuntedPlay(tree.game, method.but(hunts=hunts), Seed("hunts"), backend)
    records, defender, _ = finished(loop)
    assert exact_response(tree, defender)[0].mean > UNIFORM_WORST_CASE + 0.3
    archive = loop.play.archive
    assert len(archive.attacks) == 1 + 4 * 4 * 2
    scripted, hunted = (
        exact_utility(tree, defender, a) for a in (archive.attacks[0], archive.policy())
    )
    assert hunted.mean < scripted.mean - 0.5
    assert records[-1].steps > method.steps + 4 * 4 * 40_000


def test_pooled_runs_differ_share_the_steps_and_are_no_worse_than_their_mean(tree, backend):
    method = load_config("patrol-3x3", SHORT_3X3)[0].method.but(runs=2, snapshots=1)
    records, defender, _ = finished(self_play(tree.game, method, Seed("runs"), backend, []))
    assert defender.names == ["run-1.self-play-1", "run-2.self-play-1"]
    assert records[-1].steps == pytest.approx(method.steps, rel=0.02)
    assert records[-1].progress == pytest.approx(1, abs=0.02)
    pool, first, second = (exact_response(tree, p)[0].mean for p in (defender, *defender.members))
    assert first != second
    assert pool >= (first + second) / 2 > UNIFORM_WORST_CASE + 0.2


def favour_sweep(payoffs):
    return np.eye(len(payoffs))[0], np.ones(payoffs.shape[1])


def test_double_oracle_keeps_a_share_for_its_self_play(tree, backend):
    seeding = {"steps": 4000, "snapshots": 2}
    settings = DoubleOracleSettings(rounds=0, self_play=seeding, seed_share=0.8)

    loop = DoubleOracle(tree.game, settings, Seed("s"), backend, meta_solver=favour_sweep)
    defender = finished(loop)[1]
    assert defender.names == ["sweep", "self-play-1", "self-play-2"]
    assert defender.weights == pytest.approx([0.2, 0.4, 0.4])


def test_double_oracle_keeps_that_share_for_pooled_runs_too(tree, backend):
    seeding = {"steps": 4000, "snapshots": 1, "runs": 2}
    settings = DoubleOracleSettings(rounds=0, self_play=seeding, seed_share=0.8)

    loop = DoubleOracle(tree.game, settings, Seed("s"), backend, meta_solver=favour_sweep)
    assert finished(loop)[1].weights == pytest.approx([0.2, 0.4, 0.4])


def test_a_response_worse_than_those_held_is_refused(tree, backend):
    settings = DoubleOracleSettings(rounds=1)

    def oracle(request):
        blunder = Scripted(request.game, 0, "walk")
        return exact_response(tree, request.opponent)[1] if request.own.role else blunder

    _, defender, attacker = finished(
        DoubleOracle(tree.game, settings, Seed("v"), backend, oracle=oracle)
    )
    assert (defender.names, attacker.names) == (["sweep"], ["walk", "round-1"])


def test_local_modes_fix_the_entry_and_are_pooled(tree, backend):
    settings = DoubleOracleSettings(rounds=1, local_rounds=1, validate_responses=False)
    modes = []

    def oracle(request):
        modes.append(request.mode)
        return Scripted(request.game, request.own.role, "uniform")

    def first_strategies(payoffs):
        return np.eye(payoffs.shape[0])[0], np.eye(payoffs.shape[1])[0]

    loop = DoubleOracle(tree.game, settings, Seed("l"), backend, (), oracle, first_strategies)
    _, defender, _ = finished(loop)
    local, whole = sorted(modes[:8]), modes[8:]  # the local modes run side by side, in any order
    assert (local, whole) == ([0, 0, 1, 1, 2, 2, 3, 3], [-1, -1])
    assert defender.names == ["sweep", *(f"entry-{e}-round-1" for e in range(4)), "round-1"]
    assert defender.weights[0] == 1


def test_the_payoff_table_grows_without_replaying_and_its_errors_are_honest(tree, backend):
    game, table = tree.game, PayoffTable(tree.game, 500, Seed("table"))
    sweep, walk = Scripted(game, 0, "sweep"), Scripted(game, 1, "walk")
    table.populations[0]["first"], table.populations[1]["walk"] = sweep, walk
    table.fill(backend)
    first = table.entries["first", "walk"]
    table.populations[0].update({f"copy-{number}": sweep for number in range(200)})
    means, errors = table.fill(backend)
    assert table.entries["first", "walk"] is first
    scores = (means - exact_utility(tree, sweep, walk).mean) / errors
    assert (scores.mean(), scores.std()) == pytest.approx((0, 1), abs=0.2)


def test_self_play_beats_every_scripted_defender(tree, backend):
    config, _ = load_config("patrol-3x3", SHORT_3X3)
    _, defender, _ = finished(SelfPlay(tree.game, config.method, Seed("sp"), backend))
    assert exact_response(tree, defender)[0].mean > UNIFORM_WORST_CASE + 0.3


def panel_verdict(game, target, effort, backend, known=None):
    panel = Panel(game, target, known or {}, effort, Seed("panel"), backend)
    list(panel.run())
    return panel.verdict()


def test_the_panel_comes_near_the_exact_attack_and_scores_it_fairly(tree, backend):
    sweep = Scripted(tree.game, 0, "sweep")
    verdict = panel_verdict(tree.game, sweep, Effort(6_000_000, 4000, 50_000, 1), backend)
    truth = exact_utility(tree, sweep, verdict.response).mean
    assert truth < SWEEP_WORST_CASE + 0.08
    assert abs(verdict.utility.mean - truth) < 3 * verdict.utility.stderr
    assert verdict.utility.kind == "estimate"


def test_the_panel_replays_known_attackers(tree, backend):
    uniform = Scripted(tree.game, 0, "uniform")
    known = {"exact": exact_response(tree, uniform)[1]}
    verdict = panel_verdict(tree.game, uniform, Effort(10_000, 20_000, 100, 1), backend, known)
    assert exact_utility(tree, uniform, verdict.response).mean < UNIFORM_WORST_CASE + 0.05
    assert "exact" in verdict.winners


@pytest.mark.slow
def test_the_quick_panel_beats_the_published_attack_on_sweep(backend):
    game = make_game("patrol-7x7-random")
    verdict = panel_verdict(game, Scripted(game, 0, "sweep"), EFFORTS["quick"], backend)
    assert verdict.utility.mean < -4.06 - 2
