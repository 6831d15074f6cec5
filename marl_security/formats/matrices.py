"""Two-player games as a grid in a CSV file, with known payoffs or with unknowns."""

import csv
import io
import re
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from marl_security.base.errors import InputError
from marl_security.base.files import read_text
from marl_security.base.tables import HEADER_LINES, Table, is_total
from marl_security.formats.columns import Labels, numbers, require
from marl_security.formats.gambit import MAX_GAME_BYTES, MAX_PAYOFFS, TableFile, to_number

PLAYERS = ["Row player", "Column player"]
MAX_UNKNOWNS = 1_000
MAX_TEMPLATE_CELLS = 10_000

_WORD = r"[-+]?[.,]?\d[-+\d./eE]*+"
_GAP = "\x1f"  # white space to Python, and no separator to csv
_BRACKETED = re.compile(rf"[(\[] *+({_WORD}) *+[,; ] *+({_WORD}) *+[)\]]")
_NUMERIC = re.compile(r"[-+]?[.,]?\d[-+\d\s.,'/eE%]*+")
_SPACED_PAIR = re.compile(rf"({_WORD})(?:,? ++|{_GAP})({_WORD})")
_DECIMAL = r"(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?"
_TERM = re.compile(rf"([-+])({_DECIMAL}(?:/{_DECIMAL})?)?(?:\*?([^\W\d]\w*+)(?:/({_DECIMAL}))?)?")


class _Line(NamedTuple):
    number: int
    fields: list[str]

    @property
    def filled(self) -> int:
        return len(self.fields) - self.fields.count("")


def _lines(path: Path) -> tuple[list[_Line], str]:
    """Those that hold anything, without the empty columns at either side; and the separator."""
    text = read_text(path, MAX_GAME_BYTES).replace("\u2212", "-")
    text = _BRACKETED.sub(rf"\1{_GAP}\2", text) if "(" in text or "[" in text else text
    start = (line for line in io.StringIO(text, None) if line.strip() and line[0] != "#")
    sample = [re.sub(r'"[^"]*+"', "", line.strip(" \n")) for line in islice(start, HEADER_LINES)]
    marks = [mark for mark in "\t;|, " if 2 * sum(mark in line for line in sample) > len(sample)]
    marks = marks or sorted(",\t;|", key=lambda mark: -sum(mark in line for line in sample))
    reader = csv.reader(io.StringIO(text, None), delimiter=marks[0], skipinitialspace=True)
    try:
        lines = [_Line(reader.line_num, [field.strip() for field in fields]) for fields in reader]
    except csv.Error as error:
        raise InputError(f"{path}: not a table ({error}). Save it as CSV.") from None
    lines = [line for line in lines if line.filled and not re.match("#(?![A-Z])", line.fields[0])]
    for line in lines:
        while not line.fields[-1]:
            line.fields.pop()
    margins = [next(i for i, f in enumerate(line.fields) if f) for line in lines if line.filled > 1]
    margin = min(margins, default=0)
    return [_Line(number, fields[margin:]) for number, fields in lines], marks[0]


def _is_numeric(field: str) -> bool:
    return bool(_NUMERIC.fullmatch(field))


def _counts_up(fields: list[str]) -> bool:
    return any(fields == [str(n + start) for n in range(len(fields))] for start in (0, 1))


def _place(path: Path, line: _Line) -> str:
    return f"{path}, line {line.number}"


def read_matrix(path: Path) -> TableFile:
    """A cell is the row player's payoff in a zero-sum game, or both payoffs, as in (3, 1)."""
    lines, separator = _lines(path)
    rows = [i for i, line in enumerate(lines) if any(map(_is_numeric, line.fields))]
    if not rows:
        raise InputError(f"{path}: holds no payoffs. Write one row of numbers for each action.")
    above = [line for line in lines[: rows[0]] if line.filled > 1 or line.fields[:1] == [""]]
    end = max(i for i, line in enumerate(lines) if line.filled > 1 or i <= rows[-1]) + 1
    header, body = above[-1].fields if above else [], lines[rows[0] : end]
    corner, labels = body[0].fields[0], [line.fields[0] for line in body[1:] if line.fields]
    if labels and (not corner or (not _is_numeric(corner) and all(map(_is_numeric, labels)))):
        are_names = not any(map(_is_numeric, labels)) and all(labels)
        if not are_names and not (_counts_up(body[0].fields[1:]) and _counts_up(labels)):
            raise InputError(
                f"{_place(path, body[0])}: the first value, {corner!r:.40}, is not a number. "
                "Mend it or, if this line and the first column are labels, put a word in each."
            )
        header, body = body[0].fields, body[1:]
    width = len(body[0].fields)
    is_labelled = not _is_numeric(body[0].fields[0]) or (
        len(header) == width and (not header[0] or _is_numeric(header[-1]))
    )
    for line in body:
        if len(line.fields) != width:
            raise InputError(
                f"{_place(path, line)}: {len(line.fields)} values, but line {body[0].number} has "
                f"{width}. Give every row a payoff for each column."
            )
    if len(body) * width > MAX_PAYOFFS / 2:
        raise InputError(f"{path}: more than the limit of {MAX_PAYOFFS // 2:,} cells.")
    columns = width - is_labelled
    names = header[-columns:] if len(header) in (columns, width) else []
    _refuse_doubtful_lines(path, body, is_labelled, names)
    actions = [
        [line.fields[0] if is_labelled else str(i + 1) for i, line in enumerate(body)],
        names or [str(i + 1) for i in range(columns)],
    ]
    cells = [field for line in body for field in line.fields[is_labelled:]]
    places = [line.number for line in body for _ in range(columns)]
    payoffs = _payoffs(Table(path, {"cell": "a payoff"}, places, {"cell": cells}, separator))
    return TableFile(path.stem, PLAYERS, actions, payoffs.reshape(2, len(body), columns))


