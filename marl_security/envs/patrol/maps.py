"""Reads a density map from CSV, .npy or a GeoTIFF."""

import csv
import io
import math
from pathlib import Path

import numpy as np

from marl_security.base.errors import InputError
from marl_security.base.files import read_text
from marl_security.envs.patrol.settings import MAX_CELLS

COORDINATES = {"x", "y", "row", "col", "column", "lat", "lon", "latitude", "longitude"}
MISSING = {"na", "n/a", "#n/a", "null", "none", "nodata", "-", "x", "?"}

Line = tuple[int, list[str]]  # its number in the file, and its fields


def read_map(path: Path) -> list[list[float]]:
    readers = {".npy": _read_npy, ".tif": _read_geotiff, ".tiff": _read_geotiff}
    return readers.get(path.suffix.lower(), _read_table)(path)


def _read_geotiff(path: Path) -> list[list[float]]:
    """Each pixel is a cell, as in a park's risk map. One with no data has no animals."""
    try:
        import rasterio
    except ImportError:
        raise InputError(
            f"{path}: for a GeoTIFF, run in the checkout: pip install '.[parks]'"
        ) from None
    try:
        with rasterio.open(path.absolute(), driver="GTiff") as raster:
            if raster.count > 1 or raster.width * raster.height > MAX_CELLS:
                raise InputError(
                    f"{path}: a map has one band of at most {MAX_CELLS:,} pixels. "
                    "Give any other raster to `park import`, as its density."
                )
            return _checked(raster.read(1, masked=True).filled(0), path)
    except rasterio.errors.RasterioError:
        raise InputError(f"{path}: missing, or not a whole GeoTIFF. Check the path.") from None


def _read_npy(path: Path) -> list[list[float]]:
    try:
        grid = np.lib.format.open_memmap(path, mode="r")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from None
    except Exception:  # a damaged header fails in NumPy's tokeniser, in many ways
        raise InputError(f"{path}: not a whole array of numbers. Write it by numpy.save.") from None
    if grid.ndim != 2 or grid.dtype.kind not in "biuf" or not 0 < grid.size <= MAX_CELLS:
        raise InputError(
            f"{path}: holds {grid.dtype} of shape {grid.shape}. "
            f"Save a 2-D array of at most {MAX_CELLS:,} numbers."
        )
    return _checked(grid, path)


def _checked(grid: np.ndarray, path: Path) -> list[list[float]]:
    for (row, column), value in np.ndenumerate(grid):
        _check_range(float(value), f"{path}, cell [{row}, {column}]")
    return grid.astype(float).tolist()


def _read_table(path: Path) -> list[list[float]]:
    lines = _without_labels(_split(read_text(path), path), path)
    if not lines:
        raise InputError(f"{path}: holds no numbers. Write one row of densities per line.")
    filled = [i for _, fields in lines for i, field in enumerate(fields) if field]
    columns = range(min(filled), max(filled) + 1)
    if len(lines) * len(columns) > MAX_CELLS:
        raise InputError(f"{path}: more than the limit of {MAX_CELLS:,} cells. Use larger cells.")
    return [
        [_density(fields, column, f"{path}, line {number}") for column in columns]
        for number, fields in lines
    ]


def _split(text: str, path: Path) -> list[Line]:
    """The lines that hold anything, split at the separator that yields the most numbers."""

    def split_at(separator: str) -> list[Line]:
        reader = csv.reader(io.StringIO(text, None), delimiter=separator, skipinitialspace=True)
        lines = [(reader.line_num, [field.strip() for field in fields]) for fields in reader]
        return [line for line in lines if any(line[1]) and not _is_comment(line[1][0])]

    def clean_numbers(lines: list[Line]) -> int:
        """Counts the numbers, less the fields beside them that a wrong split leaves garbled."""
        found = [[_number(field) is not None for field in fields if field] for _, fields in lines]
        return sum(2 * sum(line) - len(line) for line in found if any(line))

    try:
        present = [separator for separator in ",;\t| " if separator in text] or [","]
        return max(map(split_at, present), key=clean_numbers)
    except csv.Error as error:
        raise InputError(f"{path}: not a table ({error}). Save it as CSV.") from None


def _is_comment(field: str) -> bool:
    """Spreadsheets' error values, such as #N/A and #DIV/0!, are not."""
    return field.startswith("#") and not field[1:2].isupper()


def _without_labels(lines: list[Line], path: Path) -> list[Line]:
    """Drops titles and column labels above the grid, notes below it, and row labels."""
    with_values = [i for i, (_, fields) in enumerate(lines) if _holds_values(fields)]
    if not with_values:
        return []
    above, lines = lines[: with_values[0]], lines[with_values[0] : with_values[-1] + 1]
    header = above[-1][1] if above else []
    if len(header) in (3, 4) and len(COORDINATES & {name.lower() for name in header}) > 1:
        raise InputError(f"{path}: lists cells one per line. Lay the densities out as a grid.")
    top = lines[0][1]
    if len(lines) > 1 and _counts_up([field for field in top[not _is_value(top[0]) :] if field]):
        header, lines = top, lines[1:]
    first = [fields[0] for _, fields in lines]
    has_corner = header[:1] == [""]
    is_named = all(field and not _is_value(field) for field in first)
    if is_named or _counts_up(first) or (has_corner and first in (["0"], ["1"], ["0", "1"])):
        return [(number, fields[1:]) for number, fields in lines]
    return lines


def _holds_values(fields: list[str]) -> bool:
    filled = [field for field in fields if field]
    return any(_number(field) is not None for field in filled) or all(map(_is_value, filled))


def _is_value(field: str) -> bool:
    """A missing value is no label: dropping it would shift the map."""
    return _number(field) is not None or field.lower() in MISSING


def _counts_up(fields: list[str]) -> bool:
    """0, 1, 2, ... or 1, 2, ...: these reach 2, so they cannot be densities."""
    counts = ([str(n) for n in range(first, first + len(fields))] for first in (0, 1))
    return "2" in fields and fields in counts


def _number(field: str) -> float | None:
    """A density never needs a thousands mark, so a comma is a decimal mark."""
    digits = field.removesuffix("%").replace(",", ".").replace("_", "?")
    try:
        return float(digits) / (100 if field.endswith("%") else 1)
    except ValueError:
        return None


def _density(fields: list[str], column: int, line: str) -> float:
    place = f"{line}, value {column + 1}"
    if column >= len(fields) or not fields[column]:
        raise InputError(f"{place}: missing. Give every cell a density, 0 if it has no animals.")
    value = _number(fields[column])
    if value is None:
        raise InputError(f"{place}: {fields[column]!r:.40} is not a number. Write one from 0 to 1.")
    _check_range(value, place)
    return value


def _check_range(value: float, place: str) -> None:
    if math.isnan(value):
        raise InputError(f"{place}: NaN is no density. Write 0, and list the cell under 'closed'.")
    if not 0 <= value <= 1:
        raise InputError(f"{place}: {value:g} is outside 0 to 1. Rescale the map to that range.")
