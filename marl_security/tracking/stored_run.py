"""Reads what a run folder holds. A part that is missing or damaged costs only that part."""

import json
import os
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeGuard

import numpy as np

from marl_security.base.errors import InputError
from marl_security.base.figures import Figure
from marl_security.base.files import MAX_YAML_DEPTH, read_text, read_yaml_mapping
from marl_security.meta.loop import Grid

MAX_RUNS = 2000
MAX_METRICS_BYTES, MAX_EVALUATION_BYTES, MAX_PICTURE_BYTES = 500_000_000, 20_000_000, 20_000_000
SIGNATURES = {".png": b"\x89PNG", ".gif": b"GIF8"}


@dataclass
class StoredRun:
    folder: Path
    settings: dict[str, Any] = field(default_factory=dict)  # by dotted name
    evaluation: dict[str, Any] = field(default_factory=dict)  # by dotted name
    curves: dict[str, np.ndarray] = field(default_factory=dict)  # rows of steps and value
    grids: dict[str, Grid] = field(default_factory=dict)  # the latest of each
    pictures: dict[str, bytes] = field(default_factory=dict)
    steps: int = 0
    notes: list[str] = field(default_factory=list)  # what could not be read or shown

    def figure(self, name: str) -> Figure | None:
        found = self.evaluation.get(name)
        return found if isinstance(found, Figure) else None


def find_runs(paths: Iterable[str | Path]) -> list[Path]:
    """Each path is a run, or a folder with runs anywhere beneath it."""
    runs: dict[Path, Path] = {}
    for given in paths:
        path = Path(given).expanduser()
        if not path.is_dir():
            raise InputError(f"{path}: no such folder. Name a run, or a folder that holds runs.")
        is_empty = True
        for run in _runs_under(path):
            runs.setdefault(run.resolve(), run)
            is_empty = False
            if len(runs) > MAX_RUNS:
                raise InputError(f"{path}: past the limit of {MAX_RUNS:,} runs. Name fewer.")
        if is_empty:
            raise InputError(f"{path}: holds no run. A run has config.yaml and metrics.jsonl.")
    if not runs:
        raise InputError("report: name a run, or a folder that holds runs.")
    return list(runs.values())


def _runs_under(path: Path) -> Iterator[Path]:
    for folder, inner, files in os.walk(path):
        inner[:] = sorted((n for n in inner if n[0] != "."), key=lambda name: (len(name), name))
        if {"config.yaml", "metrics.jsonl"} <= set(files):
            inner.clear()
            yield Path(folder)


def read_run(folder: Path) -> StoredRun:
    run = StoredRun(folder)
    readers: dict[Path, Callable[[StoredRun, Path], None]] = {
        folder / "config.yaml": _read_settings,
        folder / "metrics.jsonl": _read_metrics,
        **dict.fromkeys(folder.glob("evaluation.json"), _read_evaluation),
        **{p: _read_picture for p in sorted(folder.iterdir()) if p.suffix.lower() in SIGNATURES},
    }
    for path, read in readers.items():
        try:
            read(run, path)
        except InputError as error:
            run.notes.append(str(error))
    return run


def _read_settings(run: StoredRun, path: Path) -> None:
    run.settings = dict(_dotted(read_yaml_mapping(path)))


def _read_evaluation(run: StoredRun, path: Path) -> None:
    content = _json_object(read_text(path, MAX_EVALUATION_BYTES))
    if content is None:
        raise InputError(f"{path}: not a JSON object, so its figures are left out.")
    run.evaluation = dict(_dotted(content))


def _read_picture(run: StoredRun, path: Path) -> None:
    """A link could carry a file from elsewhere on this machine into a page that is passed on."""
    if path.is_symlink() or not path.is_file() or path.stat().st_size > MAX_PICTURE_BYTES:
        raise InputError(
            f"{path}: left out: not a plain file of {MAX_PICTURE_BYTES:,} bytes at most."
        )
    content = path.read_bytes()
    if not content.startswith(SIGNATURES[path.suffix.lower()]):
        raise InputError(f"{path}: left out: not the kind of picture that its name says.")
    run.pictures[path.name] = content


def _read_metrics(run: StoredRun, path: Path) -> None:
    lines = read_text(path, MAX_METRICS_BYTES).splitlines(keepends=True)
    if lines and not lines[-1].endswith("\n") and not _json_object(lines[-1]):
        lines.pop()  # it is still being written
    points, grids, damaged = defaultdict(list), {}, []
    for number, line in enumerate(lines, 1):
        record = _json_object(line) or {}
        if not _is_number(steps := record.pop("steps", None)):
            damaged += [number] * bool(line.strip())
            continue
        record.pop("seconds", None)
        run.steps = int(steps)
        for name, value in record.items():
            if _is_number(value):
                points[name].append((steps, value))
            elif isinstance(value, dict):
                grids[name] = value
    run.curves = {name: np.array(rows, float) for name, rows in points.items()}
    for name, stored in grids.items():
        try:
            run.grids[name] = _grid(name, stored)
        except (KeyError, TypeError, ValueError, OverflowError):
            run.notes.append(f"{path}: {name!r:.60} is no table of numbers, and is left out.")
    if damaged:
        raise InputError(f"{path}: left out {len(damaged)} damaged lines, from line {damaged[0]}.")


def _grid(name: str, stored: dict[str, Any]) -> Grid:
    values = np.array(stored["values"], float)
    names = [[str(label) for label in stored.get(key) or ()] for key in ("rows", "columns")]
    is_named_wrongly = any(names) and values.shape != tuple(map(len, names))
    if values.ndim != 2 or not np.isfinite(values).any() or is_named_wrongly:
        raise ValueError(name)
    return Grid(values, name, names[0] or None, names[1] or None)


def _json_object(text: str) -> dict[str, Any] | None:
    try:
        content = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return content if isinstance(content, dict) else None


def _is_number(value: Any) -> TypeGuard[float]:
    """Finite, and small enough that differences are too."""
    return isinstance(value, int | float) and abs(value) < sys.float_info.max / 16


def figure_in(fields: Any) -> Figure | None:
    if not isinstance(fields, dict) or fields.get("kind") not in ("exact", "estimate", "bound"):
        return None
    mean, stderr = fields.get("mean"), fields.get("stderr")
    return Figure(mean, stderr, fields["kind"]) if _is_number(mean) and _is_number(stderr) else None


def _dotted(content: Any, *place: str) -> Iterator[tuple[str, Any]]:
    """The leaves: figures, plain values, and lists that hold no mappings."""
    if place and (figure := figure_in(content)):
        yield ".".join(place), figure
        return
    if isinstance(content, list) and content and isinstance(content[0], dict):
        content = dict(enumerate(content))
    if not isinstance(content, dict):
        yield ".".join(place), content
    elif len(place) < MAX_YAML_DEPTH:
        for key, value in content.items():
            yield from _dotted(value, *place, str(key))
