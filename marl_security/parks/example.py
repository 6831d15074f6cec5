"""A generated park, as the files that a real one would bring. Its true attacks are known.

Poachers like animals, cover, water and the edge of the park, keep to some haunts that no layer
shows, come back, and shy from last period's patrols. Rangers walk near their posts, and find an
attack with a chance that grows with the kilometres walked in its cell.
"""

import json

import numpy as np
import shapely
import yaml
from pyproj import CRS
from scipy import ndimage
from scipy.special import expit

from marl_security.base.csv_text import csv_text
from marl_security.base.seeds import Seed
from marl_security.parks.grid import Grid
from marl_security.parks.projections import DEGREES, moved, moved_shapes
from marl_security.parks.rasters import geotiff
from marl_security.parks.records import cut_at_cells

UTM = "EPSG:32731"
CORNER = 400_000, 9_800_000  # in the open Atlantic, so that nobody takes it for a real park
CELL, SIDE, FINENESS = 250, 55, 8
POSTS, ENTRIES, SIGHTINGS = 4, 8, 1500
PERIODS, FIRST_MONTH = 12, np.datetime64("2021-01")
FIXES, FIX_MINUTES = 48, 10
DETECTION = 0.7  # for each km walked in a cell
TRUTH_FILE = "true_attacks.tif"
SNARE, ANIMAL = ("Human Activity", "Snare"), ("Wildlife", "Direct Sighting")


def example_files(seed: int = 0, patrols: int = 20, pace: float = 220) -> dict[str, bytes | str]:
    """`patrols` leave each post in each period, and walk `pace` metres between fixes."""
    land = _Land(Seed(str(seed)) / "example park")
    tracks, observations, attacks = land.history(patrols, pace)
    settings = {
        **{"name": "Example park", "boundary": "boundary.geojson", "crs": UTM, "cell": CELL},
        **{"elevation": "elevation.tif", "water": "lake.geojson", "rasters": ["tree_cover.tif"]},
        **{name: f"{name}.csv" for name in ("sightings", "posts", "entries", "tracks")},
        **{"observations": "observations.csv", "illegal": ["Snare"], "steps": 60},
    }
    return {
        "park.yaml": yaml.safe_dump(settings, sort_keys=False),
        "boundary.geojson": _geojson(land.boundary, {"type": "name", "properties": {"name": UTM}}),
        "lake.geojson": _geojson(moved_shapes(land.lake, UTM, DEGREES), None),
        "elevation.tif": geotiff(land.fine, land.elevation.round()),
        "tree_cover.tif": geotiff(land.grid, (100 * land.cover).round()),
        "sightings.csv": _places(land.sightings()),
        "posts.csv": _places(land.posts),
        "entries.csv": _places(land.entries),
        "tracks.csv": tracks,
        "observations.csv": observations,
        TRUTH_FILE: geotiff(land.grid, attacks),
    }


