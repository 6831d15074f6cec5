"""Network inputs from a player's view. Saved policies depend on these: add, never edit."""

import numpy as np

from marl_security.base.compiled import kernel, rule
from marl_security.envs.features import Encoder, Sparse, put
from marl_security.envs.game import ATTACKER
from marl_security.envs.patrol.board import (
    CELL,
    HOME,
    LAST_ACTION,
    LAST_HERE,
    MOVES,
    NEW_MARKS,
    OWN_MARKS,
    PLANE_COUNT,
    RANK,
    SEEN_MARKS,
    SNARE_SITES,
    SNARES,
    SNARES_HERE,
    STATUS,
    TIME,
    VISITED_AT,
    VISITS,
    Board,
    at,
)

TIME_SLOTS = 80
AGE_SLOTS = 8
COUNT_SLOTS = 8
SITUATIONS = 4
WINDOW = 5
LOCAL_ENTRIES = 128  # more than a row can hold apart from its per-cell entries
_AGE_SLOT = np.searchsorted([1, 2, 4, 8, 16, 32], np.arange(34)) + 1
_LOWEST_BIT = np.array([(byte & -byte).bit_length() - 1 for byte in range(256)], np.int8)


def sparse_encoder(board: Board, role: int, view_width: int) -> Encoder:
    """What is near in detail, and one or two entries for each cell already visited."""
    entry_rank = entry_ranks(board)

    def run(views: np.ndarray) -> tuple[Sparse, int]:
        out = Sparse.empty(len(views), most_entries(board))
        return out, encode_views(board, role == ATTACKER, entry_rank, views, out)

    width = run(np.zeros((1, view_width), np.int16))[1]
    return Encoder((width,), lambda views: run(views)[0], (0, 4 * len(board.density)))


def most_entries(board: Board) -> int:
    return LOCAL_ENTRIES + 19 * len(board.density) + len(board.posts)


def entry_ranks(board: Board) -> np.ndarray:
    """For each cell, its place in the list of entries."""
    rank = np.zeros(len(board.density), np.int64)
    rank[board.entries] = np.arange(len(board.entries))
    return rank


