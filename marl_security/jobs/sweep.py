"""A grid of settings and seeds. Each trial is a run folder, made before any of them starts."""

import itertools
import json
import math
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field
from scipy.special import stdtrit

from marl_security.base.errors import InputError
from marl_security.base.files import MAX_YAML_BYTES, read_text
from marl_security.base.settings import Settings, validate
from marl_security.jobs.evaluate import Report
from marl_security.jobs.interrupts import saving_on_interrupt
from marl_security.jobs.machines import open_backend
from marl_security.jobs.running import carry_out, stored_report
from marl_security.jobs.train import ConfigSource, load_job, name_of, stored_job
from marl_security.jobs.work import Job
from marl_security.rollouts.backend import Backend
from marl_security.tracking.progress import Display
from marl_security.tracking.run_folder import claim_folder, create_run, locked, write_json

SWEEP_FILE = "sweep.json"
MAX_TRIALS, MAX_AT_ONCE = 10_000, 128


class _Point(Settings):
    settings: dict[str, Any]  # those that vary
    runs: list[Annotated[str, Field(pattern=r"^\d+-seed-\d+$")]]


class _Plan(Settings):
    format_version: Literal[1] = 1
    points: list[_Point] = Field(max_length=MAX_TRIALS)


def sweep(
    config: ConfigSource,
    grid: Mapping[str, Sequence[Any]] | None = None,
    *,
    seeds: int = 3,
    out: str | Path | None = None,
    workers: int = 0,
    address: str | None = None,
    device: str | None = None,
    progress: bool = False,
) -> Report:
    """`grid` gives a list of values for each override. Seeds count up from the config's."""
    grid = {**(grid or {}), **({"device": [device]} if device else {})}
    for key, values in grid.items():
        if not isinstance(values, list | tuple | range) or not values:
            raise InputError(f"{key}: give a list of one or more values.")
    if not 1 <= (trials := seeds * math.prod(map(len, grid.values()))) <= MAX_TRIALS:
        raise InputError(f"seeds: this makes {trials:,} trials. Ask for 1 to {MAX_TRIALS:,}.")
    if len(grid.get("seed", ())) > 1:
        raise InputError("seed: give the first seed alone, and their number with --seeds.")
    choices = [dict(zip(grid, row, strict=True)) for row in itertools.product(*grid.values())]
    jobs = [load_job(config, choice) for choice in choices]
    with backend_for_trials(workers, address) as backend:
        folder = claim_folder(Path(out) if out else None, f"{name_of(config)}-sweep", ".lock")
        points = []
        for number, (choice, job) in enumerate(zip(choices, jobs, strict=True), 1):
            written, first = job.settings.model_dump(mode="json"), job.settings.seed
            runs = {seed: f"{number:03}-seed-{seed}" for seed in range(first, first + seeds)}
            for seed, name in runs.items():
                create_run(folder / name, name, written | {"seed": seed})
            varied = {key: value for key, value in choice.items() if len(grid[key]) > 1}
            points.append(_Point(settings=varied, runs=list(runs.values())))
        write_json(folder / SWEEP_FILE, _Plan(points=points).model_dump(mode="json"))
        trusted = [name for name in grid.get("env", ()) if isinstance(name, str)]
        return run_trials(folder, trusted, None, backend, Display(progress))


def backend_for_trials(workers: int, address: str | None) -> AbstractContextManager[Backend]:
    """On Ray the trials run side by side, so each gets one thread."""
    return open_backend(workers, address, threads=1 if workers or address else None)


def run_trials(
    folder: Path, trusted: Sequence[str], device: str | None, backend: Backend, display: Display
) -> Report:
    """Runs those that have not finished, failed ones included."""
    path = folder / SWEEP_FILE
    try:
        plan = validate(_Plan, json.loads(read_text(path, MAX_YAML_BYTES)), str(path))
    except (json.JSONDecodeError, RecursionError):
        raise InputError(f"{path}: it is damaged. Copy it again.") from None
    runs = [folder / name for point in plan.points for name in point.runs]
    with locked(folder), saving_on_interrupt(folder, display) as stop:
        display.say(f"Sweep folder: {folder}. To watch: tensorboard --logdir {folder}")
        load = partial(stored_job, trusted=trusted, device=device)
        trial, reports = partial(_trial, load, backend, stop), {}
        pool = ThreadPoolExecutor(min(backend.jobs_at_once, MAX_AT_ONCE))
        try:
            for run, report in zip(runs, pool.map(trial, runs), strict=True):
                reports[run.name] = report
                outcome = f"failed: {report['error']}" if "error" in report else "done"
                display.say(f"{len(reports)} of {len(runs)}: {run.name} {outcome}")
        finally:
            stop.set()
            pool.shutdown(cancel_futures=True)
    points = [_summary(point, [reports[name] for name in point.runs]) for point in plan.points]
    return {"sweep": str(folder), "points": points, "failed": sum(len(p["failed"]) for p in points)}


def _trial(
    load: Callable[[Path], Job], backend: Backend, stop: threading.Event, run: Path
) -> Report:
    if stop.is_set():
        raise KeyboardInterrupt
    try:
        if report := stored_report(run):
            return report
        job, display = load(run), Display(False)
        with job.turn():
            return carry_out(job, job.work(backend, display), run, display, stop)
    except Exception as error:
        name = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
        return {"run": str(run), "error": f"{name}{error}"}


def _summary(point: _Point, reports: list[Report]) -> Report:
    done = [report for report in reports if "error" not in report]
    first = done[0] if done else {}
    names = [name for name, value in first.items() if isinstance(value, dict) and "kind" in value]
    return {
        "settings": point.settings,
        "runs": [report["run"] for report in done],
        "failed": {report["run"]: report["error"] for report in reports if "error" in report},
        "figures": {name: _over_seeds([r[name] for r in done if r.get(name)]) for name in names},
    }


def _over_seeds(figures: list[Report]) -> Report:
    """The mean, with Student's 95% interval. One seed says nothing of the others."""
    if len(figures) == 1:
        return figures[0] | {"seeds": 1, "interval": None}
    means = np.array([figure["mean"] for figure in figures])
    mean, error = float(means.mean()), float(means.std(ddof=1) / math.sqrt(len(means)))
    reach = float(stdtrit(len(means) - 1, 0.975)) * error
    kind = "bound" if figures[0]["kind"] == "bound" else "estimate"
    interval = [mean - reach, mean + reach]
    return {"mean": mean, "stderr": error, "kind": kind, "seeds": len(means), "interval": interval}
