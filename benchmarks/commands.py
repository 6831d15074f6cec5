"""Whole commands, from start to exit."""

import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.timing import COMMAND, Row, shown, train


def _seconds(*words: str) -> float:
    began = time.perf_counter()
    subprocess.run([*COMMAND, *words], capture_output=True, check=True)
    return time.perf_counter() - began


def _first_step() -> float:
    """Until the first line of metrics appears."""
    with tempfile.TemporaryDirectory() as folder:
        metrics, began = Path(folder, "run", "metrics.jsonl"), time.perf_counter()
        line = [*COMMAND, "train", "demo", "--out", str(metrics.parent)]
        with subprocess.Popen(line, stderr=subprocess.DEVNULL) as process:
            while process.poll() is None and not (metrics.exists() and metrics.stat().st_size):
                time.sleep(0.02)
            seconds = time.perf_counter() - began
            process.kill()
        return seconds


def start_up() -> Iterator[Row]:
    yield "--help", f"{min(_seconds('--help') for _ in range(3)):.2f} s"
    _first_step()
    yield "First training step, once compiled", f"{_first_step():.1f} s"


def learning() -> Iterator[Row]:
    for seed in "012":
        report, seconds, _ = train("patrol-7x7-dqn", "evaluation=null", "--seed", seed)
        yield f"patrol-7x7-dqn, seed {seed}", f"{shown(report['utility'])} in {seconds:.0f} s"


def _whole_run(*words: str) -> str:
    report, seconds, memory = train(*words)
    return f"worst case {shown(report['worst_case'])} in {seconds:.1f} s and {memory:.2f} GB"


def demo() -> Iterator[Row]:
    yield "demo", _whole_run("demo")


def exact() -> Iterator[Row]:
    for name in ("random", "gauss"):
        yield f"patrol-3x3-exact, {name}", _whole_run("patrol-3x3-exact", f"env=patrol-3x3-{name}")


def large() -> Iterator[Row]:
    """The same steps of self-play at ten times the cells, and then the horizon too."""
    job = "patrol-7x7", "method.steps=1e6", "method.hunts=null", "evaluation=null"
    with tempfile.TemporaryDirectory() as folder:
        for side, horizon in ((7, 75), (22, 75), (22, 750)):
            np.save(f"{folder}/map.npy", np.random.default_rng(0).random((side, side)))
            report, _, memory = train(
                *job, f"env.density={folder}/map.npy", f"env.horizon={horizon}"
            )
            speed = report["steps"] / report["training_seconds"]
            yield (
                f"Self-play, {side}x{side}, horizon {horizon}",
                f"{speed:,.0f} steps/s, {memory:.2f} GB",
            )
