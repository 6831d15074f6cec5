"""Plays and records a batch of patrol episodes on a card. A key gives the CPU's draws."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch

from marl_security.agents.card_players import card_players
from marl_security.agents.choice import _sample
from marl_security.agents.policy import Policy
from marl_security.base.card import on_host
from marl_security.base.compiled import rule
from marl_security.base.seeds import ACTION_STREAM, draw
from marl_security.envs.game import ANY_MODE, ATTACKER, DEFENDER, Game, Outcome, State
from marl_security.envs.patrol.board import FIELDS, Board
from marl_security.envs.patrol.loops import step_one
from marl_security.envs.patrol.on_card import CardPatrol
from marl_security.rollouts.tape import END

BYTES_PER_BATCH = 1_500_000_000
STEPS_PER_LOOK = 16  # asking whether all games are over makes the CPU wait for the card


@dataclass
class CardTape:
    """The rows of a `Tape`, in tensors, and the way to go through them an episode at a time."""

    state: Any
    actions: tuple[torch.Tensor, ...]
    chances: tuple[torch.Tensor, ...]
    rewards: torch.Tensor
    episode: torch.Tensor  # of each row
    order: torch.Tensor  # the rows, by episode and then by time
    starts: torch.Tensor  # each episode's first place in that order, and the end of the last
    following: torch.Tensor  # in that order: the next step's number within its episode, or END
    returns: np.ndarray  # for each episode
    modes: np.ndarray  # for each episode


class _Record(NamedTuple):
    """Each has the axes (step, game), then its own."""

    playing: Any
    rangers_chances: Any
    poachers_chances: Any
    actions: Any
    rewards: Any


def episodes_that_fit_a_card(game: Game, wanted: int) -> int:
    size = game.start(np.zeros(1, np.uint64)).bytes_per_game * game.max_steps
    return min(wanted, max(BYTES_PER_BATCH // size, 2))


def play_on_card(
    patrol: CardPatrol,
    policies: Sequence[Policy],
    keys: np.ndarray,
    mode: int | np.ndarray = ANY_MODE,
) -> CardTape:
    """Finished games keep their place in the batch, and stand still."""
    card, game, own_keys = patrol.card, patrol.game, patrol.card.put(keys)
    state, steps, games = patrol.start(own_keys, mode), game.max_steps, len(keys)
    modes = game.mode_of(on_host(state.attacker[:, 0, :FIELDS]))
    players = [card_players(card, policy, state, keys, modes) for policy in policies]
    states = [part.new_empty(steps, *part.shape) for part in state]
    chances = [card.zeros(steps, *mask.shape) for mask in state[2:4]]
    record = _Record(
        card.zeros(steps + 1, games, dtype=torch.bool),
        chances[DEFENDER],
        chances[ATTACKER],
        card.zeros(steps, games, sum(game.team_sizes), dtype=torch.int64),
        card.zeros(steps, games, dtype=torch.float64),
    )
    record.playing[0] = True
    scratch = card.empty(games, dtype=torch.float64), card.empty(games, dtype=torch.bool)
    bound = card.bind((patrol.board, state, own_keys, record, *scratch))
    for step in range(steps):
        for kept, part in zip(states, state, strict=True):
            kept[step] = part
        for team, out in zip(players, chances, strict=True):
            for player in team:
                player(step, out[step].flatten(end_dim=1))
        card.launch(_draw_and_step, games, *bound, step)
        if (step + 1) % STEPS_PER_LOOK == 0 and not record.playing[step + 1].any():
            break
    return _tape(states, record, modes)


def _tape(states: list[torch.Tensor], record: _Record, modes: np.ndarray) -> CardTape:
    times, episode = played = record.playing[:-1].nonzero(as_tuple=True)
    lengths, order = record.playing.sum(dim=0), episode.argsort(stable=True)
    following = (times + 1).masked_fill(times + 1 == lengths[episode], END)
    team = record.rangers_chances.shape[2]
    return CardTape(
        state=State(*(part[played] for part in states)),  # type: ignore[arg-type]
        actions=tuple(part.contiguous() for part in record.actions[played].split([team, 1], dim=1)),
        chances=(record.rangers_chances[played], record.poachers_chances[played]),
        rewards=record.rewards[played],
        episode=episode,
        order=order,
        starts=running_count(lengths),
        following=following[order],
        returns=on_host(record.rewards.sum(dim=0)),
        modes=modes,
    )


def running_count(counts: torch.Tensor) -> torch.Tensor:
    """The total before each, then that of all."""
    return torch.nn.functional.pad(counts.cumsum(0), (1, 0))


@rule
def _draw_and_step(
    index: int,
    board: Board,
    state: State,
    keys: np.ndarray,
    record: _Record,
    numbers: np.ndarray,
    done: np.ndarray,
    step: int,
) -> None:
    """`numbers` is room for each draw in turn, and then for the real reward."""
    if not record.playing[step, index]:
        return
    team, actions = len(board.posts), record.actions[step, index]
    luck = numbers[index : index + 1]
    for ranger in range(team):
        luck[0] = draw(keys[index], ACTION_STREAM + DEFENDER, step * team + ranger)
        _sample(record.rangers_chances[step, index][ranger:], luck, actions[ranger:])
    luck[0] = draw(keys[index], ACTION_STREAM + ATTACKER, step)
    _sample(record.poachers_chances[step, index], luck, actions[team:])
    outcome = Outcome(numbers, record.rewards[step], done)
    step_one(board, state, keys, record.actions[step], outcome, index)
    record.playing[step + 1, index] = not done[index]