class _Land:
    def __init__(self, seed: Seed) -> None:
        self.random = seed.generator()
        self.grid = Grid(CRS(UTM).to_wkt(), *CORNER, CELL, SIDE, SIDE)
        self.fine = self.grid.finer(FINENESS)
        self.centres = self.grid.centres(np.arange(self.grid.size))
        self.boundary = self._blob(0.15, 3.2, self.grid.bounds)
        middle = self.centres.mean(axis=0)
        shore = middle + self.random.uniform(-900, 900, 2)
        self.lake = self._blob(0.3, 2, (*(shore - (1100, 700)), *(shore + np.array([1100, 700]))))
        self.land = self.boundary.buffer(-100).difference(self.lake.buffer(100))
        shapely.prepare(self.land)
        self.on_land = shapely.contains_xy(self.land, *self.centres.T)

        sizes = (1000, 400, 160, 60)
        hills = sum(metres / 22 * self._noise(self.fine, metres) for metres in sizes)
        scarp = 300 * expit(14 * (self._noise(self.fine, 1400) - 1.1))
        self.elevation = 900 + hills + scarp
        self.cover = expit(1.5 * self._noise(self.grid, 900)).ravel()
        herds = self._noise(self.grid, 1000).ravel() - self._km_to(self.lake) / 5
        self.animals = np.exp(herds - herds[self.on_land].max()) * self.on_land

        turn = (np.arange(POSTS) + self.random.uniform(0.2, 0.8, POSTS)) * 2 * np.pi / POSTS
        self.posts = middle + 3900 * np.column_stack([np.cos(turn), np.sin(turn)])
        along = (np.arange(ENTRIES) + self.random.uniform(0, 0.6, ENTRIES)) / ENTRIES
        rim = shapely.line_interpolate_point(self.boundary.exterior, along, normalized=True)
        self.entries = shapely.get_coordinates(rim)

    def sightings(self) -> np.ndarray:
        cells = self.random.choice(self.grid.size, SIGHTINGS, p=self.animals / self.animals.sum())
        return self._somewhere_in(cells)

    def history(self, patrols: int, pace: float) -> tuple[str, str, np.ndarray]:
        """The tracks as EarthRanger exports them, the observations as SMART does, and the truth."""
        appeal = self._appeal()
        attacks = np.zeros((PERIODS, self.grid.size), bool)
        effort: np.ndarray = np.zeros(self.grid.size)
        tracks: list[tuple[object, ...]] = []
        observations: list[tuple[object, ...]] = []
        for period in range(PERIODS):
            odds = appeal + 1.2 * attacks[period - 1] - 0.4 * np.log1p(effort)
            attacks[period] = (self.random.random(self.grid.size) < expit(odds)) & self.on_land
            walks = self._walks(patrols, pace)
            steps = np.concatenate([walks[:, :-1], walks[:, 1:]], axis=2).reshape(-1, 4)
            step, cell, metres = cut_at_cells(self.grid, steps)
            effort = np.bincount(cell, metres / 1000, self.grid.size)
            month = FIRST_MONTH + np.timedelta64(3 * period, "M")
            days = month + self.random.integers(89, size=len(walks)).astype("timedelta64[D]")
            times = days[:, None] + np.timedelta64(1, "m") * (420 + FIX_MINUTES * np.arange(FIXES))
            names = [f"P{period + 1:02}-{number:04}" for number in range(len(walks))]
            stamps = [f"{time}:00+00:00" for time in times.astype(str).flat]
            degrees = np.round(moved(UTM, DEGREES, *walks.reshape(-1, 2).T), 6).tolist()
            tracks += zip(np.repeat(names, FIXES).tolist(), stamps, *degrees, strict=True)
            passing = np.zeros(self.grid.size, np.int64)
            passing[cell] = step
            chance = -np.expm1(-DETECTION * effort)
            for category, present in ((SNARE, attacks[period]), (ANIMAL, self.animals / 5)):
                cells = np.flatnonzero(self.random.random(self.grid.size) < present * chance)
                for found, (x, y) in zip(cells, self._somewhere_in(cells).round(), strict=True):
                    walk, fix = divmod(passing[found], FIXES - 1)
                    when = times[walk, fix].item()
                    day, number = f"{when:%b} {when.day}, {when.year}", len(observations) + 1
                    observations.append((names[walk], number, day, f"{when:%X}", x, y, *category))
        smart = ["Patrol ID", "Waypoint ID", "Waypoint Date", "Waypoint Time", "X", "Y"]
        return (
            csv_text(["patrol_id", "fixtime", "longitude", "latitude"], tracks),
            csv_text([*smart, "Observation Category 0", "Observation Category 1"], observations),
            attacks,
        )

    def _appeal(self) -> np.ndarray:
        """The log odds of an attack."""
        edge = np.exp(-self._km_to(self.boundary.exterior) / 2)
        village = np.exp(-self._km_to(shapely.multipoints(self.entries)) / 2)
        shore = np.exp(-self._km_to(self.lake))
        thicket = np.exp(-(((self.cover - 0.65) / 0.2) ** 2))
        haunts = self._noise(self.grid, 500).ravel()
        animals = np.sqrt(self.animals) * (2 + 2 * edge)
        return -4.6 + animals + edge + 1.5 * village + shore + 1.2 * thicket + 0.7 * haunts

    def _walks(self, patrols: int, pace: float) -> np.ndarray:
        """(patrol, fix, x and y): each wanders out and turns for home half way."""
        home = self.posts.repeat(patrols, axis=0)
        heading, places = self.random.uniform(0, 2 * np.pi, len(home)), [home]
        for fix in range(1, FIXES):
            if fix > FIXES // 2:
                heading = np.arctan2(*(home - places[-1]).T[::-1])
            heading = heading + self.random.normal(0, 0.5, len(home))
            ahead = places[-1] + pace * np.column_stack([np.cos(heading), np.sin(heading)])
            is_land = shapely.contains_xy(self.land, *ahead.T)
            heading += np.pi / 2 * ~is_land
            places.append(np.where(is_land[:, None], ahead, places[-1]))
        return np.stack(places, axis=1)

    def _noise(self, grid: Grid, metres: float) -> np.ndarray:
        white = np.fft.rfft2(self.random.normal(size=grid.shape))
        smooth = ndimage.fourier_gaussian(white, metres / grid.cell, grid.columns)
        field = np.fft.irfft2(smooth, grid.shape)
        return (field - field.mean()) / field.std()

    def _blob(self, roughness: float, squareness: float, box: tuple[float, ...]) -> shapely.Polygon:
        """A wavy outline that just fills the box."""
        turn, waves = np.linspace(0, 2 * np.pi, 120, endpoint=False), np.arange(3, 9)[:, None]
        wobble = np.sin(waves * turn + self.random.uniform(0, 2 * np.pi, waves.shape)) / waves
        ring = np.column_stack([np.cos(turn), np.sin(turn)])
        radius = (abs(ring) ** squareness).sum(axis=1) ** (-1 / squareness)
        ring *= (radius * (1 + roughness * wobble.sum(axis=0)))[:, None]
        ring = (ring - ring.min(axis=0)) / np.ptp(ring, axis=0)
        return shapely.Polygon((box[:2] + ring * np.subtract(box[2:], box[:2])).round())

    def _km_to(self, shape: shapely.Geometry) -> np.ndarray:
        return shapely.distance(shape, shapely.points(self.centres)) / 1000

    def _somewhere_in(self, cells: np.ndarray) -> np.ndarray:
        return self.centres[cells] + self.random.uniform(-0.28, 0.28, (len(cells), 2)) * CELL


def _geojson(shape: shapely.Geometry, crs: dict[str, object] | None) -> str:
    feature = {"type": "Feature", "properties": {}, "geometry": shapely.geometry.mapping(shape)}
    named = {"crs": crs} if crs else {}
    return json.dumps({"type": "FeatureCollection", **named, "features": [feature]})


def _places(places: np.ndarray) -> str:
    return csv_text(["x", "y"], places.round().astype(int).tolist())
