"""Network inputs. Most are zero, so they are held as lists of the others."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from marl_security.base.compiled import kernel, rule, short_kernel
from marl_security.base.errors import InputError

SPARSE, PLANES = "sparse-1", "planes-1"  # the encodings that new networks use


class Sparse(NamedTuple):
    """Compressed rows: row r holds the entries from `starts[r]` up to `starts[r + 1]`.

    Entries in the same column add up.
    """

    starts: np.ndarray
    columns: np.ndarray
    values: np.ndarray

    @classmethod
    def empty(cls, rows: int, most_per_row: int) -> "Sparse":
        capacity = rows * most_per_row + 1
        return cls(
            np.zeros(rows + 1, np.int32),
            np.empty(capacity, np.int32),
            np.empty(capacity, np.float32),
        )

    @classmethod
    def from_dense(cls, dense: np.ndarray) -> "Sparse":
        sparse = cls.empty(*dense.shape)
        _gather(dense, sparse)
        return sparse

    def dense(self, width: int) -> np.ndarray:
        dense = np.zeros((len(self.starts) - 1, width), np.float32)
        _scatter(self, dense)
        return dense


@short_kernel
def _scatter(rows: Sparse, dense: np.ndarray) -> None:
    for row in range(len(dense)):
        for entry in range(rows.starts[row], rows.starts[row + 1]):
            dense[row, rows.columns[entry]] += rows.values[entry]


@rule
def put(out: Sparse, end: int, column: Any, value: Any) -> int:
    """Appends an entry unless it is zero, without a branch, and returns the new end."""
    out.columns[np.uint64(end)] = column
    out.values[np.uint64(end)] = value
    return end + (value != 0)


@kernel
def _gather(dense: np.ndarray, out: Sparse) -> None:
    end = 0
    for row in range(len(dense)):
        for column in range(dense.shape[1]):
            end = put(out, end, column, dense[row, column])
        out.starts[row + 1] = end


@dataclass(frozen=True)
class Encoder:
    """`encode` gives `Sparse` rows for a flat shape, and a float32 array for planes."""

    shape: tuple[int, ...]
    encode: Callable[[Any], Any]
    limits: tuple[float, float] = (-np.inf, np.inf)

    def dense(self, views: np.ndarray) -> np.ndarray:
        encoded = self.encode(views)
        return encoded.dense(self.shape[0]) if isinstance(encoded, Sparse) else encoded


def plain_encoder(name: str, width: int) -> Encoder:
    """For games whose views are network inputs as they stand."""
    if name != SPARSE:
        raise InputError("network.kind: this game has no planes to convolve. Use 'sparse'.")
    return Encoder((width,), Sparse.from_dense)
