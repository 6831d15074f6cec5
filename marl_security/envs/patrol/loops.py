"""Thin compiled loops that apply the rules to a batch."""

import numpy as np

from marl_security.base.compiled import kernel, rule
from marl_security.base.seeds import CHANCE_STREAM, draw
from marl_security.envs.game import Outcome, State
from marl_security.envs.patrol.board import (
    CELL,
    COLUMNS,
    FIELDS,
    HOME,
    IN_PLAY,
    LAST_ACTION,
    MOVES,
    PLANE_COUNT,
    RANK,
    STATUS,
    TIME,
    Board,
)
from marl_security.envs.patrol.rules import act, begin, one, settle, spring, trigger_chance


@rule
def step_one(
    board: Board, state: State, keys: np.ndarray, actions: np.ndarray, out: Outcome, index: int
) -> None:
    game = one(state, index)
    reward, out.steady_reward[index] = act(board, game, actions[index])
    for slot in range(board.snares):
        chance = trigger_chance(board, game, slot)
        counter = game.poacher[TIME] * board.snares + slot
        if chance > 0 and draw(keys[index], CHANCE_STREAM, counter) < chance:
            reward += spring(board, game, slot)
    out.reward[index] = reward
    out.done[index] = settle(board, game)


@kernel
def begin_all(board: Board, state: State, entries: np.ndarray) -> None:
    for index in range(len(entries)):
        begin(board, one(state, index), entries[index])


@kernel
def step_all(
    board: Board, state: State, keys: np.ndarray, actions: np.ndarray, out: Outcome
) -> None:
    for index in range(len(keys)):
        step_one(board, state, keys, actions, out, index)


@kernel
def act_all(
    board: Board, state: State, actions: np.ndarray, steady: np.ndarray, chances: np.ndarray
) -> None:
    """The first part of a step, with the chance of each snare's trigger."""
    for index in range(len(actions)):
        game = one(state, index)
        steady[index] = act(board, game, actions[index])[1]
        for slot in range(board.snares):
            chances[index, slot] = trigger_chance(board, game, slot)


@kernel
def settle_all(board: Board, state: State, sprung: np.ndarray, done: np.ndarray) -> None:
    """The rest of a step, told which snares trigger."""
    for index in range(len(done)):
        game = one(state, index)
        for slot in range(board.snares):
            if sprung[index, slot]:
                spring(board, game, slot)
        done[index] = settle(board, game)


@kernel
def fill_destinations(
    board: Board, rangers: np.ndarray, poachers: np.ndarray, hers: np.ndarray, his: np.ndarray
) -> None:
    for index in range(len(his)):
        for ranger in range(hers.shape[1]):
            for move in range(MOVES):
                hers[index, ranger, move] = board.neighbours[rangers[index, ranger, CELL], move]
        cell, in_play = poachers[index, 0, CELL], poachers[index, 0, STATUS] == IN_PLAY
        for action in range(his.shape[1]):
            his[index, action] = board.neighbours[cell, action % MOVES] if in_play else -1


@kernel
def views_are_readable(board: Board, views: np.ndarray) -> bool:
    """Whether every field that compiled code uses as an index is in range."""
    cells = len(board.density)
    readable = True
    for view in views:
        for field in range(FIELDS):
            readable &= view[field] >= 0
        for field in range(FIELDS + PLANE_COUNT * cells, len(view)):
            readable &= 0 <= view[field] < cells
        readable &= view[COLUMNS] == board.columns and max(view[CELL], view[HOME]) < cells
        readable &= view[STATUS] < 3 and view[RANK] < len(board.posts)
        readable &= view[LAST_ACTION] < 2 * MOVES
    return readable