@rule
def time_slot(board: Board, time: int) -> tuple[int, int]:
    """The slot that this time falls in, and the number of slots."""
    slots = min(board.horizon, TIME_SLOTS)
    return min(time * slots // board.horizon, slots - 1), slots


@rule
def put_bits(out: Sparse, end: int, first_column: int, marks: int) -> int:
    marks &= 255
    while marks:
        end = put(out, end, first_column + _LOWEST_BIT[marks], 1)
        marks &= marks - 1
    return end


@rule
def put_recency(board: Board, out: Sparse, end: int, base: int, view: np.ndarray) -> int:
    """For each visited cell, a value that fades from 1 as the visit ages."""
    half_life = np.float32(board.rows + board.columns)
    now = view[TIME] + 1
    for cell in range(len(board.density)):
        visited_at = view[at(board, VISITED_AT, cell)]
        put(out, end, base + cell, half_life / (half_life + np.float32(now - visited_at)))
        end += visited_at != 0
    return end


@rule
def _age_slot(view: np.ndarray, visited_at: int) -> int:
    """0 for never, then by doubling ages."""
    age = min(max(view[TIME] + 1 - visited_at, 0), len(_AGE_SLOT) - 1)
    return _AGE_SLOT[age] * (visited_at != 0)


@rule
def _put_surroundings(
    board: Board, out: Sparse, end: int, base: int, view: np.ndarray
) -> tuple[int, int]:
    """The player's cell and its four neighbours."""
    cell = view[CELL]
    end = put_bits(out, end, base, view[NEW_MARKS])
    end = put_bits(out, end, base + 8, view[at(board, OWN_MARKS, cell)])
    base += 16
    for move in range(MOVES):
        near = board.neighbours[cell, move]
        if move == 0 or near != cell:
            visited_at = view[at(board, VISITED_AT, near)] if move else view[LAST_HERE]
            end = put_bits(out, end, base, view[at(board, SEEN_MARKS, near)])
            end = put(out, end, base + 8, min(view[at(board, SNARE_SITES, near)], 2) / 2)
            end = put(out, end, base + 9 + _age_slot(view, visited_at), 1)
        base += 9 + AGE_SLOTS
    return end, base


@rule
def _put_leads(board: Board, out: Sparse, end: int, base: int, view: np.ndarray, cell: int) -> int:
    """Where tracks seen in this cell lead to, or come from, a cell not searched since.

    Each lead is given by its place on the map and by its place from the player.
    """
    marks, reach = view[at(board, SEEN_MARKS, cell)] & 255, WINDOW // 2
    while marks:
        bit, marks = _LOWEST_BIT[marks], marks & (marks - 1)
        near = board.neighbours[cell, 1 + bit % 4]
        if not (view[at(board, SEEN_MARKS, near)] >> (bit ^ 5)) & 1:
            down = near // board.columns - view[CELL] // board.columns
            across = near % board.columns - view[CELL] % board.columns
            closeness = reach / max(abs(down), abs(across), reach)
            row, column = min(max(down, -reach), reach), min(max(across, -reach), reach)
            first = base + bit // 4 * (len(board.density) + WINDOW**2)
            end = put(out, end, first + (row + reach) * WINDOW + column + reach, closeness)
            end = put(out, end, first + WINDOW**2 + near, 0.5)
    return end


@kernel
def encode_views(
    board: Board, is_attacker: bool, entry_rank: np.ndarray, views: np.ndarray, out: Sparse
) -> int:
    """Returns the number of columns."""
    cells = len(board.density)
    end = base = 0
    for row in range(len(views)):
        view = views[row]
        end = put_recency(board, out, end, 0, view)
        any_marks = False
        for cell in range(cells):
            marks, snares = view[at(board, SEEN_MARKS, cell)], view[at(board, SNARE_SITES, cell)]
            if marks | snares:
                any_marks = True
                end = put(out, end, cells + cell, min(snares, 4) / 2)
                end = put(out, end, 2 * cells + cell, marks != 0)
                end = _put_leads(board, out, end, 3 * cells, view, cell)
        end, base = _put_surroundings(board, out, end, 5 * cells + 2 * WINDOW**2, view)

        # Cell and time appear alone and crossed with the situation, which then has its own plan.
        status = view[STATUS]
        hers = 2 if status else int(any_marks)
        situation = entry_rank[view[HOME]] % SITUATIONS if is_attacker else hers
        slot, slots = time_slot(board, view[TIME])
        for value, values in (
            (np.int64(view[CELL]), cells),
            (situation * cells + view[CELL], SITUATIONS * cells),
            (slot, slots),
            (situation * slots + slot, SITUATIONS * slots),
            (situation, SITUATIONS),
            (np.int64(status), 3),
            (np.int64(view[LAST_ACTION]), 2 * MOVES),
            (min(view[SNARES], COUNT_SLOTS - 1), COUNT_SLOTS),
            (min(view[SNARES_HERE], COUNT_SLOTS - 1), COUNT_SLOTS),
        ):
            end = put(out, end, base + value, 1)
            base += values
        end = put(out, end, base, 2 * min(view[TIME] / board.horizon, 1.0))
        end = put(out, end, base + 1, min(view[SNARES] / board.snares, 1.0))
        base += 2
        if is_attacker and len(board.entries) > SITUATIONS:
            end = put(out, end, base + view[HOME], 1)
            base += cells
        if not is_attacker and len(board.posts) > 1:
            # Without her rank, rangers who start together could never split up.
            end = put(out, end, base + view[RANK] * cells + view[CELL], 1)
            base += len(board.posts) * cells
            end = put(out, end, base + view[RANK], 1)
            base += len(board.posts)
            for ranger in range(len(board.posts)):
                end = put(out, end, base + view[at(board, PLANE_COUNT, ranger)], 1)
                base += cells
        out.starts[row + 1] = end
    return base


def planes_encoder(board: Board, role: int) -> Encoder:
    """The published planes: both sides' marks, density, position, visits, time, entry, snares.

    A ranger in a team also gets her rank.
    """
    planes = 22 if role == ATTACKER else 20 + (len(board.posts) > 1)

    def encode(views: np.ndarray) -> np.ndarray:
        out = np.zeros((len(views), planes, len(board.density)), np.float32)
        _fill_planes(board, views, out)
        return out.reshape(len(views), planes, board.rows, board.columns)

    return Encoder((planes, board.rows, board.columns), encode, (0, 1))


@kernel
def _fill_planes(board: Board, views: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(views)):
        view, planes = views[row], out[row]
        for cell in range(len(board.density)):
            for bit in range(8):
                planes[bit, cell] = (view[at(board, SEEN_MARKS, cell)] >> bit) & 1
                planes[8 + bit, cell] = (view[at(board, OWN_MARKS, cell)] >> bit) & 1
            planes[16, cell] = board.density[cell]
            planes[18, cell] = min(view[at(board, VISITS, cell)] / 10, 1.0)
            planes[19, cell] = min(view[TIME] / board.horizon, 1.0)
        planes[17, view[CELL]] = 1
        if len(planes) == 21:
            for cell in range(len(board.density)):
                planes[20, cell] = view[RANK] / (len(board.posts) - 1)
        if len(planes) == 22:
            planes[20, view[HOME]] = 1
            for cell in range(len(board.density)):
                planes[21, cell] = min(view[SNARES] / board.snares, 1.0)
