"""From `workers`, `address` and `device` to where a job runs."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from marl_security.base.errors import InputError
from marl_security.meta.hosted import Hosted
from marl_security.rollouts.backend import Backend, LocalBackend, one_math_thread
from marl_security.rollouts.device import resolve_device

MAX_WORKERS = 1024
HOSTED_THREADS = 4  # self-play, the widest loop that stays on one machine, has as many tasks


@contextmanager
def open_backend(
    workers: int, address: str | None, threads: int | None = None
) -> Iterator[Backend]:
    if not 0 <= workers <= MAX_WORKERS:
        raise InputError(f"workers: give a number from 0 to {MAX_WORKERS}, not {workers}.")
    if workers and address is not None:
        raise InputError("workers: a cluster has its own. Give --workers or --address, not both.")
    with one_math_thread():
        if not workers and address is None:
            yield LocalBackend(threads)
            return
        from marl_security.rollouts.cluster import joined_ray, private_ray

        gpus = LocalBackend().gpus
        with private_ray(workers, gpus) if address is None else joined_ray(address):
            from marl_security.rollouts.ray_backend import RayBackend

            yield RayBackend(threads or HOSTED_THREADS)


def place(loop: Any, device: str, backend: Backend, is_sent: bool) -> Hosted[Any]:
    """On a card if it is to be; else `is_sent` says whether one worker takes the whole loop."""
    if device == "cuda" or (device == "auto" and backend.gpus):
        from marl_security.meta.card_loops import loop_on_card, suits_a_card

        if device == "cuda" or suits_a_card(loop):
            if not backend.gpus and backend.local is not backend:
                raise InputError("device: Ray has no GPU, or no cuda extra. Use --device cpu.")
            if backend.host(partial(resolve_device, device), gpus=1) == "cuda":
                return Hosted(loop_on_card(loop), backend, is_sent=True, gpus=1)
    return Hosted(loop, backend, is_sent)
