import json
import random
import resource
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import SMALL_JOBS, TINY_RUN, outcome
from hypothesis import given
from hypothesis import strategies as st
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import marl_security as ms
from marl_security.learners.q_lambda import EXPLORING
from marl_security.meta.oracles import LearningOracle
from marl_security.tracking.checkpoints import CHECKPOINT_FILE, Checkpoints
from marl_security.tracking.run_folder import locked
from marl_security.tracking.snapshots import Snapshot

pytestmark = pytest.mark.usefixtures("tiny_effort")
QUICK = {**TINY_RUN, "method.response_steps": 5000, "evaluation": None, "checkpoint_seconds": 0}
COMMAND = [sys.executable, "-m", "marl_security"]


class Counted:
    """Presses Ctrl-C at the given chances to save."""

    def __init__(self, monkeypatch):
        self.offers, self.stops, offer = 0, set(), Checkpoints.offer

        def counting(checkpoints, now=False):
            self.offers += 1
            if self.offers in self.stops:
                signal.raise_signal(signal.SIGINT)
            offer(checkpoints, now)

        monkeypatch.setattr(Checkpoints, "offer", counting)


@pytest.fixture
def counted(monkeypatch):
    return Counted(monkeypatch)


def stopped(counted, run, at, settings=QUICK, **more):
    counted.offers, counted.stops = 0, {at}
    with pytest.raises(KeyboardInterrupt):
        ms.train("demo", settings, out=run, **more)
    return run


@pytest.mark.parametrize("name", SMALL_JOBS)
def test_an_interrupted_job_ends_as_the_unbroken_one_does(name, counted, tmp_path):
    config, overrides = SMALL_JOBS[name]
    ms.train(config, overrides, out=tmp_path / "whole")
    total, run = counted.offers, tmp_path / "broken"
    counted.offers, counted.stops = 0, {total * n // 6 + 1 for n in range(1, 6)} | {total - 1}
    with pytest.raises(KeyboardInterrupt) as stop:
        ms.train(config, overrides, out=run)
    assert stop.value.__notes__ == [f"To go on: marl-security resume {run}"]
    while (run / CHECKPOINT_FILE).exists():
        try:
            ms.resume(run, env=overrides.get("env", ()))
        except KeyboardInterrupt:
            continue
    if name != "forest":  # whose final search is short, and starts again
        assert total <= counted.offers <= total + 2  # nothing was done twice
    assert outcome(run) == outcome(tmp_path / "whole")


def test_records_after_the_checkpoint_are_forgotten(counted, tmp_path):
    run = stopped(counted, tmp_path / "run", 4)
    early = (run / CHECKPOINT_FILE).read_bytes()
    whole = ms.resume(run), outcome(run)
    assert ms.resume(run) == whole[0]
    (run / "evaluation.json").unlink()
    (run / CHECKPOINT_FILE).write_bytes(early)
    time.sleep(1)  # TensorBoard orders its files by the second
    ms.resume(run)
    assert outcome(run) == whole[1]
    shown = EventAccumulator(str(run / "tensorboard")).Reload().Scalars("defender/return")
    assert len(shown) == (run / "metrics.jsonl").read_text().count("defender/return")


def test_a_full_disk_leaves_the_last_checkpoint_whole(counted, tmp_path):
    run = stopped(counted, tmp_path / "run", 5)
    before, limits = (run / CHECKPOINT_FILE).read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) // 2, limits[1]))
    try:
        with pytest.raises(OSError, match="File too large"):
            ms.resume(run)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (run / CHECKPOINT_FILE).read_bytes() == before
    assert not list(run.glob(".*.part"))
    ms.resume(run)
    ms.train("demo", QUICK, out=tmp_path / "whole")
    assert outcome(run) == outcome(tmp_path / "whole")


