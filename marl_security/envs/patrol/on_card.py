"""Patrol on a card. Each thread hands its own row to the functions that the CPU runs on a batch."""

from collections.abc import Callable
from typing import Any, TypeGuard

import numpy as np
import torch

from marl_security.base.card import Card
from marl_security.base.compiled import rule
from marl_security.base.errors import InputError
from marl_security.base.seeds import START_STREAM, draw
from marl_security.envs.features import SPARSE, Sparse, _scatter
from marl_security.envs.game import ANY_MODE, ATTACKER, Game, Outcome, State
from marl_security.envs.patrol.board import Board
from marl_security.envs.patrol.encoders import encode_views, entry_ranks
from marl_security.envs.patrol.game import Patrol
from marl_security.envs.patrol.loops import fill_destinations, step_one
from marl_security.envs.patrol.rules import begin, one
from marl_security.envs.patrol.scripted import SCRIPTS, Lie, follow_script
from marl_security.envs.patrol.state_encoder import _encode as encode_states

SCRATCH_BYTES = 256_000_000

# From views, or a state, and some of its rows, to dense network inputs.
Encode = Callable[[Any, torch.Tensor], torch.Tensor]

ONLY_PATROL = "only patrol games with observation=whole run on a GPU"


def runs_on_card(game: Game) -> TypeGuard[Patrol]:
    """No subclass does: it lays out its state in another way."""
    return type(game) is Patrol


