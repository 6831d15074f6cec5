"""Runs single-threaded tasks side by side on this machine's cores."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """`process` is in the key because a forked child has none of its parent's threads."""
    return ThreadPoolExecutor(threads, thread_name_prefix="marl-security")


def side_by_side[Result](tasks: Sequence[Callable[[], Result]], threads: int) -> list[Result]:
    """Results come back in the order of the tasks, whatever the number of threads."""
    if threads == 1 or len(tasks) == 1:
        return [task() for task in tasks]
    return list(_pool(threads, os.getpid()).map(lambda task: task(), tasks))
