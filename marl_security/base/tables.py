"""Reads named columns from a table as people save them."""

import csv
import io
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from marl_security.base.errors import InputError
from marl_security.base.files import read_text

MAX_TABLE_BYTES = 100_000_000
SEPARATORS = ",;\t| "
HEADER_LINES = 50  # how far down the header may lie

_MARKED = {mark: rf"[-+]?[1-9]\d{{0,2}}(?:[{mark}' \xa0\u202f]\d{{3}})+" for mark in ",."}
_WITH_DECIMAL = {
    mark: re.compile(
        rf"(?:{_MARKED[other]}|[-+]?\d+|[-+]?(?=[{mark}]\d))(?:[{mark}]\d*)?(?:[eE][-+]?\d+)?"
    )
    for mark, other in (".,", ",.")
}


@dataclass
class Table:
    path: Path
    headings: dict[str, str]  # for each column found, the spelling that matched
    lines: list[int]  # in the file, for each row
    columns: dict[str, list[str]]
    separator: str = ","

    def place(self, row: int, name: str) -> str:
        return f"{self.path}, line {self.lines[row]}, {self.headings[name]}"

    def numbers(self, *names: str) -> list[list[float]]:
        """These columns, which share one decimal mark."""
        mark = self._decimal_mark(names)
        plain = str.maketrans({mark: "."} | dict.fromkeys(set(".,' \xa0\u202f") - {mark}))
        columns = [[float(field.translate(plain)) for field in self.columns[n]] for n in names]
        for name, values in zip(names, columns, strict=True):
            for row in (row for row, value in enumerate(values) if not math.isfinite(value)):
                raise InputError(f"{self.place(row, name)}: the number is too large.")
        return columns

    def _decimal_mark(self, names: Sequence[str]) -> str:
        possible, doubt = {".", ","}, None
        doubtful = {",", "."} if self.separator == ";" else {","}  # where 1.000 may be a thousand
        for name in names:
            for row, field in enumerate(self.columns[name]):
                possible = {mark for mark in possible if _WITH_DECIMAL[mark].fullmatch(field)}
                if not possible:
                    problem = (
                        f"{field!r:.40} is not a number like the others" if field else "missing"
                    )
                    raise InputError(f"{self.place(row, name)}: {problem}. Mend or drop the line.")
                doubt = doubt or (doubtful & set(field) and (row, name))
        if len(possible) > 1 and doubt:
            raise InputError(
                f"{self.place(*doubt)}: the mark in '{self.columns[doubt[1]][doubt[0]]}' may mean "
                "thousands or decimals. Write decimal points, no thousands marks, and commas "
                "between columns."
            )
        return max(possible)  # the point, where either would do


def read_table(
    path: Path,
    required: Mapping[str, Sequence[str]],
    optional: Mapping[str, Sequence[str]] | None = None,
) -> Table:
    """Each column comes with its spellings, in lower case. Other columns are ignored.

    The header is the first line that names every required column, and shows the separator.
    """
    text = read_text(path, MAX_TABLE_BYTES)
    try:
        separator, header_line, header = _find_header(text, required, path)
        places = _places(header, {**required, **(optional or {})}, path)
        headings = {name: header[place] for name, place in places.items()}
        table = Table(path, headings, [], {name: [] for name in places}, separator)
        reader, last = _reader(text, separator), []
        for fields in reader:
            filled = any(field.strip() for field in fields)
            if reader.line_num <= header_line or not filled or re.match(r"#(?![A-Z])", fields[0]):
                continue
            if any(field.strip() for field in fields[len(header) :]):
                raise InputError(
                    f"{path}, line {reader.line_num}: more values than the header has names. "
                    f"Put quotes around any value that holds '{separator}'."
                )
            table.lines.append(reader.line_num)
            last = fields
            for name, place in places.items():
                field = fields[place] if place < len(fields) else ""
                table.columns[name].append(field.strip().replace("\u2212", "-"))
    except csv.Error as error:
        raise InputError(f"{path}: not a table ({error}). Save it as CSV.") from None
    if is_total(next((field for field in last if field.strip()), "")):
        table.lines.pop()
        for column in table.columns.values():
            column.pop()
    if not table.lines:
        raise InputError(f"{path}: there are no rows under the header.")
    return table


def _reader(text: str, separator: str) -> Any:
    return csv.reader(io.StringIO(text, None), delimiter=separator, skipinitialspace=True)


def plain_name(heading: str) -> str:
    """'Tree_X (m)' becomes 'tree x'."""
    return " ".join(re.sub(r"[(\[].*|[_#-]", " ", heading.casefold()).split())


def is_total(label: str) -> bool:
    """Whether this starts a row, or heads a column, of sums."""
    return plain_name(label).rstrip(":") in ("total", "totals", "grand total", "grand totals")


def _find_header(
    text: str, required: Mapping[str, Sequence[str]], path: Path
) -> tuple[str, int, list[str]]:
    for separator in SEPARATORS:
        reader = _reader(text[:1_000_000], separator)
        for fields in islice(reader, HEADER_LINES):
            header = [plain_name(field) for field in fields]
            if all(set(spellings) & set(header) for spellings in required.values()):
                return separator, reader.line_num, header
    raise InputError(
        f"{path}: no line near the top names the columns {' and '.join(required)}. "
        f"Add a header such as '{','.join(required)}'."
    )


def _places(header: list[str], wanted: Mapping[str, Sequence[str]], path: Path) -> dict[str, int]:
    """Of several spellings present, the first listed wins."""
    places = {}
    for name, spellings in wanted.items():
        if found := next((spelling for spelling in spellings if spelling in header), None):
            if header.count(found) > 1:
                raise InputError(f"{path}: two columns are named '{found}'. Rename one.")
            places[name] = header.index(found)
    return places
