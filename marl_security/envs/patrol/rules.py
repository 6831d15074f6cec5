"""The rules of patrol, on one game's slice of the state. They allocate and draw nothing.

A step is `act`, then `spring` for each snare that triggers, then `settle`.
"""

from typing import NamedTuple

import numpy as np

from marl_security.base.compiled import rule
from marl_security.envs.game import State
from marl_security.envs.patrol.board import (
    CELL,
    CHOOSING,
    COLUMNS,
    FIRST_ENTRY_ACTION,
    HOME,
    IN_PLAY,
    LAST_ACTION,
    LAST_HERE,
    MOVES,
    NEW_MARKS,
    OVER,
    OWN_MARKS,
    PLANE_COUNT,
    RANK,
    SEEN_MARKS,
    SNARE_SITES,
    SNARES,
    SNARES_HERE,
    STATUS,
    STAY,
    TIME,
    VISITED_AT,
    VISITS,
    Board,
    at,
)

NO_SNARE = -1


class One(NamedTuple):
    """One game of a batch."""

    rangers: np.ndarray  # (ranger, view)
    poacher: np.ndarray  # his view
    ranger_masks: np.ndarray
    poacher_mask: np.ndarray
    snares: np.ndarray  # the cell of each live snare, else NO_SNARE


@rule
def one(state: State, game: int) -> One:
    return One(
        state.defender[game],
        state.attacker[game, 0],
        state.defender_mask[game],
        state.attacker_mask[game, 0],
        state.hidden[game],
    )


@rule
def begin(board: Board, game: One, entry: int) -> None:
    """Sets up a game whose arrays hold zeros."""
    for slot in range(board.snares):
        game.snares[slot] = NO_SNARE
    for ranger in range(len(board.posts)):
        game.rangers[ranger, CELL] = game.rangers[ranger, HOME] = board.posts[ranger]
        game.rangers[ranger, COLUMNS], game.rangers[ranger, RANK] = board.columns, ranger
    game.poacher[SNARES] = board.snares
    game.poacher[COLUMNS] = board.columns
    _rangers_look(board, game)
    if board.chooses_entry:
        _set_status(game, CHOOSING)
    else:
        _enter(board, game, entry)
    _write_masks(board, game)


@rule
def act(board: Board, game: One, actions: np.ndarray) -> tuple[float, float]:
    """Snare, moves, arrest and removal. Returns the reward and the steady reward.

    The steady reward charges a snare's expected loss when it is set and refunds what is left of
    it on removal, so triggers add no noise to it.
    """
    poacher, team = game.poacher, len(board.posts)
    if poacher[STATUS] == CHOOSING:
        _set_status(game, IN_PLAY)
        _enter(board, game, max(actions[team] - FIRST_ENTRY_ACTION, 0))
        return 0.0, 0.0
    expected_loss = 0.0
    if poacher[STATUS] == IN_PLAY:
        expected_loss += _poacher_acts(board, game, actions[team])
    for ranger in range(team):
        move = actions[ranger] if game.ranger_masks[ranger, actions[ranger]] else STAY
        cell = game.rangers[ranger, CELL]
        for sharer in range(team):
            _mark(board, game.rangers[sharer], cell, move)
        game.rangers[ranger, CELL] = board.neighbours[cell, move]
        game.rangers[ranger, LAST_ACTION] = move
    reward = _arrest_or_go_home(board, game)
    for ranger in range(team):
        removed = _remove_snares(board, game, ranger)
        if removed:
            reward += removed * board.removal_reward
            expected_loss -= removed * snare_exposure(board, game, game.rangers[ranger, CELL])
    poacher[TIME] += 1
    for ranger in range(team):
        game.rangers[ranger, TIME] += 1
    _rangers_look(board, game)
    if poacher[STATUS] == IN_PLAY:
        _poacher_looks(board, game)
    return reward, reward + expected_loss * board.loss_reward


@rule
def trigger_chance(board: Board, game: One, slot: int) -> float:
    cell = game.snares[slot]
    return 0.0 if cell == NO_SNARE else board.density[cell] * board.trigger_scale


@rule
def spring(board: Board, game: One, slot: int) -> float:
    game.snares[slot] = NO_SNARE
    return board.loss_reward


@rule
def settle(board: Board, game: One) -> bool:
    """Ends the step, and says whether it ends the game."""
    poacher = game.poacher
    live = here = 0
    for slot in range(board.snares):
        live += game.snares[slot] != NO_SNARE
        here += game.snares[slot] == poacher[CELL]
    poacher[SNARES_HERE] = here if poacher[STATUS] == IN_PLAY else 0
    _write_masks(board, game)
    return poacher[TIME] >= board.horizon or (poacher[STATUS] == OVER and live == 0)


@rule
def snare_exposure(board: Board, game: One, cell: int) -> float:
    """The chance that a snare in this cell triggers by the horizon, if it is left alone."""
    survival = 1.0 - board.density[cell] * board.trigger_scale
    return 1.0 - survival ** (board.horizon - game.poacher[TIME])


@rule
def _set_status(game: One, status: int) -> None:
    game.poacher[STATUS] = status
    for ranger in range(len(game.rangers)):
        game.rangers[ranger, STATUS] = status


