"""Where tasks run. A task is single-threaded and owns its randomness."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Protocol, TypeVar

import torch

from marl_security.base.threads import side_by_side, usable_cores

Result = TypeVar("Result")

_inside = threading.local()


class Backend(Protocol):
    def run(self, tasks: Sequence[Callable[[], Result]]) -> list[Result]:
        """The results, in the order of the tasks."""


class LocalBackend:
    """Threads of this process. Tasks that a task starts run in its own thread."""

    def __init__(self, threads: int | None = None) -> None:
        self.threads = threads or usable_cores()

    def run(self, tasks: Sequence[Callable[[], Result]]) -> list[Result]:
        if getattr(_inside, "task", False):
            return [task() for task in tasks]
        with one_torch_thread():
            return side_by_side([partial(_as_task, task) for task in tasks], self.threads)


@contextmanager
def one_torch_thread() -> Iterator[None]:
    """Torch's results depend on its thread count."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def _as_task(task: Callable[[], Result]) -> Result:
    # The optimiser's state for a rare input decays into denormals, which are slow.
    _inside.task = True
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    try:
        return task()
    finally:
        torch.set_flush_denormal(False)
        _inside.task = False
