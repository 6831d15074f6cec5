"""Where tasks run. A task is single-threaded and owns its randomness.

It may run in another process, so it must pickle, and must return whatever it changes.
"""

import math
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from typing import Any, Protocol

import torch
from threadpoolctl import ThreadpoolController

from marl_security.base.card import why_no_card
from marl_security.base.threads import side_by_side, usable_cores

STRETCH_SECONDS = 5.0  # about how long a task on another process runs before it reports
_inside = threading.local()


class Backend(Protocol):
    jobs_at_once: int  # how many of a sweep's trials it has room for

    @property
    def gpus(self) -> int: ...

    def run[Result](self, tasks: Sequence[Callable[[], Result]]) -> list[Result]:
        """The results, in the order of the tasks."""

    def host[Result](self, task: Callable[[], Result], gpus: int = 0) -> Result:
        """Runs one long task on one machine, where the tasks that it starts get some threads."""

    @property
    def local(self) -> "LocalBackend":
        """For tasks too small to send away, and for those that share memory."""


class LocalBackend:
    """Threads of this process. Tasks that a task starts run in its own thread."""

    jobs_at_once = 1

    def __init__(self, threads: int | None = None) -> None:
        self.threads = threads or usable_cores()

    @property
    def gpus(self) -> int:
        return 0 if why_no_card() else torch.cuda.device_count()

    def run[Result](self, tasks: Sequence[Callable[[], Result]]) -> list[Result]:
        if getattr(_inside, "task", False):
            return [task() for task in tasks]
        with one_math_thread():
            return side_by_side([partial(_as_task, task) for task in tasks], self.threads)

    def host[Result](self, task: Callable[[], Result], gpus: int = 0) -> Result:
        with one_math_thread():
            return task()

    @property
    def local(self) -> "LocalBackend":
        return self


def advance_each(
    backend: Backend, goals: Sequence[tuple[Any, float]]
) -> tuple[list[Any], list[Any]]:
    """Advances each to its goal. Returns them as they then stand, and what each gave."""
    pairs = backend.run([partial(_advanced, worker, goal) for worker, goal in goals])
    return [worker for worker, _ in pairs], [result for _, result in pairs]


def advance_all[Worker](
    backend: Backend, workers: Sequence[Worker], goal: float
) -> tuple[list[Worker], list[Any]]:
    return advance_each(backend, [(worker, goal) for worker in workers])


class Pace:
    """Advances searches through the equal parts of their budgets.

    A trip to another process costs time, so there a task takes as many parts as fill a stretch.
    The searches do the same work however it is cut.
    """

    def __init__(self, backend: Backend) -> None:
        self.backend, self.stride = backend, 1

    def advance[Worker](
        self, workers: Sequence[Worker], done: int, parts: int
    ) -> tuple[list[Worker], list[list[tuple[int, Any]]]]:
        """Returns them as they then stand, and for each part each one's steps and what it gave."""
        shares = [part / parts for part in range(done + 1, min(done + self.stride, parts) + 1)]
        began = time.monotonic()
        pairs = self.backend.run([partial(_through, worker, shares) for worker in workers])
        if self.backend.local is not self.backend:
            fitting = STRETCH_SECONDS * len(shares) / (time.monotonic() - began + 1e-3)
            self.stride = math.ceil(fitting)
        by_part = [[results[place] for _, results in pairs] for place in range(len(shares))]
        return [worker for worker, _ in pairs], by_part


def _through(worker: Any, shares: list[float]) -> tuple[Any, list[tuple[int, Any]]]:
    results = []
    for share in shares:
        given = worker.advance(share)
        results.append((worker.steps, given))
    return worker, results


def _advanced(worker: Any, goal: float) -> tuple[Any, Any]:
    return worker, worker.advance(goal)


@contextmanager
def one_math_thread() -> Iterator[None]:
    """Results depend on the thread count of torch and BLAS, whose threads would fight ours."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with _thread_pools().limit(limits=1, user_api="blas"):
            yield
    finally:
        torch.set_num_threads(before)


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def _as_task[Result](task: Callable[[], Result]) -> Result:
    # The optimiser's state for a rare input decays into denormals, which are slow.
    _inside.task = True
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    try:
        return task()
    finally:
        torch.set_flush_denormal(False)
        _inside.task = False
