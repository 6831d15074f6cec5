"""Reads the columns that locate and date a record, from CSV of millions of rows.

Exports also carry names and telephone numbers. No other column is kept, even in memory.
"""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from operator import itemgetter
from pathlib import Path
from typing import TextIO

import numpy as np

from marl_security.base.errors import InputError
from marl_security.base.tables import HEADER_LINES, SEPARATORS, Table, plain_name

MAX_RECORD_BYTES = 2_000_000_000
ROWS_AT_ONCE = 20_000
TEXT = np.dtypes.StringDType()

# Each column's spellings, without spaces or marks. Of several present, the first wins.
SPELLINGS = {
    "longitude": ("longitude", "lon", "long", "lng", "decimallongitude", "locationlong"),
    "latitude": ("latitude", "lat", "decimallatitude", "locationlat"),
    "x": ("x", "easting", "utmx", "pointx"),
    "y": ("y", "northing", "utmy", "pointy"),
    "moment": ("reportedat", "fixtime", "recordedat", "timestamp", "datetime", "eventtime"),
    "date": ("waypointdate", "date", "patrolstartdate"),
    "time": ("waypointtime", "time"),
    "track": ("patrolid", "trackid", "subjectid", "patrol", "track"),
    "leg": ("patrollegid", "legid"),
    "transport": ("patroltransporttype", "transporttype", "transport"),
    "junk": ("junkstatus",),
    **{f"category {n}": (f"observationcategory{n}",) for n in range(6)},
    "category": ("reporttype", "eventtype", "category", "type"),
    "category label": ("eventtypedisplay", "reporttypeinternalvalue"),
}
AXES = (("longitude", "latitude"), ("x", "y"))
ODD_MARKS = {"\u2212": "-", "\uff0d": "-", "\uff0e": ".", "\uff0c": ","}  # minus, and full-width
_NUMBER_LIKE = re.compile(r"[-+]?[.,]?\d[\d.,' \xa0\u202f]*(?:[eE][-+]?\d{1,2})?")


@dataclass
class Sheet:
    path: Path
    lines: np.ndarray  # in the file, for each row
    columns: dict[str, np.ndarray]  # text, under the keys of SPELLINGS
    headings: dict[str, str] = field(default_factory=dict)

    @property
    def axes(self) -> tuple[str, str]:
        return next(pair for pair in AXES if set(pair) <= set(self.columns))

    def coordinates(self) -> np.ndarray:
        """(axis, row), with NaN where a row has none."""
        texts = np.stack([self.columns[name] for name in self.axes])
        values, rows = np.full(texts.shape, np.nan), np.flatnonzero((texts != "").all(axis=0))
        try:
            values[:, rows] = texts[:, rows].astype(float)
        except ValueError:
            for odd, plain in ODD_MARKS.items():
                texts = np.strings.replace(texts, odd, plain)
            like = [[bool(_NUMBER_LIKE.fullmatch(text)) for text in axis] for axis in texts]
            rows = np.flatnonzero(np.all(like, axis=0))
            columns = dict(zip(self.axes, texts[:, rows].tolist(), strict=True))
            table = Table(self.path, self.headings, self.lines[rows].tolist(), columns)
            values[:, rows] = table.numbers(*self.axes)
        return values


def read_sheet(path: Path) -> Sheet:
    try:
        if path.stat().st_size > MAX_RECORD_BYTES:
            raise InputError(f"{path}: larger than {MAX_RECORD_BYTES:,} bytes. Split it.")
        with path.open(encoding="utf-8-sig") as file:
            separator, header_line, header = _find_header(file, path)
            places = _places(header, path)
            rows = _rows(file, separator, header_line, len(header), list(places.values()), path)
            lines, parts = [], []
            while chunk := list(islice(rows, ROWS_AT_ONCE)):
                lines.append(np.array([line for line, _ in chunk]))
                parts.append(np.strings.strip(np.array([fields for _, fields in chunk], TEXT)))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    except csv.Error as error:
        raise InputError(f"{path}: not a table ({error}). Save it as CSV.") from None
    if not parts:
        raise InputError(f"{path}: there are no rows under the header.")
    columns = {n: np.concatenate([part[:, i] for part in parts]) for i, n in enumerate(places)}
    headings = {name: header[place].strip() for name, place in places.items()}
    return Sheet(path, np.concatenate(lines), columns, headings)


def _key(heading: str) -> str:
    """'Waypoint.Date' becomes 'waypointdate', and 'Reported_At_(GMT+3:0)' 'reportedat'."""
    return re.sub(r"[\W_]|(?:gmt|utc).*", "", plain_name(heading))


def _find_header(file: TextIO, path: Path) -> tuple[str, int, list[str]]:
    for number in range(1, HEADER_LINES + 1):
        line = file.readline(100_000)
        for separator in SEPARATORS:
            header = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            keys = set(map(_key, header))
            if any(all(keys & set(SPELLINGS[axis]) for axis in pair) for pair in AXES):
                return separator, number, header
    raise InputError(
        f"{path}: no line near the top names the columns longitude and latitude, or x and y. "
        "Add such a header."
    )


def _places(header: list[str], path: Path) -> dict[str, int]:
    keys, places = list(map(_key, header)), {}
    for name, spellings in SPELLINGS.items():
        for spelling in [spelling for spelling in spellings if spelling in keys][:1]:
            if keys.count(spelling) > 1:
                raise InputError(f"{path}: two columns are named '{spelling}'. Rename one.")
            places[name] = keys.index(spelling)
    return places


def _rows(
    file: TextIO, separator: str, skipped: int, width: int, places: list[int], path: Path
) -> Iterator[tuple[int, tuple[str, ...]]]:
    reader = csv.reader(file, delimiter=separator, skipinitialspace=True, strict=True)
    wanted = itemgetter(*places)
    for fields in reader:
        if len(fields) != width:
            if "".join(fields[width:]).strip():
                raise InputError(
                    f"{path}, line {skipped + reader.line_num}: more values than the header has "
                    f"names. Put quotes around any value that holds '{separator}'."
                )
            fields += [""] * (width - len(fields))
        if any(fields):
            yield skipped + reader.line_num, wanted(fields)
