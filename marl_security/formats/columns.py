"""Checked columns of a table, and CSV for the results."""

import io
import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from marl_security.base.csv_text import csv_of_columns
from marl_security.base.errors import InputError, suggestion
from marl_security.base.files import read_text, write_atomically
from marl_security.base.tables import HEADER_LINES, MAX_TABLE_BYTES, SEPARATORS, Table, plain_name

MAX_WHOLE = 10**9


def mentions(path: Path, spellings: Iterable[str]) -> bool:
    """Whether a line near the top has one of these headings."""
    lines = io.StringIO(read_text(path, MAX_TABLE_BYTES)[:1_000_000], None)
    fields = {
        field.strip("\"' \n")
        for line in islice(lines, HEADER_LINES)
        for separator in SEPARATORS
        for field in line.split(separator)
        if re.search("[a-zA-Z]{2}", field)
    }
    return not set(map(plain_name, fields)).isdisjoint(spellings)


def numbers(table: Table, *names: str) -> np.ndarray:
    """One row for each of these columns."""
    if table.separator != ";":  # there, 1.000 may be a thousand
        with suppress(ValueError):  # plain numbers, which most are, convert many times faster
            if (np.abs(plain := np.array([table.columns[n] for n in names], float)) < 1e100).all():
                return plain.reshape(len(names), len(table.lines))
    values = np.array(table.numbers(*names))
    for name, column in zip(names, values, strict=True):
        require(table, name, np.abs(column) < 1e100, "is too large")
    return values


def require(table: Table, name: str, is_fine: np.ndarray, problem: str) -> None:
    if not is_fine.all():
        row = int(is_fine.argmin())
        raise InputError(f"{table.place(row, name)}: {table.columns[name][row]!r:.40} {problem}.")


def amounts(table: Table, name: str, most: float = math.inf) -> np.ndarray:
    (values,) = numbers(table, name)
    wanted = "0 or more" if most == math.inf else f"from 0 to {most:g}"
    require(table, name, (values >= 0) & (values <= most), f"should be {wanted}")
    return values


def wholes(table: Table, name: str, least: int = 0) -> np.ndarray:
    """An optional column that is absent is all `least`."""
    if name not in table.columns:
        return np.full(len(table.lines), least)
    (values,) = numbers(table, name)
    is_fine = (values >= least) & (values <= MAX_WHOLE) & (values == values.round())
    require(table, name, is_fine, f"should be a whole number from {least} to {MAX_WHOLE:,}")
    return values.astype(np.int64)


def counts(table: Table, name: str = "count") -> np.ndarray:
    """An optional column that is absent is all 1."""
    return wholes(table, name, 0 if name in table.columns else 1)


class Labels:
    """Numbers names as they come. Letter case and runs of spaces do not set two names apart."""

    def __init__(self, known: Sequence[str] = (), source: str = "") -> None:
        """With a `source`, the known names are all that there may be."""
        self.names, self._source = list(known), source
        self._numbers = {self.key(name): number for number, name in enumerate(known)}

    @staticmethod
    def key(name: str) -> str:
        return " ".join(unicodedata.normalize("NFKC", name).casefold().split())

    def of(self, table: Table, column: str, may_be_blank: bool = False) -> np.ndarray:
        """A blank is -1."""
        fields, found = table.columns[column], {"": -1} if may_be_blank else {}
        for name in dict.fromkeys(fields):
            if name not in found:
                found[name] = self._number(name, lambda n: table.place(fields.index(n), column))
        return np.array([found[name] for name in fields])

    def _number(self, name: str, place: Callable[[str], str]) -> int:
        if not (key := self.key(name)):
            raise InputError(f"{place(name)}: missing. Mend or drop the line.")
        if key not in self._numbers:
            if self._source:
                mend = suggestion(name, self.names[:1000])
                raise InputError(
                    f"{place(name)}: {name!r:.40} is not in {self._source}. {mend:.200}"
                )
            self._numbers[key] = len(self.names)
            self.names.append(name)
        return self._numbers[key]


def require_distinct(table: Table, name: str, keys: np.ndarray, problem: str) -> None:
    is_first = np.zeros(len(keys), bool)
    is_first[np.unique(keys, return_index=True)[1]] = True
    require(table, name, is_first, problem)


def distinct_names(table: Table, name: str) -> list[str]:
    require_distinct(table, name, Labels().of(table, name), "is listed twice. Keep one line")
    return table.columns[name]


def write_csv(path: Path, columns: Mapping[str, Sequence[Any]]) -> None:
    write_atomically(path, csv_of_columns(columns), replace=False)
