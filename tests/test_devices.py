from functools import partial

import pytest
from cards import PythonCard

import marl_security as ms
from marl_security.jobs import machines
from marl_security.meta import card_loops
from marl_security.rollouts.backend import LocalBackend

LEARNER = {"name": "dqn", "episodes_per_batch": 4}
RESPONSE = {"name": "best-response", "steps": 20, "learner": LEARNER}
SMALL = {**RESPONSE, "learner": {**LEARNER, "episodes_per_batch": 3}}
ORACLE = {"name": "double-oracle", "rounds": 0, "table_episodes": 10}


@pytest.mark.parametrize(
    ("method", "device", "is_used"),
    [
        (RESPONSE, None, True),
        (SMALL, None, False),
        (SMALL, "cuda", True),
        (RESPONSE, "cpu", False),
        (ORACLE, None, False),
    ],
)
def test_train_takes_a_card_where_it_may(method, device, is_used, tmp_path, monkeypatch):
    opened = []
    on_card = partial(card_loops.loop_on_card, open_card=lambda: opened.append(1) or PythonCard())
    monkeypatch.setattr(card_loops, "loop_on_card", on_card)
    monkeypatch.setattr(card_loops, "LARGE_BATCH", 4)
    monkeypatch.setattr(LocalBackend, "gpus", 1)
    monkeypatch.setattr(machines, "resolve_device", lambda _: "cuda")
    config = {"env": "patrol-3x3-random", "method": method, "evaluation": None}
    ms.train(config, out=tmp_path / "run", device=device)
    assert bool(opened) == is_used
    assert ms.load_policy(tmp_path / "run").members
