"""Goes on with a run or a sweep from its last checkpoint."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from marl_security.jobs.evaluate import Report
from marl_security.jobs.interrupts import saving_on_interrupt
from marl_security.jobs.machines import open_backend
from marl_security.jobs.running import carry_out, stored_report
from marl_security.jobs.sweep import SWEEP_FILE, backend_for_trials, run_trials
from marl_security.jobs.train import stored_job
from marl_security.meta.oracles import MetaSolver, Oracle
from marl_security.tracking.progress import Display


def resume(
    run: str | Path,
    *,
    env: str | Sequence[str] = (),
    workers: int = 0,
    address: str | None = None,
    device: str | None = None,
    oracle: Oracle | None = None,
    meta_solver: MetaSolver | None = None,
    progress: bool = False,
) -> Report:
    """A finished run gives its report again. `env` names again a game that is an import path."""
    run, display, trusted = Path(run), Display(progress), [env] if isinstance(env, str) else env
    if (run / SWEEP_FILE).exists():
        with backend_for_trials(workers, address) as backend:
            return run_trials(run, trusted, device, backend, display)
    if report := stored_report(run):
        return report
    job = replace(stored_job(run, trusted, device), oracle=oracle, meta_solver=meta_solver)
    with open_backend(workers, address, job.settings.threads) as backend:
        work = job.work(backend, display)
        with saving_on_interrupt(run, display) as stop:
            return carry_out(job, work, run, display, stop)
