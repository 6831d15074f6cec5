"""The turns and mirror images of a patrol map, as changes to a network's inputs and outputs."""

from collections.abc import Iterator

import numpy as np

from marl_security.envs.game import ATTACKER, Symmetry
from marl_security.envs.patrol.board import OFFSETS, Board
from marl_security.envs.patrol.encoders import (
    AGE_SLOTS,
    COUNT_SLOTS,
    SITUATIONS,
    WINDOW,
    entry_ranks,
    time_slot,
)

_PLACE_BLOCK = 6


def symmetries(board: Board, role: int) -> list[Symmetry]:
    """Those that keep the open ground, the posts and the set of entries. The identity is first."""
    if role == ATTACKER and len(board.entries) > SITUATIONS:
        return []  # his entries then share inputs, which no order can part
    found = []
    for way in range(8 if board.rows == board.columns else 4):
        cells, window = _images(way, board.rows, board.columns), _images(way, WINDOW, WINDOW)
        around = [(1 + down) * 3 + 1 + across for down, across in OFFSETS]
        moves = np.array([around.index(image) for image in _images(way, 3, 3)[around]])
        if (
            np.array_equal(board.neighbours[cells][:, moves], cells[board.neighbours])
            and np.array_equal(cells[board.posts], board.posts)
            and {*cells[board.entries]} == {*board.entries}
        ):
            entries = entry_ranks(board)[cells[board.entries]]
            actions = [moves]
            if role == ATTACKER:
                actions += [moves, entries] if board.chooses_entry else [moves]
            blocks = [*_blocks(board, role == ATTACKER, cells, window, moves, entries)]
            inputs = _joined(blocks)
            places = sum(map(len, blocks[:_PLACE_BLOCK])) + np.arange(len(cells))
            modes = np.zeros(1, np.int64) if board.chooses_entry else entries
            found.append(Symmetry(inputs, _joined(actions), modes, places))
    return found


def _images(way: int, rows: int, columns: int) -> np.ndarray:
    """The cell that each becomes. The bits of `way` flip rows, flip columns and transpose."""
    grid = np.arange(rows * columns).reshape(rows, columns)
    grid = grid[:: -1 if way & 1 else 1, :: -1 if way & 2 else 1]
    return (grid.T if way & 4 else grid).ravel()


def _blocks(
    board: Board,
    is_attacker: bool,
    cells: np.ndarray,
    window: np.ndarray,
    moves: np.ndarray,
    entries: np.ndarray,
) -> Iterator[np.ndarray]:
    """The inputs of `encode_views`, in its order. At `_PLACE_BLOCK` is the player's cell."""
    marks, slots = _crossed(np.arange(2), moves[1:] - 1), np.arange(time_slot(board, 0)[1])
    situations = np.arange(SITUATIONS)
    if is_attacker:
        situations[: len(entries)] = entries
    yield _crossed(np.arange(3), cells)
    yield from [_joined([window, cells])] * 2
    yield from (marks, marks, _crossed(moves, _joined([marks, np.arange(1 + AGE_SLOTS)])))
    yield from (cells, _crossed(situations, cells), slots, _crossed(situations, slots), situations)
    yield from (np.arange(3), _crossed(np.arange(2), moves), np.arange(2 * COUNT_SLOTS + 2))
    if not is_attacker and len(board.posts) > 1:
        ranks = np.arange(len(board.posts))
        yield from (_crossed(ranks, cells), ranks, _crossed(ranks, cells))


def _crossed(outer: np.ndarray, inner: np.ndarray) -> np.ndarray:
    return (outer[:, None] * len(inner) + inner).ravel()


def _joined(orders: list[np.ndarray]) -> np.ndarray:
    firsts = np.cumsum([0, *map(len, orders)])
    return np.concatenate([first + order for first, order in zip(firsts, orders, strict=False)])
