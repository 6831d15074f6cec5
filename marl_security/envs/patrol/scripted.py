"""The scripted players `sweep` and `walk`, as probabilities over actions."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from marl_security.base.compiled import kernel, rule
from marl_security.envs.game import ATTACKER, DEFENDER, Observation, Script
from marl_security.envs.patrol.board import (
    CELL,
    DOWN,
    HOME,
    IN_PLAY,
    LAST_ACTION,
    LEFT,
    MOVES,
    OFFSETS,
    RIGHT,
    SEEN_MARKS,
    SNARES,
    SNARES_HERE,
    STATUS,
    STAY,
    UP,
    Board,
    at,
)

SWEEP, RANGER_WALK, POACHER_WALK = range(3)
SCRIPTS = {
    (DEFENDER, "sweep"): SWEEP,
    (DEFENDER, "walk"): RANGER_WALK,
    (ATTACKER, "walk"): POACHER_WALK,
}


class Lie(NamedTuple):
    """The lie of the land, as `walk` weighs it."""

    pull: np.ndarray
    mean_density: float


def lie_of(board: Board) -> Lie:
    return Lie(_pull(board), float(board.density.mean()))


def patrol_scripts(board: Board, role: int) -> dict[str, Script]:
    lie = lie_of(board)

    def script(number: int, observation: Observation) -> np.ndarray:
        views, masks = observation["observation"], observation["action_mask"]
        weights = np.zeros(masks.shape, np.float32)
        follow_script(board, lie, number, views, masks, weights)
        return weights

    return {name: partial(script, n) for (owner, name), n in SCRIPTS.items() if owner == role}


@kernel
def follow_script(
    board: Board, lie: Lie, script: int, views: np.ndarray, masks: np.ndarray, weights: np.ndarray
) -> None:
    """`weights` come as zeros."""
    if script == SWEEP:
        _sweep(board, views, masks, weights)
    elif script == RANGER_WALK:
        _ranger_walk(board, lie.pull, views, masks, weights)
    else:
        _poacher_walk(board, lie.pull, lie.mean_density, views, masks, weights)


def _pull(board: Board) -> np.ndarray:
    """(cell, move): the cell's density for a stay, else the mean density on that side."""
    grid = board.density.reshape(board.rows, board.columns)

    def mean_before(means: np.ndarray) -> np.ndarray:
        return (np.cumsum(means) - means) / np.maximum(np.arange(len(means)), 1)

    rows, columns = grid.mean(axis=1), grid.mean(axis=0)
    up, down = mean_before(rows)[:, None], mean_before(rows[::-1])[::-1, None]
    sides = np.broadcast_arrays(
        grid, up, down, mean_before(columns), mean_before(columns[::-1])[::-1]
    )
    return np.stack(sides, axis=-1).reshape(-1, MOVES)


@rule
def normalise(mask: np.ndarray, weights: np.ndarray) -> None:
    """Drops the masked actions; if that leaves none, any allowed one will do."""
    total, allowed = 0.0, 0
    for action in range(len(mask)):
        total += weights[action] * mask[action]
        allowed += mask[action]
    for action in range(len(mask)):
        weights[action] = mask[action] * (weights[action] / total if total > 0 else 1 / allowed)


@rule
def _entered_and_left(board: Board, view: np.ndarray, move: int) -> tuple[int, int]:
    if move == STAY:
        return 0, 0
    marks = view[at(board, SEEN_MARKS, view[CELL])]
    return (marks >> (move - 1)) & 1, (marks >> (move + 3)) & 1


@rule
def _sweep(board: Board, views: np.ndarray, masks: np.ndarray, weights: np.ndarray) -> None:
    for agent in range(len(views)):
        view, out = views[agent], weights[agent]
        row, column = divmod(view[CELL], board.columns)
        to_border = (0, row, board.rows - 1 - row, column, board.columns - 1 - column)
        on_side, on_end = min(to_border[3:]) == 0, min(to_border[1:3]) == 0
        last = view[LAST_ACTION]
        vertical, horizontal = last in (UP, DOWN), last in (LEFT, RIGHT)
        if view[at(board, SEEN_MARKS, view[CELL])] >> 4:
            for move in range(UP, MOVES):
                out[move] = _entered_and_left(board, view, move)[1]
        elif on_side and on_end and vertical:
            out[RIGHT if column == 0 else LEFT] = 1
        elif on_side and on_end and horizontal:
            out[DOWN if row == 0 else UP] = 1
        elif (on_side and vertical) or (on_end and horizontal):
            out[last] = 1
        else:
            nearest = board.rows + board.columns
            for move in range(UP, MOVES):
                if to_border[move] > 0:
                    nearest = min(nearest, to_border[move])
            for move in range(UP, MOVES):
                out[move] = to_border[move] == nearest
        normalise(masks[agent], out)


@rule
def _ranger_walk(
    board: Board, pull: np.ndarray, views: np.ndarray, masks: np.ndarray, weights: np.ndarray
) -> None:
    for agent in range(len(views)):
        view = views[agent]
        for move in range(MOVES):
            entered, left = _entered_and_left(board, view, move)
            score = 1.5 * pull[view[CELL], move] - 2 * entered + 5.5 * left
            weights[agent, move if masks[agent, move] else STAY] += math.exp(score)
        normalise(masks[agent], weights[agent])


@rule
def _poacher_weight(
    board: Board, pull: np.ndarray, view: np.ndarray, move: int, holds_snare: bool
) -> float:
    if holds_snare:
        attraction = pull[view[CELL], move]
    elif move == STAY:
        return 0.0
    else:
        down = view[HOME] // board.columns - view[CELL] // board.columns
        across = view[HOME] % board.columns - view[CELL] % board.columns
        distance = max(math.sqrt(down * down + across * across), 1.0)
        attraction = (OFFSETS[move][0] * down + OFFSETS[move][1] * across) / distance
    entered, left = _entered_and_left(board, view, move)
    return math.exp((3 * attraction + 0.3 * entered - left) / 5)


@rule
def _poacher_walk(
    board: Board,
    pull: np.ndarray,
    mean_density: float,
    views: np.ndarray,
    masks: np.ndarray,
    weights: np.ndarray,
) -> None:
    for agent in range(len(views)):
        view, mask, out = views[agent], masks[agent], weights[agent]
        if view[STATUS] == IN_PLAY:
            set_chance = 0.0
            if view[SNARES] > 0 and view[SNARES_HERE] == 0:
                set_chance = 1 / (1 + math.exp((10 * mean_density - board.density[view[CELL]]) / 5))
            for sets in range(1 + (set_chance > 0)):
                total = 0.0
                for move in range(MOVES):
                    weight = _poacher_weight(board, pull, view, move, view[SNARES] > sets)
                    out[sets * MOVES + (move if mask[move] else STAY)] += weight
                    total += weight
                for move in range(MOVES):
                    out[sets * MOVES + move] *= (set_chance if sets else 1 - set_chance) / total
        normalise(mask, out)
