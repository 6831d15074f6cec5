"""The encoding local-1, whose width and cost do not depend on the map. Add, never edit.

It reads a player's window, and says which moves lead towards what matters.
"""

from typing import NamedTuple

import numpy as np

from marl_security.base.compiled import kernel, rule
from marl_security.envs.features import Encoder, Sparse, put
from marl_security.envs.patrol.board import (
    CELL,
    FIELDS,
    HOME,
    LAST_ACTION,
    LAST_HERE,
    MOVES,
    NEW_MARKS,
    RANK,
    SNARES,
    SNARES_HERE,
    STATUS,
    TIME,
    Board,
)
from marl_security.envs.patrol.encoders import COUNT_SLOTS, entry_ranks, put_bits
from marl_security.envs.patrol.windows import (
    MIDDLE,
    MOST_WATCHED,
    NEXT_SLOTS,
    OWN,
    SEEN,
    SIDE,
    SITES,
    VISITED,
    Layout,
    Steps,
    as_windows,
    blurred,
    make_layout,
    place,
)

LOCAL = "local-1"
TILE, REGIONS = 24, 12  # a cell is told by its place in a tile, and by its region of the map
KINDS = 8  # of rangers by rank, and of poachers by entry
TIME_SLOTS, SCALE_SLOTS = 20, 10
BLURS = (2, 5)
_SCALE = np.searchsorted([0, 1, 2, 3, 5, 8, 12, 18, 27], np.arange(29))


class Atlas(NamedTuple):
    """What every player knows of the map."""

    tile: np.ndarray  # (cell,)
    region: np.ndarray
    entry_rank: np.ndarray
    from_entry: np.ndarray  # (entry, cell): steps
    from_post: np.ndarray  # (ranger, cell)
    uphill: np.ndarray  # (cell, blur, move less the stay): towards denser ground, from 0 to 1


def make_atlas(board: Board) -> Atlas:
    row, column = np.divmod(np.arange(len(board.density)), board.columns)
    heights = np.stack([blurred(board, blur) for blur in BLURS], axis=1)
    rises = np.maximum(heights[board.neighbours[:, 1:]] - heights[:, None], 0).transpose(0, 2, 1)
    steps = Steps(board)
    return Atlas(
        row % TILE * TILE + column % TILE,
        row * REGIONS // board.rows * REGIONS + column * REGIONS // board.columns,
        entry_ranks(board),
        steps.from_each(board.entries),
        steps.from_each(board.posts),
        np.array(rises / (rises.max(axis=2, keepdims=True) + 1e-6), np.float32, order="C"),
    )


def most_local_entries(board: Board) -> int:
    return 400 + len(board.posts)


def local_encoder(board: Board, atlas: Atlas, role: int) -> Encoder:
    layout = make_layout(board, role)

    def run(views: np.ndarray) -> tuple[Sparse, int]:
        out = Sparse.empty(len(views), most_local_entries(board))
        return out, encode_windows(board, atlas, layout, as_windows(board, layout, views), out)

    width = run(np.zeros((1, layout.width), np.int16))[1]
    return Encoder((width,), lambda views: run(views)[0], (0, 8 + len(board.posts)))


@rule
def scale_slot(steps: int) -> int:
    """Finer for small numbers."""
    return _SCALE[min(max(steps, 0), len(_SCALE) - 1)]


