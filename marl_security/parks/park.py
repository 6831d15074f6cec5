"""An imported park, and the file that holds it."""

import json
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Annotated

import numpy as np
import shapely
from pydantic import BaseModel, Field
from pyproj import CRS
from pyproj.exceptions import CRSError
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from marl_security.base.errors import InputError
from marl_security.base.settings import validate
from marl_security.envs.patrol.settings import MAX_CELLS
from marl_security.parks.grid import Grid

PARK_FILE, GAME_FILE = "park.safetensors", "game.yaml"
FORMAT_VERSION = 1
GROUND = ("open", "outside", "water", "steep", "no-go", "no elevation", "out of reach")
OPEN, OUTSIDE, WATER, STEEP, NO_GO, NO_ELEVATION, OUT_OF_REACH = range(len(GROUND))
_DAMAGE = SafetensorError, LookupError, TypeError, ValueError, ArithmeticError, RecursionError


class _Header(BaseModel):
    name: str
    grid: Grid
    hours: float = Field(gt=0, lt=1e4)
    speed: float = Field(gt=0, lt=1e4)
    months: int = Field(ge=1, le=12)
    periods: list[Annotated[str, Field(pattern=r"^\d{4}-(0[1-9]|1[0-2])$")]]
    feature_names: list[str]


@dataclass
class Park:
    """Each cell is a square of pixels, on which routes are laid."""

    name: str
    grid: Grid
    boundary: shapely.Geometry
    hours: float  # of walking in a day
    speed: float  # km/h, on a level street
    months: int  # in a period
    periods: list[str]
    feature_names: list[str]

    ground: np.ndarray  # (row, column): OPEN, or why not
    pixels: np.ndarray  # the same for each pixel
    elevation: np.ndarray  # for each pixel
    streets: np.ndarray  # for each pixel: OFF_STREET, STREAM or RIDGE
    density: np.ndarray  # (row, column)
    posts: np.ndarray  # (post, x and y)
    entries: np.ndarray  # cells
    features: np.ndarray  # (cell, feature)
    effort: np.ndarray  # (period, cell), in km
    findings: np.ndarray  # (period, cell)

    @property
    def fineness(self) -> int:
        """Pixels along the side of a cell."""
        return len(self.pixels) // self.grid.rows

    @property
    def fine(self) -> Grid:
        return self.grid.finer(self.fineness)

    @property
    def post_cells(self) -> np.ndarray:
        return self.grid.cell_at(*self.posts.T)

    @property
    def inside(self) -> np.ndarray:
        """The cells of the park, open or closed."""
        return np.flatnonzero(self.ground != OUTSIDE)

    def as_map(self, values: np.ndarray) -> np.ndarray:
        """Values for the cells inside, along the last axis, as maps with NaN outside."""
        maps = np.full((*values.shape[:-1], self.grid.size), np.nan)
        maps[..., self.inside] = values
        return maps.reshape(*values.shape[:-1], *self.grid.shape)

    def _is_whole(self) -> bool:
        """Whether the arrays fit the grid and each other, as compiled code takes for granted."""
        grid, records = self.grid, (len(self.periods), self.grid.size)
        if not (min(grid.shape) > 0 and grid.size <= MAX_CELLS and CRS(grid.crs).is_projected):
            return False
        fine = grid.rows * self.fineness, grid.columns * self.fineness
        shapes_and_ranges = (
            (self.ground, grid.shape, 0, len(GROUND) - 1),
            (self.pixels, fine, 0, len(GROUND) - 1),
            (self.elevation, fine, -1e5, 1e5),
            (self.streets, fine, 0, 2),
            (self.density, grid.shape, 0, 1),
            (self.posts, (max(len(self.posts), 1), 2), -1e9, 1e9),
            (self.entries, (max(len(self.entries), 1),), 0, grid.size - 1),
            (self.features, (grid.size, len(self.feature_names)), -np.inf, np.inf),
            (self.effort, records, 0, 1e9),
            (self.findings, records, 0, 1e9),
        )
        return (
            all(
                array.shape == shape and ((array >= low) & (array <= high)).all()
                for array, shape, low, high in shapes_and_ranges
            )
            and all(
                a.dtype.kind in "iu" for a in (self.ground, self.pixels, self.streets, self.entries)
            )
            and min(self.fineness, grid.cell) > 0
            and shapely.contains_xy(shapely.box(*grid.bounds), *self.posts.T).all()
            and (self.ground.flat[self.post_cells] == OPEN).all()
        )

    def to_bytes(self) -> bytes:
        parts = {field.name: getattr(self, field.name) for field in fields(self)}
        parts["boundary"] = np.frombuffer(self.boundary.wkb, np.uint8)
        parts |= {"grid": asdict(self.grid), "format_version": FORMAT_VERSION}
        arrays = {k: np.ascontiguousarray(v) for k, v in parts.items() if isinstance(v, np.ndarray)}
        return save(arrays, {"park": json.dumps({k: parts[k] for k in parts if k not in arrays})})

    @classmethod
    def load(cls, folder: Path) -> "Park":
        path = folder / PARK_FILE
        if not path.is_file():
            raise InputError(f"{folder}: holds no {PARK_FILE}. Name the --out of `park import`.")
        try:
            with safe_open(path, "numpy") as file:
                names = file.keys()
                parts = json.loads(file.metadata()["park"]) | {k: file.get_tensor(k) for k in names}
            if parts.pop("format_version") == FORMAT_VERSION:
                boundary = shapely.from_wkb(parts["boundary"].tobytes())
                header = validate(_Header, parts, str(path))
                park = cls(**parts | dict(header) | {"boundary": boundary})
                if park._is_whole():
                    return park
        except (*_DAMAGE, shapely.errors.ShapelyError, CRSError):
            pass
        raise InputError(f"{path}: damaged, or from a later release. Import the park again.")
