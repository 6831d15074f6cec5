"""Takes a run folder from its last checkpoint, or from nothing, to its report."""

import hashlib
import json
import threading
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from marl_security.base.errors import InputError
from marl_security.base.files import read_text
from marl_security.envs.game import ROLES
from marl_security.jobs.evaluate import Report
from marl_security.jobs.work import Job, Work
from marl_security.meta.loop import Record
from marl_security.tracking.checkpoints import CHECKPOINT_FILE, Checkpoints
from marl_security.tracking.logbook import Logbook
from marl_security.tracking.progress import Display
from marl_security.tracking.run_folder import locked, write_json
from marl_security.tracking.stored_run import MAX_EVALUATION_BYTES, figure_in

REPORT_FILE = "evaluation.json"
HEADLINES = "worst_case", "exploitability"


class _Standing:
    """Where a run stands, apart from its loop and its judge."""

    STATE = ("origin", "progress", "is_saved", "summary")

    def __init__(self, job: Job, run: Path) -> None:
        own_parts = [name for name in ("oracle", "meta_solver") if getattr(job, name)]
        self.origin = [hashlib.sha256((run / "config.yaml").read_bytes()).hexdigest(), own_parts]
        self.progress, self.is_saved = 0.0, False
        self.summary: Report | None = None  # once training is over


def stored_report(run: Path) -> Report | None:
    """That of a finished run."""
    if not (path := run / REPORT_FILE).exists():
        return None
    text = read_text(path, MAX_EVALUATION_BYTES)
    try:
        report = {"run": str(run), **json.loads(text, object_hook=_checked)}
        if any(report[key] and not figure_in(report[key]) for key in HEADLINES):
            raise ValueError
        return _with_attack_at(report, lambda file: str(run / "attacks" / Path(file).name))
    except (KeyError, TypeError, ValueError, RecursionError):
        raise InputError(f"{path}: it is damaged. Copy it again, or use evaluate.") from None


def _checked(fields: Report) -> Report:
    if ("kind" in fields or "stderr" in fields) and not figure_in(fields):
        raise ValueError
    return fields


def carry_out(job: Job, work: Work, run: Path, display: Display, stop: threading.Event) -> Report:
    with locked(run), closing(Logbook(run)) as logbook:
        if report := stored_report(run):
            return report
        checkpoints, standing = _take_up(job, run, logbook, stop)
        if standing.summary is None:
            with checkpoints.following("loop", work.hosted):
                _train(job, work, run, standing, logbook, checkpoints, display)
            standing.summary = {"steps": logbook.steps, **work.summary()}
            standing.summary["training_seconds"] = round(logbook.seconds, 1)
            checkpoints.offer(now=True)
        report = {"worst_case": None, "exploitability": None, **standing.summary}
        report |= work.judge(run, checkpoints)
        figures = [key for key in (*HEADLINES, "utility") if report.get(key)]
        scalars = {f"evaluation/{k}_{report[k]['kind']}": report[k]["mean"] for k in figures}
        logbook.write(Record(logbook.steps, 1.0, scalars))
        logbook.close()
        stored = _with_attack_at(report, lambda file: Path(file).relative_to(run).as_posix())
        write_json(run / REPORT_FILE, stored)
        checkpoints.path.unlink()
    return {"run": str(run), **report}


def _take_up(
    job: Job, run: Path, logbook: Logbook, stop: threading.Event
) -> tuple[Checkpoints, _Standing]:
    is_new = not (run / CHECKPOINT_FILE).exists()
    if is_new and logbook.mark[0]:
        raise InputError(f"{run}: it has no checkpoint. Begin a new run with start_from={run}.")
    checkpoints = Checkpoints(run, job.settings.checkpoint_seconds, stop)
    standing = _Standing(job, run)
    config, own_parts = standing.origin
    checkpoints.follow("standing", standing)
    if standing.origin[0] != config:
        raise InputError(f"{run}: config.yaml has changed. Undo that, or begin a new run.")
    if standing.origin[1] != own_parts:
        began = " and ".join(standing.origin[1]) or "no oracle or meta_solver"
        raise InputError(f"{run}: it began with {began} of your own. Give ms.resume the same.")
    checkpoints.follow("logbook", logbook)
    for draft in run.glob(".*.part"):
        draft.unlink()
    if is_new:
        checkpoints.offer(now=True)
    return checkpoints, standing


def _train(
    job: Job,
    work: Work,
    run: Path,
    standing: _Standing,
    logbook: Logbook,
    checkpoints: Checkpoints,
    display: Display,
) -> None:
    minutes = job.settings.minutes
    with display.stage("training") as update:
        for record in work.hosted.run():
            if record.milestone:
                work.save(run, record)
            logbook.write(record)
            standing.progress, standing.is_saved = record.progress, record.milestone
            if record.note:
                display.say(record.note)
            returns = {role: record.scalars.get(f"{role}/return") for role in ROLES}
            status = ", ".join(f"{r} {v:+.2f}" for r, v in returns.items() if v is not None)
            update(record.progress, status and f"mean return: {status}")
            if minutes and logbook.seconds > 60 * minutes and record.resumable:
                display.say(f"Stopped at the cap of {minutes:g} minutes.")
                break
            if record.resumable:
                checkpoints.offer()
    if not standing.is_saved:
        work.save(run, record := Record(logbook.steps, standing.progress))
        logbook.write(record)


def _with_attack_at(report: Report, place: Callable[[str], str]) -> Report:
    """A stored report holds no path to its own folder."""
    if "file" not in (attack := report.get("attack", {})):
        return report
    return report | {"attack": attack | {"file": place(attack["file"])}}
