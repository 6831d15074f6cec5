import math
import pkgutil
from pathlib import Path

import numpy as np
import pyspiel
import pytest
from gymnasium import spaces
from open_spiel.python.algorithms import exploitability
from open_spiel.python.policy import TabularPolicy, UniformRandomPolicy
from pettingzoo import ParallelEnv
from pettingzoo.test import parallel_api_test
from pettingzoo.utils.conversions import parallel_to_aec

import marl_security as ms
from marl_security.agents.scripted import Scripted
from marl_security.base.seeds import Seed
from marl_security.envs.catalogue import make_game
from marl_security.evaluation.exact import exact_utility
from marl_security.evaluation.matchups import match
from marl_security.evaluation.tree import build_tree

pytestmark = pytest.mark.usefixtures("tiny_effort")


class Guess(ParallelEnv):
    """The first player sees a number and wins by naming it, unless the second names it too."""

    def __init__(self, consolation=0):
        self.metadata, self.render_mode, self.consolation = {}, None, consolation
        self.possible_agents = ["seer", "blocker"]
        self.observation_spaces = dict.fromkeys(self.possible_agents, spaces.Discrete(4))
        self.action_spaces = dict.fromkeys(self.possible_agents, spaces.Discrete(3, start=1))

    def observation_space(self, agent):
        return self.observation_spaces[agent]

    def action_space(self, agent):
        return self.action_spaces[agent]

    def reset(self, seed=None, options=None):
        self.agents, self.number = list(self.possible_agents), 1 + seed % 3
        return {"seer": self.number, "blocker": 0}, {"seer": {}, "blocker": {}}

    def step(self, actions):
        won = float(actions["seer"] == self.number != actions["blocker"])
        names, self.agents = self.agents, []
        rewards = {"seer": won, "blocker": self.consolation - won}
        ended, cut_short = dict.fromkeys(names, True), dict.fromkeys(names, False)
        return dict.fromkeys(names, 0), rewards, ended, cut_short, {name: {} for name in names}


def guess_in_turns():
    return parallel_to_aec(Guess())


@pytest.mark.parametrize("factory", ["Guess", "guess_in_turns"])
def test_a_foreign_game_is_learned_and_judged_and_never_imported_unasked(factory, tmp_path):
    path, out = f"{__name__}:{factory}", tmp_path / "run"
    method = {"name": "best-response", "steps": 20_000, "learner": {"name": "ppo", "minibatch": 64}}
    report = ms.train({"method": method}, {"env": path}, out=out)
    assert report["utility"]["mean"] == pytest.approx(2 / 3, abs=0.06)
    assert report["worst_case"]["mean"] == pytest.approx(2 / 3, abs=0.06)
    assert ms.load_policy(out).names == ["response"]
    for attempt in (lambda: ms.evaluate(out), lambda: ms.train(out / "config.yaml")):
        with pytest.raises(ms.InputError, match="import path in a file is not followed"):
            attempt()
    assert ms.evaluate(out, env=path, against="uniform")["utility"]["kind"] == "estimate"


def test_a_game_that_is_not_zero_sum_is_refused():
    with pytest.raises(ms.InputError, match="not zero-sum"):
        ms.evaluate("uniform", {"env.arguments.consolation": 1}, env=f"{__name__}:Guess")


@pytest.mark.parametrize(
    "name", ["kuhn_poker", "leduc_poker", "matrix_rps", "liars_dice(dice_sides=3)"]
)
def test_exact_answers_agree_with_openspiel(name, backend):
    game, theirs = make_game(f"openspiel:{name}"), pyspiel.load_game_as_turn_based(name)
    expected = exploitability.best_response(theirs, UniformRandomPolicy(theirs), 1)
    report = ms.evaluate("uniform", env=f"openspiel:{name}")
    assert report["worst_case"]["mean"] == pytest.approx(-expected["best_response_value"], abs=1e-6)
    players = Scripted(game, 0, "uniform"), Scripted(game, 1, "uniform")
    played = match(game, players, 50_000, Seed("play"), backend)
    assert abs(played.mean + expected["on_policy_value"]) < 3.5 * played.stderr
    assert exact_utility(build_tree(game), *players).mean == pytest.approx(
        -expected["on_policy_value"], abs=1e-6
    )


def test_leduc_is_solved_to_its_known_value(tmp_path):
    report = ms.train("leduc-exact", out=tmp_path / "run")
    assert report["worst_case"]["mean"] == pytest.approx(-0.0856, abs=1e-3)
    assert report["exploitability"]["mean"] < 1.001e-3


def test_openspiel_agrees_with_the_nash_conv_of_a_learned_pair(tmp_path):
    overrides = {"env": "openspiel:kuhn_poker", "method.steps": 600_000, "method.snapshots": 1}
    # A single snapshot, which OpenSpiel can tabulate, needs the magnet to stop it from cycling.
    overrides |= {"method.defender.magnet": 1, "method.attacker.magnet": 1}
    report = ms.train("leduc", overrides, out=tmp_path / "run")
    ours = [ms.load_policy(tmp_path / "run", role) for role in ("defender", "attacker")]
    game = pyspiel.load_game("kuhn_poker")
    table = TabularPolicy(game)
    for row, state in zip(table.action_probability_array, table.states, strict=True):
        view = np.array([[1, *state.information_state_tensor()]], np.float32)
        seen = {"observation": view, "action_mask": np.array([state.legal_actions_mask()], np.int8)}
        policy = ours[state.current_player()]
        row[:] = policy.probabilities(seen, policy.new_memory(np.zeros(1)))[0]
    nash_conv = exploitability.nash_conv(game, table)
    assert report["exploitability"]["mean"] == pytest.approx(nash_conv, abs=1e-5)
    assert nash_conv < exploitability.nash_conv(game, UniformRandomPolicy(game)) / 3


def test_the_example_game_is_learned_to_dreshers_value(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(root := Path(__file__).parents[1])
    name, nights, looks = "examples.inspection:Inspection", 4, 2
    parallel_api_test(pkgutil.resolve_name(name)())
    ms.train(root / "examples/inspection.yaml", {"env": name, "evaluation": None}, out=tmp_path)
    defender = ms.load_policy(tmp_path)

    def worst_case(chances, nights_left, looks_left):
        if not nights_left:
            return 0
        look = chances[nights_left * (looks + 1) + looks_left] * (looks_left > 0)
        after = [worst_case(chances, nights_left - 1, max(looks_left - n, 0)) for n in (0, 1)]
        return min(2 * look - 1, (1 - look) * after[0] + look * after[1])

    seen = {"observation": np.eye(15, dtype=np.float32), "action_mask": np.ones((15, 2), np.int8)}
    found = [
        worst_case(member.probabilities(seen, np.zeros((15, 0)))[:, 1], nights, looks)
        for member in defender.members
    ]
    value = -math.comb(nights - 1, looks) / sum(math.comb(nights, n) for n in range(looks + 1))
    assert value - 0.08 < np.mean(found) <= value
