"""Runs tasks on Ray. Workers keep no state, so Ray can run a lost task again anywhere.

Games and mixtures never change. Each goes into the object store once, and a worker keeps the last
few that it has read.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any
from weakref import WeakKeyDictionary

import ray

from marl_security.agents.mixtures import Composite
from marl_security.base.errors import InputError
from marl_security.envs.game import Game
from marl_security.rollouts.backend import LocalBackend
from marl_security.rollouts.parcels import pack, unpack

RETRIES = 10
BACKEND = "backend"


class RayBackend:
    """A hosted task gets `threads` CPUs, or all that the largest node has."""

    def __init__(self, threads: int) -> None:
        sizes = [node["Resources"].get("CPU", 0) for node in ray.nodes() if node["Alive"]]
        self.threads = max(min(threads, int(max(sizes))), 1)
        self.jobs_at_once = max(int(sum(sizes)), 1)
        self.gpus = int(ray.cluster_resources().get("GPU", 0))
        self.local = LocalBackend(self.threads)
        self._remote = ray.remote(max_retries=RETRIES, max_calls=0)(_work)
        self._stored: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()

    def run[Result](self, tasks: Sequence[Callable[[], Result]]) -> list[Result]:
        sent = [self._send(partial(_alone, task), cpus=1, gpus=0) for task in tasks]
        return [receive() for receive in sent]

    def host[Result](self, task: Callable[[], Result], gpus: int = 0) -> Result:
        return self._send(partial(LocalBackend(1).host, task), self.threads, gpus)()

    def _send[Result](
        self, task: Callable[[], Result], cpus: int, gpus: int
    ) -> Callable[[], Result]:
        """Starts the task. Returns the function that waits for its result."""
        shared: list[Any] = []

        def name_of(value: Any) -> int | str | None:
            if value is self:
                return BACKEND
            if not isinstance(value, Game | Composite):
                return None
            if value not in shared:
                shared.append(value)
            return shared.index(value)

        parcel = pack(task, name_of)
        options = self._remote.options(num_cpus=cpus, num_gpus=gpus)
        future = options.remote(parcel, [self._store(value) for value in shared], cpus)

        def receive() -> Result:
            try:
                result = ray.get(future)
            except ray.exceptions.RayTaskError as error:
                raise error.cause if isinstance(error.cause, InputError) else error from None
            return unpack(result, lambda name: self if name == BACKEND else shared[name])

        return receive

    def _store(self, value: Game | Composite) -> Any:
        if value not in self._stored:
            games: list[Game] = []

            def name_of(part: Any) -> int | None:
                if part is value or not isinstance(part, Game):
                    return None
                games.append(part)
                return len(games) - 1

            parcel = pack(value, name_of)
            self._stored[value] = ray.put((parcel, [self._store(game) for game in games]))
        return self._stored[value]


def _alone[Result](task: Callable[[], Result]) -> Result:
    return LocalBackend(1).run([task])[0]


def _work(parcel: bytes, references: list[Any], threads: int) -> bytes:
    named: dict[int | str, Any] = dict(enumerate(map(_fetch, references)))
    named[BACKEND] = LocalBackend(threads)
    names = {id(value): name for name, value in named.items()}
    return pack(unpack(parcel, named.get)(), lambda value: names.get(id(value)))


@lru_cache(16)
def _fetch(reference: Any) -> Any:
    parcel, games = ray.get(reference)
    return unpack(parcel, lambda index: _fetch(games[index]))