@rule
def _enter(board: Board, game: One, entry: int) -> None:
    game.poacher[CELL] = game.poacher[HOME] = board.entries[entry]
    _poacher_looks(board, game)


@rule
def _poacher_acts(board: Board, game: One, action: int) -> float:
    """Returns the exposure of the snare that he set, if any."""
    poacher, cell = game.poacher, game.poacher[CELL]
    if action >= FIRST_ENTRY_ACTION:
        action = STAY
    move = action % MOVES if game.poacher_mask[action % MOVES] else STAY
    poacher[LAST_ACTION] = move
    exposure = 0.0
    if action >= MOVES and poacher[SNARES] > 0:
        poacher[SNARES] -= 1
        game.snares[poacher[SNARES]] = cell
        poacher[at(board, SNARE_SITES, cell)] += 1
        poacher[LAST_ACTION] += MOVES
        exposure = snare_exposure(board, game, cell)
    _mark(board, poacher, cell, move)
    poacher[CELL] = board.neighbours[cell, move]
    return exposure


@rule
def _mark(board: Board, view: np.ndarray, cell: int, move: int) -> None:
    """Bits 0 to 3: entered by the top, bottom, left, right. Bits 4 to 7: left by them."""
    if move != STAY:
        side = move - 1
        view[at(board, OWN_MARKS, cell)] |= 16 << side
        view[at(board, OWN_MARKS, board.neighbours[cell, move])] |= 1 << (side ^ 1)


@rule
def _arrest_or_go_home(board: Board, game: One) -> float:
    poacher = game.poacher
    if poacher[STATUS] != IN_PLAY:
        return 0.0
    for ranger in range(len(board.posts)):
        if game.rangers[ranger, CELL] == poacher[CELL]:
            _set_status(game, OVER)
            return board.arrest_reward
    if poacher[SNARES] == 0 and poacher[CELL] == poacher[HOME]:
        poacher[STATUS] = OVER
    return 0.0


@rule
def _remove_snares(board: Board, game: One, ranger: int) -> int:
    cell = game.rangers[ranger, CELL]
    removed = 0
    for slot in range(board.snares):
        if game.snares[slot] == cell:
            game.snares[slot] = NO_SNARE
            removed += 1
    game.rangers[ranger, SNARES_HERE] = removed
    for sharer in range(len(board.posts)):
        game.rangers[sharer, SNARES] += removed
        game.rangers[sharer, at(board, SNARE_SITES, cell)] += removed
    return removed


@rule
def _rangers_look(board: Board, game: One) -> None:
    team = len(board.posts)
    for ranger in range(team):
        _notice_changes(board, game.rangers[ranger], game.poacher)
    for ranger in range(team):
        cell = game.rangers[ranger, CELL]
        for sharer in range(team):
            _remember(board, game.rangers[sharer], game.poacher, cell)
            game.rangers[sharer, at(board, PLANE_COUNT, ranger)] = cell


@rule
def _poacher_looks(board: Board, game: One) -> None:
    _notice_changes(board, game.poacher, game.rangers[0])
    _remember(board, game.poacher, game.rangers[0], game.poacher[CELL])


@rule
def _notice_changes(board: Board, view: np.ndarray, opponent: np.ndarray) -> None:
    cell = view[CELL]
    view[NEW_MARKS] = opponent[at(board, OWN_MARKS, cell)] & ~view[at(board, SEEN_MARKS, cell)]
    view[LAST_HERE] = view[at(board, VISITED_AT, cell)]


@rule
def _remember(board: Board, view: np.ndarray, opponent: np.ndarray, cell: int) -> None:
    view[at(board, SEEN_MARKS, cell)] = opponent[at(board, OWN_MARKS, cell)]
    view[at(board, VISITS, cell)] += view[at(board, VISITED_AT, cell)] <= view[TIME]
    view[at(board, VISITED_AT, cell)] = view[TIME] + 1


@rule
def _write_masks(board: Board, game: One) -> None:
    poacher = game.poacher
    steps_after_this = max(board.horizon - poacher[TIME] - 1, 0)
    choosing = poacher[STATUS] == CHOOSING
    for ranger in range(len(board.posts)):
        cell = game.rangers[ranger, CELL]
        for move in range(MOVES):
            target = board.neighbours[cell, move]
            possible = (move == STAY) | ((target != cell) & (not choosing))
            can_return = board.post_distance[ranger, target] <= steps_after_this
            game.ranger_masks[ranger, move] = possible & can_return
        # One who ignored her mask may be too far out to return: she can only stay.
        if board.post_distance[ranger, cell] > steps_after_this + 1 or (
            poacher[TIME] >= board.horizon
        ):
            game.ranger_masks[ranger, STAY] = 1
    in_play = poacher[STATUS] == IN_PLAY
    for move in range(MOVES):
        possible = (move == STAY) | (board.neighbours[poacher[CELL], move] != poacher[CELL])
        game.poacher_mask[move] = possible & in_play
        game.poacher_mask[MOVES + move] = possible & in_play & (poacher[SNARES] > 0)
    game.poacher_mask[STAY] = not choosing
    for action in range(FIRST_ENTRY_ACTION, len(game.poacher_mask)):
        game.poacher_mask[action] = choosing
