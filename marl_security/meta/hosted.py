"""Runs a loop whose own tasks are too small to send away on one worker, a stretch at a time."""

import time
from collections.abc import Iterator
from functools import partial
from typing import Protocol

from marl_security.meta.loop import Record
from marl_security.rollouts.backend import STRETCH_SECONDS, Backend


class _Runs(Protocol):
    def run(self) -> Iterator[Record]: ...


class Hosted[Inner: _Runs]:
    """`loop` is replaced after each stretch."""

    STATE = ("loop",)

    def __init__(self, loop: Inner, backend: Backend, is_sent: bool, gpus: int = 0) -> None:
        self.loop, self.backend, self.gpus = loop, backend, gpus
        self.is_sent = is_sent and backend.local is not backend

    def run(self) -> Iterator[Record]:
        if not self.is_sent:
            yield from self.loop.run()
        while self.is_sent:
            self.loop, records = self.backend.host(partial(_stretch, self.loop), self.gpus)
            if not records:
                return
            for record in records[:-1]:
                record.resumable = False
            yield from records


def _stretch[Inner: _Runs](loop: Inner) -> tuple[Inner, list[Record]]:
    records, end = [], time.monotonic() + STRETCH_SECONDS
    for record in loop.run():
        records.append(record)
        if record.milestone or time.monotonic() > end:
            break
    return loop, records
