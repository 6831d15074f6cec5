import hashlib
import json

import numpy as np
import pytest
from hypothesis import settings

import marl_security as ms
from marl_security.envs.catalogue import make_game
from marl_security.evaluation.tree import build_tree
from marl_security.meta import roster
from marl_security.rollouts.backend import LocalBackend, one_math_thread

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

TINY_EFFORT = roster.Effort(60_000, 200, 1_000, 1)
TINY_RUN = {
    "env": "patrol-5x5-random",
    "env.horizon": 10,
    "method.self_play": None,
    "method.rounds": 2,
    "method.response_steps": 60_000,
    "method.table_episodes": 200,
    "method.validate_responses": False,
}
_SMALL = {"env": "patrol-5x5-random", "env.horizon": 6, "evaluation": None}
_LEAGUE = {"name": "self-play", "steps": 16_000, "snapshots": 3, "exploiter": {}}
_HUNTS = {"rounds": 4, "refiners": 1, "refining_steps": 4000, "hunters": 2, "steps": 8000}
_HUNTS |= {"patience": 0.5}
_ORACLE = {"rounds": 1, "response_steps": 4000, "table_episodes": 50}
_REPLAY = {"name": "dqn-replay", "network": {"kind": "sparse"}, "target_period": 20}
_FOREST = {"evaluation": None, "method.episodes": 130, "method.batch": 16}
# One small job for each kind of state that a checkpoint or a worker must carry.
SMALL_JOBS = {
    "double oracle": (
        {"method": {**_ORACLE, "local_rounds": 1, "self_play": _LEAGUE}},
        _SMALL,
    ),
    "panel": ({"method": {**_ORACLE, "rounds": 0}}, {**_SMALL, "evaluation": {"effort": "quick"}}),
    "hunts": ({"method": {**_LEAGUE, "steps": 60_000, "hunts": _HUNTS, "symmetry": True}}, _SMALL),
    "runs": (
        {"method": {**_LEAGUE, "runs": 2, "steps": 40_000, "lurker": {"patience": 0.3}}},
        _SMALL,
    ),
    "replay": ({"method": {"name": "best-response", "steps": 3000, "learner": _REPLAY}}, _SMALL),
    "exact": ("leduc-exact", {"env": "openspiel:kuhn_poker", "method.gap": 1e-7}),
    "pettingzoo": (
        {"method": {**_LEAGUE, "steps": 9000}, "evaluation": None},
        {"env": "test_other_games:Guess"},
    ),
    "forest": (
        "forest-1v1",
        {"method.rounds": 6, "method.fineness": 1, "evaluation.effort": "quick"},
    ),
    "optgradfp": ("rock-paper-scissors-optgradfp", _FOREST),
    "optgradfp-plus": ("forest-optgradfp-plus", {**_FOREST, "method.modes": 4}),
    "many forests": (
        "forest-many",
        {"method.forests": 2, "method.updates": 6, "method.batch": 1, "evaluation": None},
    ),
    "regret": ("audit-regret", {"method.rounds": 1000, "method.seeds": 2}),
    "budgeted": ("audit-budgeted", {"method.rounds": 10, "method.seeds": 2}),
}


def outcome(run):
    """All that a run made, but for its times."""
    report = json.loads((run / "evaluation.json").read_text()) | {"training_seconds": 0}
    lines = (run / "metrics.jsonl").read_text().splitlines()
    made = [p for p in sorted(run.iterdir()) if p.suffix in (".safetensors", ".png", ".csv")]
    digests = {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in made}
    return digests, report, [json.loads(line) | {"seconds": 0} for line in lines]


def random_actions(state, generator):
    """One allowed action for each agent of each game."""
    masks = state.defender_mask, state.attacker_mask
    return np.hstack([(generator.random(mask.shape) * mask).argmax(axis=2) for mask in masks])


@pytest.fixture(scope="session", autouse=True)
def _one_thread():
    with one_math_thread():
        yield


@pytest.fixture
def tiny_effort(monkeypatch):
    """For tests of plumbing, in which the attack's strength plays no part."""
    for name in roster.EFFORTS:
        monkeypatch.setitem(roster.EFFORTS, name, TINY_EFFORT)


@pytest.fixture(scope="session")
def backend():
    return LocalBackend()


@pytest.fixture(scope="session")
def tree():
    return build_tree(make_game("patrol-3x3-random"))


@pytest.fixture(scope="session")
def run(tmp_path_factory):
    """A finished run. Copy it before you change it."""
    out = tmp_path_factory.mktemp("runs") / "tiny"
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(roster.EFFORTS, "quick", TINY_EFFORT)
        ms.train("demo", TINY_RUN, out=out)
    return out
