"""What an earlier release saved must open, whole."""

import json
import shutil
from pathlib import Path

import pytest

import marl_security as ms
from marl_security.base.seeds import Seed
from marl_security.evaluation.matchups import match

STORED = Path(__file__).parent / "data/format-1"
EXPECTED = json.loads((STORED / "expected.json").read_text())


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(STORED, tmp_path / "stored")


@pytest.mark.parametrize("name", EXPECTED)
def test_a_policy_plays_as_it_did(name, backend):
    policies = [ms.load_policy(STORED / name, role) for role in ("defender", "attacker")]
    utility = match(policies[0].game, policies, 500, Seed("stored"), backend).mean
    found = {"defender": policies[0].names, "attacker": policies[1].names}
    assert found | {"utility": pytest.approx(utility)} == EXPECTED[name]


def test_a_finished_run_is_reported_and_its_attack_still_bites(stored):
    run = stored / "finished"
    worst = ms.resume(run)["worst_case"]
    met = ms.evaluate(run, against=run / "attacks/001-exact.safetensors")["utility"]
    assert met["mean"] == pytest.approx(worst["mean"])
    runs = ms.report(stored, out=stored / "page.html")["runs"]
    assert [shown["notes"] for shown in runs] == [[]] * 4


def test_a_stopped_run_goes_on(stored):
    metrics = stored / "stopped/metrics.jsonl"
    before = metrics.read_text()
    assert ms.resume(metrics.parent)["steps"] > 3000
    assert before
    assert metrics.read_text().startswith(before)


def test_a_run_stopped_under_attack_keeps_its_policy_and_gets_its_verdict(stored, tiny_effort):
    policy = stored / "judged/policy.safetensors"
    before = policy.read_bytes()
    report = ms.resume(policy.parent)
    assert policy.read_bytes() == before
    assert report["attack"]["curve"][0]["mean"] == pytest.approx(2.81374)  # found before the stop
    assert report["worst_case"]["mean"] < 2.5


def test_a_run_stopped_among_the_refiners_gets_its_verdict(tmp_path, tiny_effort):
    run = shutil.copytree(STORED.parent / "checkpoint-2", tmp_path / "run")
    attack = ms.resume(run)["attack"]
    assert (run / "policy.safetensors").read_bytes() == (
        STORED.parent / "checkpoint-2/policy.safetensors"
    ).read_bytes()
    assert len(attack["curve"]) == 3
    assert attack["curve"][1]["steps"] < 40_000  # the explorers had 20,000, and did not run again
    assert "refinement 1, polished, entry 3" in attack["members"]


def test_a_runs_config_trains_again(stored):
    report = ms.train(stored / "finished/config.yaml", {"evaluation": None}, out=stored / "again")
    assert report["steps"] > 1600


def test_an_audit_goes_on(stored):
    (findings := stored / "findings.csv").write_text(
        "type,inspected,found\ncelebrity,10,4\nordinary,20,0\n"
    )
    ms.audit(stored / "audit", findings, seed=0)
    assert [path.name for path in stored.glob("audit/periods/*")] == ["000001.safetensors"]