@rule
def time_slot(board: Board, time: int) -> int:
    return min(time * TIME_SLOTS // board.horizon, TIME_SLOTS - 1)


WAY = MOVES - 1 + SCALE_SLOTS


@rule
def put_way(board: Board, out: Sparse, end: int, base: int, steps: np.ndarray, cell: int) -> int:
    """Which moves lead to where `steps` counts from, and how far it is. It takes WAY columns."""
    for move in range(1, MOVES):
        end = put(out, end, base + move - 1, steps[board.neighbours[cell, move]] < steps[cell])
    return put(out, end, base + MOVES - 1 + scale_slot(steps[cell]), 1)


@rule
def _put_ground(
    board: Board, atlas: Atlas, out: Sparse, end: int, base: int, cell: int
) -> tuple[int, int]:
    density = board.density[cell]
    end = put(out, end, base, 2 * density)
    end = put(out, end, base + 1 + scale_slot(int(32 * density)), 1)
    base += 1 + SCALE_SLOTS
    for way in range(MOVES - 1):
        end = put(out, end, base, board.neighbours[cell, way + 1] == cell)
        for blur in range(len(BLURS)):
            end = put(out, end, base + 1 + blur, atlas.uphill[cell, blur, way])
        base += 1 + len(BLURS)
    return end, base


@rule
def _put_window(
    layout: Layout, out: Sparse, end: int, base: int, window: np.ndarray
) -> tuple[int, int]:
    """Marks here; for each cell near, how lately it was searched and where tracks lead on."""
    seen, now = window[place(layout, MIDDLE, SEEN)], window[TIME] + 1
    end = put_bits(out, end, base, seen)
    end = put_bits(out, end, base + 8, window[NEW_MARKS])
    end = put_bits(out, end, base + 16, window[place(layout, MIDDLE, OWN)] >> 4)
    base += 20
    for slot in range(SIDE**2):
        visited = window[place(layout, slot, VISITED)] if slot != MIDDLE else window[LAST_HERE]
        if visited:
            end = put(out, end, base + slot, 0.3 + 4 / (6 + max(now - visited, 0)))
        marks = window[place(layout, slot, SEEN)]
        if marks:
            end = put(out, end, base + SIDE**2 + slot, 1)
            end = put(out, end, base + 2 * SIDE**2 + slot, window[place(layout, slot, SITES)] > 0)
            for bit in range(8):
                side = bit % 4
                row, column = slot // SIDE, slot % SIDE
                is_edge = (row == 0, row == SIDE - 1, column == 0, column == SIDE - 1)[side]
                near = slot if is_edge else slot + NEXT_SLOTS[1 + side] - MIDDLE
                other_half = (window[place(layout, near, SEEN)] >> (bit ^ 5)) & 1
                is_lead = (marks >> bit) & 1 > other_half * (not is_edge)
                end = put(out, end, base + (3 + bit // 4) * SIDE**2 + near, is_lead)
    return end, base + 5 * SIDE**2


@rule
def _put_team(
    board: Board, atlas: Atlas, layout: Layout, out: Sparse, end: int, base: int, window: np.ndarray
) -> tuple[int, int, bool]:
    """Her mates, and the entries that the team has checked. Says whether any shows a track."""
    cell, has_clue = window[CELL], False
    for mate in range(layout.mates):
        other = window[FIELDS + mate]
        if mate != window[RANK]:
            down = min(max(other // board.columns - cell // board.columns, -3), 3)
            across = min(max(other % board.columns - cell % board.columns, -3), 3)
            on_trail = window[place(layout, SIDE**2 + mate, SEEN)] != 0
            end = put(out, end, base + 49 * on_trail + 7 * down + across + 24, 1)
            has_clue |= on_trail
    base += 2 * 49
    unchecked = used = second = -1
    for number in range(layout.watched.shape[1]):
        slot, entry = SIDE**2 + layout.mates + number, layout.watched[window[RANK], number]
        if window[place(layout, slot, SEEN)]:
            used, has_clue = entry, True
        elif window[place(layout, slot, VISITED)]:
            end = put(out, end, base + window[RANK] % KINDS * MOST_WATCHED + number, 1)
        elif unchecked < 0 or atlas.from_entry[entry, cell] < atlas.from_entry[unchecked, cell]:
            unchecked, second = entry, unchecked
        elif second < 0 or atlas.from_entry[entry, cell] < atlas.from_entry[second, cell]:
            second = entry
    base += KINDS * MOST_WATCHED
    if used >= 0:
        end = put(out, end, base + used % KINDS, 1)
        end = put_way(board, out, end, base + KINDS, atlas.from_entry[used], cell)
    elif unchecked >= 0:
        end = put_way(board, out, end, base + KINDS + WAY, atlas.from_entry[unchecked], cell)
        if second >= 0:
            end = put_way(board, out, end, base + KINDS + 2 * WAY, atlas.from_entry[second], cell)
    return end, base + KINDS + 3 * WAY, has_clue


@kernel
def encode_windows(
    board: Board, atlas: Atlas, layout: Layout, windows: np.ndarray, out: Sparse
) -> int:
    """Returns the number of columns."""
    end = base = 0
    for row in range(len(windows)):
        window = windows[row]
        cell, time, slot = window[CELL], window[TIME], time_slot(board, window[TIME])
        end, base = _put_ground(board, atlas, out, end, 0, cell)
        end, base = _put_window(layout, out, end, base, window)
        on_trail = window[place(layout, MIDDLE, SEEN)] != 0
        if layout.mates:
            end, base, has_clue = _put_team(board, atlas, layout, out, end, base, window)
            kind, home = np.int64(window[RANK]), atlas.from_post[window[RANK]]
            situation = 2 if on_trail else int(has_clue)
        else:
            kind = atlas.entry_rank[window[HOME]]
            home = atlas.from_entry[kind]
            situation = 2 * on_trail + (window[SNARES] == 0)
        end = put_way(board, out, end, base, home, cell)
        base += WAY
        kind %= KINDS
        for value, values in (
            (atlas.tile[cell], TILE**2),
            (kind * REGIONS**2 + atlas.region[cell], KINDS * REGIONS**2),
            (kind * TIME_SLOTS + slot, KINDS * TIME_SLOTS),
            (kind * 4 + situation, KINDS * 4),
            (situation * 3 + window[STATUS], 4 * 3),
            (scale_slot(board.horizon - time - home[cell]), SCALE_SLOTS),
            (np.int64(window[LAST_ACTION]), 2 * MOVES),
            (min(window[SNARES], COUNT_SLOTS - 1), COUNT_SLOTS),
            (min(window[SNARES_HERE], COUNT_SLOTS - 1), COUNT_SLOTS),
        ):
            end = put(out, end, base + value, 1)
            base += values
        end = put(out, end, base, 2 * min(time / board.horizon, 1.0))
        base += 1
        out.starts[row + 1] = end
    return base
