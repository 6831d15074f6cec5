"""A patrol game's fixed facts as arrays, and the layout of a player's view."""

from collections import deque
from typing import NamedTuple

import numpy as np

from marl_security.base.compiled import rule
from marl_security.envs.patrol.settings import Cell, PatrolSettings

STAY, UP, DOWN, LEFT, RIGHT = range(5)
MOVES = 5
OFFSETS = ((0, 0), (-1, 0), (1, 0), (0, -1), (0, 1))
FIRST_ENTRY_ACTION = 2 * MOVES  # where the attacker chooses, actions from here name his entry
UNREACHABLE = 30_000

# A view is these fields, then the planes, then (for rangers) the cell of each in the team.
CELL = 0  # row * columns + column
TIME = 1
STATUS = 2
LAST_ACTION = 3  # as it took effect
SNARES = 4  # attacker: in hand; defender: removed so far
SNARES_HERE = 5  # attacker: live in his cell; defender: just removed from hers
HOME = 6  # the cell of the entry or post
NEW_MARKS = 7  # the opponent's marks here that were not here at the last visit
LAST_HERE = 8  # VISITED_AT of this cell before this step
COLUMNS = 9
RANK = 10  # a ranger's place in the team
FIELDS = 11

SEEN_MARKS = 0  # the opponent's, as last seen
OWN_MARKS = 1
VISITED_AT = 2  # 1 + the time of the latest visit; 0 if never
VISITS = 3
SNARE_SITES = 4  # attacker: set there; defender: removed there
PLANE_COUNT = 5

IN_PLAY, OVER, CHOOSING = range(3)  # OVER: he is gone; for her, she has arrested him


class Board(NamedTuple):
    density: np.ndarray  # (cell,)
    neighbours: np.ndarray  # (cell, move): where it leads; the same cell if it is blocked
    posts: np.ndarray  # (ranger,)
    entries: np.ndarray
    post_distance: np.ndarray  # (ranger, cell); zeros unless rangers must return
    rows: int
    columns: int
    horizon: int
    snares: int
    chooses_entry: bool
    trigger_scale: float
    removal_reward: float
    loss_reward: float
    arrest_reward: float


@rule
def at(board: Board, plane: int, cell: int) -> np.uint64:
    """Where a view holds one cell of one plane."""
    return np.uint64(FIELDS + plane * len(board.density) + cell)


def make_board(settings: PatrolSettings) -> Board:
    rows, columns = settings.shape
    closed = set(settings.closed)

    def index(cell: Cell) -> int:
        return cell[0] * columns + cell[1]

    def neighbour(cell: Cell, offset: Cell) -> int:
        row, column = cell[0] + offset[0], cell[1] + offset[1]
        is_open = 0 <= row < rows and 0 <= column < columns and (row, column) not in closed
        return index((row, column) if is_open else cell)

    cells = [(row, column) for row in range(rows) for column in range(columns)]
    neighbours = np.array([[neighbour(cell, offset) for offset in OFFSETS] for cell in cells])
    density = np.array(settings.density, np.float64).reshape(-1)
    density[[index(cell) for cell in closed]] = 0
    posts = np.array([index(cell) for cell in settings.posts])
    post_distance = np.zeros((len(posts), len(cells)), np.int64)
    if settings.return_to_post:
        post_distance[:] = [distances_from(neighbours, post) for post in posts]
    return Board(
        density=density,
        neighbours=neighbours,
        posts=posts,
        entries=np.array([index(cell) for cell in settings.entry_cells]),
        post_distance=post_distance,
        rows=rows,
        columns=columns,
        horizon=settings.steps,
        snares=settings.snare_count,
        chooses_entry=settings.attacker_chooses_entry,
        trigger_scale=settings.trigger_scale,
        removal_reward=settings.rewards.snare_removed,
        loss_reward=settings.rewards.animal_lost,
        arrest_reward=settings.rewards.arrest,
    )


def distances_from(neighbours: np.ndarray, origin: int) -> np.ndarray:
    """Steps to each cell, around closed ground."""
    distance = np.full(len(neighbours), UNREACHABLE)
    distance[origin] = 0
    frontier = deque([origin])
    while frontier:
        cell = frontier.popleft()
        for other in neighbours[cell]:
            if distance[other] == UNREACHABLE:
                distance[other] = distance[cell] + 1
                frontier.append(other)
    return distance