def test_what_cannot_go_on_is_refused_and_left_alone(counted, tmp_path):
    run = stopped(counted, tmp_path / "run", 14)
    files = {path: path.read_bytes() for path in run.iterdir() if path.is_file()}
    checkpoint, config = run / CHECKPOINT_FILE, run / "config.yaml"
    with locked(run), pytest.raises(ms.InputError, match="another process is writing"):
        ms.resume(run)
    for path, content, message in [
        (checkpoint, files[checkpoint][:-9], "damaged"),
        (checkpoint, files[checkpoint][:-2] + b"\x01\x02", "damaged"),
        (
            checkpoint,
            files[checkpoint].replace(b'{\\"version\\": 3', b'{\\"version\\": 4'),
            "later",
        ),
        (config, files[config].replace(b"seed: 0", b"seed: 1"), "config.yaml has changed"),
        (checkpoint, None, "no checkpoint"),
        (config, None, "holds no config"),
    ]:
        path.unlink() if content is None else path.write_bytes(content)
        with pytest.raises(ms.InputError, match=message):
            ms.resume(run)
        path.write_bytes(files[path])
    assert all(path.read_bytes() == files[path] for path in files if path.name != ".lock")


def test_a_users_own_oracle_and_import_path_must_be_named_again(counted, tmp_path):
    oracle = LearningOracle(EXPLORING, 3000, False)
    run = stopped(counted, tmp_path / "run", 5, oracle=oracle)
    with pytest.raises(ms.InputError, match="began with oracle"):
        ms.resume(run)
    assert ms.resume(run, oracle=oracle)["steps"] > 12_000
    foreign = SMALL_JOBS["pettingzoo"]
    counted.offers = 0
    with pytest.raises(KeyboardInterrupt):
        ms.train(*foreign, out=tmp_path / "foreign")
    with pytest.raises(ms.InputError, match="name it again"):
        ms.resume(tmp_path / "foreign")


LEAVES = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text()
KEYS = st.integers() | st.binary() | st.tuples(st.text(), st.booleans())


@given(
    st.recursive(
        LEAVES | st.floats(allow_nan=False, width=32).map(np.float32),
        lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(KEYS, inner),
        max_leaves=12,
    )
)
def test_plain_state_comes_back_with_its_types(value):
    assert repr(Snapshot().restore(json.loads(json.dumps(Snapshot().capture(value))))) == repr(
        value
    )


def test_a_snapshot_builds_no_other_class():
    with pytest.raises(KeyError):
        Snapshot().restore(["Popen", "true"])
    with pytest.raises(TypeError, match="cannot go into a checkpoint"):
        Snapshot().capture(torch.nn.Linear)


@pytest.mark.slow
def test_a_run_killed_at_twenty_random_moments_ends_the_same(tmp_path):
    words = ["demo", "env=patrol-5x5-random", "method.self_play.steps=3e6", "method.rounds=2"]
    words += ["method.self_play.hunts=null"]
    words += ["method.response_steps=400000", "checkpoint_seconds=0.3", "--out"]
    subprocess.run([*COMMAND, "train", *words, tmp_path / "whole"], check=True)
    generator, kills, number = random.Random(0), 0, 0
    while kills < 20:
        run = tmp_path / f"run-{(number := number + 1)}"
        while not (run / "evaluation.json").exists():
            started = (run / "config.yaml").exists()
            line = ["resume", run] if started else ["train", *words, run]
            with subprocess.Popen([*COMMAND, *line]) as process:
                while process.poll() is None and not is_at_work(process.pid, run):
                    time.sleep(0.02)
                try:
                    assert process.wait(generator.uniform(0, 5) if kills < 20 else None) == 0
                except subprocess.TimeoutExpired:
                    process.kill()
                    kills += 1
        assert outcome(run) == outcome(tmp_path / "whole")


def is_at_work(process, run):
    """Past its imports, which take longer than most of these lives."""
    with suppress(OSError):
        return any(
            link.resolve() == run / ".lock" for link in Path(f"/proc/{process}/fd").iterdir()
        )
    return False