class CardPatrol:
    """Its states hold tensors."""

    def __init__(self, card: Card, game: Patrol) -> None:
        if game.settings.observation != "whole":
            raise InputError("device: a game of windows runs on the CPU only. Use the device cpu.")
        self.card, self.game = card, game
        fixed = game.board, entry_ranks(game.board), game.lie.pull
        self.board, self._entry_rank, self._pull = card.bind(card.put(fixed))
        self._example = game.start(np.zeros(1, np.uint64))

    def start(self, keys: torch.Tensor, mode: int | np.ndarray = ANY_MODE) -> Any:
        card, games = self.card, len(keys)
        parts = card.put(self._example)
        state = State(*(part.new_empty(games, *part.shape[1:]) for part in parts))
        modes = card.put(np.full(games, mode, np.int64))
        card.launch(_start, games, self.board, state, keys, modes)
        return state

    def step_or_restart(
        self, state: Any, keys: torch.Tensor, actions: torch.Tensor, spare_keys: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """The defender's rewards, and which games ended. Those go on with their spare key."""
        card, games = self.card, len(keys)
        reward, steady = card.empty(2, games, dtype=torch.float64)
        done = card.empty(games, dtype=torch.bool)
        arguments = self.board, state, keys, actions, reward, steady, done, spare_keys
        card.launch(_step_or_restart, games, *arguments)
        return reward, done

    def follow_script(
        self, role: int, name: str, seen: tuple[Any, Any], rows: torch.Tensor, out: torch.Tensor
    ) -> None:
        """Fills these rows of `out`, which come as zeros, from the views and masks."""
        fixed = self.board, self._pull, self.game.lie.mean_density, SCRIPTS[role, name]
        self.card.launch(_follow_script, len(rows), *fixed, *seen, rows, out)

    def destinations(self, state: Any) -> tuple[torch.Tensor, torch.Tensor]:
        card, games = self.card, len(state.hidden)
        hers = card.empty(*state.defender_mask.shape, dtype=torch.int32)
        his = card.empty(games, self.game.action_counts[ATTACKER], dtype=torch.int32)
        card.launch(_destinations, games, self.board, state.defender, state.attacker, hers, his)
        return hers, his

    def view_encoder(self, role: int) -> Encode:
        encoder = self.game.encoder(SPARSE, role)
        room = len(encoder.encode(self._example[role][0, :1]).columns)
        return self._encoder(_encode_view, encoder.shape[0], room, role == ATTACKER)

    def state_encoder(self) -> Encode:
        encoder = self.game.state_encoder()
        room = len(encoder.encode(self._example).columns)
        return self._encoder(_encode_state, encoder.shape[0], room)

    def _encoder(self, row_rule: Callable[..., None], width: int, room: int, *more: Any) -> Encode:
        """A row is listed in `room` entries of scratch, then spread out: cards like dense rows."""
        card, most = self.card, max(SCRATCH_BYTES // (8 * room), 1)

        def encode(source: Any, rows: torch.Tensor) -> torch.Tensor:
            dense, size = card.zeros(len(rows), width), min(len(rows), most)
            starts = card.zeros(size, 2, dtype=torch.int32)
            scratch = starts, card.empty(size, room, dtype=torch.int32), card.empty(size, room)
            for part, out in zip(rows.split(most), dense.split(most), strict=True):
                fixed = self.board, self._entry_rank, *more
                card.launch(row_rule, len(part), *fixed, source, part, *scratch, out)
            return dense

        return encode


@rule
def _begin_afresh(board: Board, state: State, index: int, key: np.uint64, mode: int) -> None:
    game = one(state, index)
    for ranger in range(len(game.rangers)):
        for place in range(game.rangers.shape[1]):
            game.rangers[ranger, place] = 0
    for place in range(len(game.poacher)):
        game.poacher[place] = 0
    drawn = int(draw(key, START_STREAM, 0) * len(board.entries))
    begin(board, game, drawn if mode == ANY_MODE else mode)


@rule
def _start(index: int, board: Board, state: State, keys: np.ndarray, modes: np.ndarray) -> None:
    _begin_afresh(board, state, index, keys[index], modes[index])


@rule
def _step_or_restart(
    index: int,
    board: Board,
    state: State,
    keys: np.ndarray,
    actions: np.ndarray,
    reward: np.ndarray,
    steady: np.ndarray,
    done: np.ndarray,
    spare_keys: np.ndarray,
) -> None:
    step_one(board, state, keys, actions, Outcome(reward, steady, done), index)
    if done[index]:
        keys[index] = spare_keys[index]
        _begin_afresh(board, state, index, keys[index], ANY_MODE)


@rule
def _follow_script(
    index: int,
    board: Board,
    pull: np.ndarray,
    mean_density: float,
    script: int,
    views: np.ndarray,
    masks: np.ndarray,
    rows: np.ndarray,
    out: np.ndarray,
) -> None:
    row = rows[index]
    view, mask, chances = views[row : row + 1], masks[row : row + 1], out[row : row + 1]
    follow_script(board, Lie(pull, mean_density), script, view, mask, chances)


@rule
def _destinations(
    index: int,
    board: Board,
    rangers: np.ndarray,
    poachers: np.ndarray,
    hers: np.ndarray,
    his: np.ndarray,
) -> None:
    own = slice(index, index + 1)
    fill_destinations(board, rangers[own], poachers[own], hers[own], his[own])


@rule
def _encode_view(
    index: int,
    board: Board,
    entry_rank: np.ndarray,
    is_attacker: bool,
    views: np.ndarray,
    rows: np.ndarray,
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    out: np.ndarray,
) -> None:
    row, listed = rows[index], Sparse(starts[index], columns[index], values[index])
    encode_views(board, is_attacker, entry_rank, views[row : row + 1], listed)
    _scatter(listed, out[index : index + 1])


@rule
def _encode_state(
    index: int,
    board: Board,
    entry_rank: np.ndarray,
    state: State,
    rows: np.ndarray,
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    out: np.ndarray,
) -> None:
    row, listed = rows[index], Sparse(starts[index], columns[index], values[index])
    own = State(
        state.defender[row : row + 1],
        state.attacker[row : row + 1],
        state.defender_mask[row : row + 1],
        state.attacker_mask[row : row + 1],
        state.hidden[row : row + 1],
    )
    encode_states(board, entry_rank, own, listed)
    _scatter(listed, out[index : index + 1])
