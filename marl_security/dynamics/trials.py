"""What the studies share: many seeds side by side, and their curves."""

import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, ClassVar, Protocol

import numpy as np
from pydantic import Field

from marl_security.base.errors import InputError
from marl_security.base.figures import Figure
from marl_security.base.seeds import Seed
from marl_security.meta.loop import Record
from marl_security.rollouts.backend import Backend, advance_all

Seeds = Annotated[int, Field(ge=2, le=10_000)]
Rounds = Annotated[int, Field(ge=1, le=10**9)]
Measures = Mapping[str, float | np.ndarray]
RECORDS = 50
MAX_BYTES = 4_000_000_000


class Trial(Protocol):
    """One seed's run, or a batch of them. Its `STATE` names all that it changes."""

    def advance(self, until: int) -> Measures:
        """Plays on to this round. A measure has one number for each seed."""


class ManySeeds[Kind: Trial](ABC):
    """Takes named groups of trials from mark to mark. A curve is named `group/measure`."""

    STATE: ClassVar[tuple[str, ...]] = ("trials", "curves", "passed", "began_with")

    def __init__(
        self,
        trials: dict[str, list[Kind]],
        marks: Sequence[int],
        backend: Backend,
        file: Path | None = None,
    ) -> None:
        self.trials, self.marks, self.backend = trials, marks, backend
        self.curves: dict[str, np.ndarray] = {}  # by mark and seed; NaN where not measured
        self.passed, self.file = 0, file  # the user's, which a resumed run reads again
        self.checksum = self.began_with = zlib.crc32(file.expanduser().read_bytes()) if file else 0

    def run(self) -> Iterator[Record]:
        if self.checksum != self.began_with:
            raise InputError(
                f"{self.file}: changed since this run began. Put it back, or begin a new run."
            )
        while self.progress() < 1:
            mark, samples = self.marks[self.passed], dict[str, list[Any]]()
            every = [trial for group in self.trials.values() for trial in group]
            results = zip(*advance_all(self.backend, every, mark), strict=True)
            for name, group in self.trials.items():
                for index in range(len(group)):
                    group[index], measures = next(results)
                    for measure, values in measures.items():
                        samples.setdefault(f"{name}/{measure}", []).append(values)
            scalars = {}
            for name, parts in samples.items():
                row = np.hstack(parts)
                if name not in self.curves:
                    self.curves[name] = np.full((len(self.marks), len(row)), np.nan)
                self.curves[name][self.passed], scalars[name] = row, float(row.mean())
            self.passed += 1
            yield Record(mark, self.progress(), scalars)

    def progress(self) -> float:
        return self.marks[self.passed - 1] / self.marks[-1] if self.passed else 0.0

    def last(self, curve: str) -> dict[str, Any]:
        return estimate(self.curves[curve][self.passed - 1])

    def curve(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """The marks at which it was measured, and each seed's number there."""
        measured = ~np.isnan(self.curves[name][:, 0])
        return np.array(self.marks)[measured], self.curves[name][measured]

    @abstractmethod
    def report(self) -> dict[str, Any]: ...

    @abstractmethod
    def files(self) -> dict[str, bytes | str]: ...


def even_marks(rounds: int, count: int = RECORDS) -> list[int]:
    return sorted({-(-rounds * mark // count) for mark in range(1, count + 1)})


def widening_marks(rounds: int) -> list[int]:
    return sorted({*np.geomspace(1, rounds, RECORDS).round().astype(int).tolist()})


def as_seed(seed: Seed | int) -> Seed:
    return seed if isinstance(seed, Seed) else Seed(str(seed))


def estimate(samples: Sequence[float] | np.ndarray) -> dict[str, Any]:
    return asdict(Figure.from_samples(np.asarray(samples, float)))


def exact(value: float) -> dict[str, Any]:
    return asdict(Figure.exact(value))


def require_room(size: float, mend: str) -> None:
    """`size` is in bytes."""
    if size > MAX_BYTES:
        raise InputError(
            f"method: this needs about {size / 1e9:.3g} GB, past the limit of "
            f"{MAX_BYTES / 1e9:g}. {mend}"
        )
