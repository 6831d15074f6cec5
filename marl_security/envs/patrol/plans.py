"""Open-loop plans for the poacher, sketched as stops on a route that ends at his entry."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from marl_security.envs.game import PlanMaker
from marl_security.envs.patrol.board import (
    FIRST_ENTRY_ACTION,
    MOVES,
    STAY,
    UNREACHABLE,
    Board,
    distances_from,
)

MAX_STOPS = 10


class Stop(NamedTuple):
    """Walk there, wait, then set snares, the last of them while leaving."""

    cell: int
    wait: int
    snares: int
    across_first: bool


class Route(NamedTuple):
    entry: int
    stops: tuple[Stop, ...]  # the first is at the entry
    home_across_first: bool


class RouteMaker(PlanMaker):
    def __init__(self, board: Board) -> None:
        self.board = board
        self.neighbours: list[list[int]] = board.neighbours.tolist()
        self.distances = lru_cache(512)(lambda cell: distances_from(board.neighbours, cell))

    def sketch(self, mode: int, generator: np.random.Generator) -> Route:
        board = self.board
        entry = int(generator.integers(len(board.entries))) if board.chooses_entry else mode
        cells = [int(board.entries[entry])]
        for _ in range(generator.integers(4)):
            cells.append(self._near(cells[-1], generator))
        snares = generator.multinomial(board.snares, generator.dirichlet(np.ones(len(cells))))
        waits = [generator.integers(board.horizon) * (generator.random() < 0.2) for _ in cells]
        stops = zip(cells, waits, snares, generator.random(len(cells)) < 0.5, strict=True)
        return Route(entry, tuple(Stop(*stop) for stop in stops), generator.random() < 0.5)

    def vary(self, sketch: Route, generator: np.random.Generator) -> Route:
        stops = list(sketch.stops)
        for _ in range(generator.geometric(0.5)):
            index, other = generator.integers(len(stops), size=2)
            stop, change = stops[index], generator.integers(8)
            if change == 0 and index > 0:
                stops[index] = stop._replace(cell=self._near(stop.cell, generator))
            elif change == 1 and len(stops) < MAX_STOPS:
                stops.insert(index + 1, Stop(self._near(stop.cell, generator), 0, 0, False))
            elif change == 2 and index > 0:
                stops[index - 1] = _add_snares(stops[index - 1], stops.pop(index).snares)
            elif change == 3 and stop.snares > 0:
                moved = generator.integers(stop.snares) + 1
                stops[index] = _add_snares(stop, -moved)
                stops[other] = _add_snares(stops[other], moved)
            elif change == 4:
                shift = generator.choice([-1, 1]) * generator.geometric(0.4)
                stops[index] = stop._replace(wait=max(stop.wait + shift, 0))
            elif change == 5:
                wait = generator.integers(self.board.horizon) * generator.integers(2)
                stops[index] = stop._replace(wait=wait)
            elif change == 6:
                stops[index] = stop._replace(across_first=not stop.across_first)
                sketch = sketch._replace(home_across_first=generator.random() < 0.5)
            else:
                stops[index] = _add_snares(stop, generator.choice([-1, 1]))
        return sketch._replace(stops=tuple(stops))

    def actions(self, sketch: Route, mode: int) -> np.ndarray:
        home = cell = int(self.board.entries[sketch.entry])
        moves: list[int] = []
        snare_times: list[int] = []
        for stop in sketch.stops:
            moves += self._path(cell, stop.cell, stop.across_first) + [STAY] * stop.wait
            cell = stop.cell
            if stop.snares:
                moves += [STAY] * (snare_times[-1:] == [len(moves)])
                snare_times += range(len(moves), len(moves) + stop.snares)
                moves += [STAY] * (stop.snares - 1)
        moves += self._path(cell, home, sketch.home_across_first)
        horizon = self.board.horizon
        plan = np.array((moves + [STAY] * horizon)[:horizon])
        plan[[time for time in snare_times[: self.board.snares] if time < horizon]] += MOVES
        if self.board.chooses_entry:
            return np.concatenate([[FIRST_ENTRY_ACTION + sketch.entry], plan])
        return plan

    def _near(self, cell: int, generator: np.random.Generator) -> int:
        for move in generator.integers(1, MOVES, size=generator.geometric(0.3)):
            cell = self.neighbours[cell][move]
        return cell

    def _path(self, cell: int, goal: int, across_first: bool) -> list[int]:
        distance = self.distances(goal)
        order = range(MOVES - 1, 0, -1) if across_first else range(1, MOVES)
        path = []
        while 0 < distance[cell] < UNREACHABLE:
            near = self.neighbours[cell]
            path.append(next(move for move in order if distance[near[move]] < distance[cell]))
            cell = near[path[-1]]
        return path


def _add_snares(stop: Stop, count: int) -> Stop:
    return stop._replace(snares=max(stop.snares + count, 0))