def _refuse_doubtful_lines(path: Path, body: list[_Line], labelled: bool, names: list[str]) -> None:
    first, count = body[0].fields[labelled:], len(body[0].fields) - labelled
    if _counts_up(first) and not names and count > 2 - labelled and len(body) == count + 1:
        raise InputError(
            f"{_place(path, body[0])}: this line may be payoffs or the columns' numbers. "
            "Add a header of names above it, or else name the columns in it."
        )
    if (labelled and is_total(body[-1].fields[0])) or (names and is_total(names[-1])):
        raise InputError(f"{path}: the last row or column looks like sums. Drop it, or rename it.")


def _payoffs(table: Table) -> np.ndarray:
    cells = table.columns["cell"]
    if not re.search(f"[ ,/{_GAP}]", "".join(cells)):
        return numbers(table, "cell") * [[1], [-1]]
    pairs = [_SPACED_PAIR.fullmatch(cell) for cell in cells]
    halves = [cell.split(",") for cell in cells]
    if all(pairs):
        words = [pair[player] for player in (1, 2) for pair in pairs if pair]
    elif all(len(own) == 2 for own in halves):
        if all(re.fullmatch(r"[-+]?\d+,\d+", cell) for cell in cells):
            raise InputError(
                f"{table.place(0, 'cell')}: '{cells[0]}' may be two payoffs or a decimal. "
                f"Write ({', '.join(halves[0])}) for two, or {'.'.join(halves[0])} for one."
            )
        is_pair = any(re.search(r",[-+ ]|\..*,.*\.|/", cell) for cell in cells)
        words = [own[player].strip() for player in (0, 1) for own in halves] if is_pair else cells
    else:
        words = cells
    if words is cells and pairs[0]:
        problem = "is not two payoffs like the first cell. Write them as in (3, 1)"
        require(table, "cell", np.array([bool(pair) for pair in pairs]), problem)
    table.lines *= len(words) // len(cells)
    ratios = {i: to_number(word) for i, word in enumerate(words) if "/" in word}
    table.columns["cell"] = [
        "0" if ratios.get(i, np.nan) < np.inf else w for i, w in enumerate(words)
    ]
    (values,) = numbers(table, "cell")
    values[list(ratios)] = list(ratios.values())
    return np.stack([values, -values]) if words is cells else values.reshape(2, -1)


class Template(NamedTuple):
    """The row player gets `known`, plus each unknown times its matrix in `slopes`."""

    actions: list[list[str]]
    unknowns: list[str]
    known: np.ndarray
    slopes: np.ndarray


def read_template(path: Path) -> Template:
    """A grid with names along both sides, whose cells are sums such as 1 - 0.5*value."""
    lines = [line for line in _lines(path)[0] if line.filled > 1]
    if len(lines) < 3:
        raise InputError(f"{path}: write a header of column actions, and 2 or more named rows.")
    header, body = lines[0].fields, lines[1:]
    width = len(body[0].fields) - 1
    if len(body) * width > MAX_TEMPLATE_CELLS:
        raise InputError(f"{path}: more than the limit of {MAX_TEMPLATE_CELLS:,} cells.")
    actions = [[line.fields[0] for line in body], header[-width:]]
    matrices: dict[str | None, np.ndarray] = {None: np.zeros((len(body), width))}
    for row, line in enumerate(body):
        if len(line.fields) != width + 1 or len(header) not in (width, width + 1):
            raise InputError(f"{_place(path, line)}: give a name, and a payoff for each column.")
        for column, cell in enumerate(line.fields[1:]):
            for name, factor in _terms(cell, _place(path, line)):
                if name not in matrices:
                    matrices[name] = np.zeros((len(body), width))
                matrices[name][row, column] += factor
                if len(matrices) > MAX_UNKNOWNS + 1:
                    raise InputError(f"{path}: more than the limit of {MAX_UNKNOWNS:,} unknowns.")
    if any(len(set(map(Labels.key, own)) - {""}) < len(own) for own in actions):
        raise InputError(f"{path}: each row and each column needs a name of its own.")
    known, unknowns = matrices.pop(None), sorted(name for name in matrices if name)
    if not unknowns:
        raise InputError(f"{path}: there is nothing to learn. Write a name for an unknown payoff.")
    return Template(actions, unknowns, known, np.array([matrices[name] for name in unknowns]))


def _terms(cell: str, place: str) -> list[tuple[str | None, float]]:
    text = re.sub(r" ?([-+*/]) ?", r"\1", " ".join(cell.split()))
    text = text if text[:1] in ("+", "-") else f"+{text}"
    matches = list(_TERM.finditer(text))
    terms = [
        (m[3], to_number(f"{to_number(m[1] + (m[2] or '1'))}/{m[4] or 1}"))
        for m in matches
        if m[2] or m[3]
    ]
    is_whole = sum(len(match[0]) for match in matches) == len(text) and len(terms) == len(matches)
    if not is_whole or np.isnan([factor for _, factor in terms]).any():
        raise InputError(f"{place}: {cell!r:.40} is not a sum such as 1 - 0.5*value.")
    return terms
