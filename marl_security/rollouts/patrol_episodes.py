"""Plays whole episodes of patrol in one compiled loop, which leaves the interpreter free.

It draws the same numbers as `play_in_step`, and calls the same rules.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from marl_security.agents.choice import drawn_action
from marl_security.agents.mixtures import members_drawn
from marl_security.agents.policy import Policy
from marl_security.agents.seats import (
    Scratch,
    Seat,
    Windows,
    fill_chances,
    has_seat,
    seat_of,
    windows_of,
)
from marl_security.base.compiled import kernel, rule
from marl_security.base.lanes import copy_row
from marl_security.base.seeds import ACTION_STREAM, MEMBER_STREAM, draw, draws
from marl_security.envs.game import ATTACKER, DEFENDER, Game, Outcome, State
from marl_security.envs.patrol import loops, trails
from marl_security.envs.patrol.board import Board
from marl_security.envs.patrol.game import Patrol
from marl_security.envs.patrol.windowed import WindowedPatrol
from marl_security.rollouts.tape import END, Episodes, Tape, blank_states

SLOTS = 32  # episodes under way at once: enough to spread the cost of a call, and to stay in cache


class _Rows(NamedTuple):
    """Steps of a tape, or one for each slot."""

    state: State
    actions: np.ndarray  # (row, agent), defenders first
    her_chances: np.ndarray
    his_chances: np.ndarray
    rewards: np.ndarray
    following: np.ndarray

    @classmethod
    def blank(cls, game: Game, state: State, count: int) -> "_Rows":
        shapes = zip(game.team_sizes, game.action_counts, strict=True)
        hers, his = (np.empty((count, *shape), np.float32) for shape in shapes)
        actions = np.empty((count, sum(game.team_sizes)), np.int64)
        rest = np.empty(count), np.empty(count, np.int64)
        return cls(blank_states(state, count), actions, hers, his, *rest)

    def tape(self, steps: int) -> Tape:
        hers, his = self.her_chances[:steps], self.his_chances[:steps]
        actions = tuple(a.copy() for a in np.hsplit(self.actions[:steps], [hers.shape[1]]))
        state = self.state.part(slice(steps))
        return Tape(state, actions, (hers, his), self.rewards[:steps], self.following[:steps])


class _Slots(NamedTuple):
    now: _Rows  # `following` holds the row of the tape that this step will fill
    episodes: np.ndarray
    steps: np.ndarray
    keys: np.ndarray
    outcome: Outcome


class _Side(NamedTuple):
    seat: Seat
    scratch: Scratch


def can_play(game: Game, policies: Sequence[Policy]) -> bool:
    return type(game) in (Patrol, WindowedPatrol) and all(has_seat(p, game) for p in policies)


def play(
    game: Any, policies: Sequence[Policy], keys: np.ndarray, state: State, record: bool
) -> Episodes:
    now, returns = _Rows.blank(game, state, SLOTS), np.zeros(len(keys))
    kept = _Rows.blank(game, state, len(keys) * game.max_steps * record)
    outcome = Outcome(np.empty(SLOTS), now.rewards, np.empty(SLOTS, np.bool_))
    slots = _Slots(
        now,
        np.empty(SLOTS, np.int64),
        np.empty(SLOTS, np.int64),
        np.empty(SLOTS, np.uint64),
        outcome,
    )
    large = (game.sides, *game.workspace()) if isinstance(game, WindowedPatrol) else None
    defenders, attackers = (_seated(policy, keys, state, now.state) for policy in policies)
    attacker_of, steps, keys = np.empty(len(keys), np.int64), len(keys), np.array(keys)
    for number, (*_, episodes) in enumerate(attackers):
        attacker_of[episodes] = number
    for defender, her_windows, episodes in defenders:
        met = attacker_of[episodes]
        for place in np.flatnonzero(np.bincount(met)):
            attacker, his_windows, _ = attackers[place]
            table = game.board, large, defender, her_windows, attacker, his_windows
            steps = _play(*table, episodes[met == place], state, keys, slots, kept, returns, steps)
    return Episodes(returns, steps, kept.tape(steps) if record else None)


def _seated(policy: Policy, keys: np.ndarray, state: State, slots: State) -> list[Any]:
    """For each member drawn: its side, its windows and its episodes."""
    memory = policy.new_memory(draws(keys, MEMBER_STREAM + policy.role))
    modes = policy.game.mode_of(state[policy.role][:, 0])
    drawn = list(members_drawn(policy, np.arange(len(keys)), memory, modes))
    seats, views = [seat_of(member, memory) for member, _ in drawn], slots.observation(policy.role)
    scratch = Scratch.fitting(seats, views["observation"], windows_of(policy) is not None)
    return [
        (_Side(seat, scratch), windows_of(member), own)
        for seat, (member, own) in zip(seats, drawn, strict=True)
    ]


@rule
def _copy_state(source: State, row: int, target: State, place: int) -> None:
    copy_row(source.defender, row, target.defender, place)
    copy_row(source.attacker, row, target.attacker, place)
    copy_row(source.defender_mask, row, target.defender_mask, place)
    copy_row(source.attacker_mask, row, target.attacker_mask, place)
    copy_row(source.hidden, row, target.hidden, place)


@rule
def _act(side: _Side, windows: Windows | None, role: int, slots: _Slots, live: int) -> None:
    now, is_hers = slots.now, role == DEFENDER
    views = now.state.defender if is_hers else now.state.attacker
    masks = now.state.defender_mask if is_hers else now.state.attacker_mask
    chances = now.her_chances if is_hers else now.his_chances
    team, first = views.shape[1], 0 if is_hers else now.her_chances.shape[1]
    fill_chances(
        side.seat,
        windows,
        slots.episodes[:live],
        slots.steps[:live],
        views[:live].reshape(live * team, -1),
        masks[:live].reshape(live * team, -1),
        side.scratch,
        chances[:live].reshape(live * team, -1),
    )
    for slot in range(live):
        for agent in range(team):
            luck = draw(slots.keys[slot], ACTION_STREAM + role, slots.steps[slot] * team + agent)
            now.actions[slot, first + agent] = drawn_action(chances[slot, agent], luck)


@kernel
def _play(
    board: Board,
    large: Any,
    defender: _Side,
    her_windows: Windows | None,
    attacker: _Side,
    his_windows: Windows | None,
    episodes: np.ndarray,
    starts: State,
    keys: np.ndarray,
    slots: _Slots,
    kept: _Rows,
    returns: np.ndarray,
    rows: int,
) -> int:
    """`rows` counts those in use, with one set aside for each first step. Returns it anew."""
    now, record, live, begun = slots.now, len(kept.rewards) > 0, 0, 0
    while live or begun < len(episodes):
        while live < SLOTS and begun < len(episodes):
            episode = slots.episodes[live] = now.following[live] = episodes[begun]
            slots.steps[live], slots.keys[live] = 0, keys[episode]
            _copy_state(starts, episode, now.state, live)
            live, begun = live + 1, begun + 1
        _act(defender, her_windows, DEFENDER, slots, live)
        _act(attacker, his_windows, ATTACKER, slots, live)
        for slot in range(live * record):
            row = now.following[slot]
            _copy_state(now.state, slot, kept.state, row)
            copy_row(now.actions, slot, kept.actions, row)
            copy_row(now.her_chances, slot, kept.her_chances, row)
            copy_row(now.his_chances, slot, kept.his_chances, row)
        if large is None:
            loops.step_all(board, now.state, slots.keys[:live], now.actions, slots.outcome)
        else:
            sides, blank, touched = large
            trails.step_all(
                board,
                sides,
                blank,
                touched,
                now.state,
                slots.keys[:live],
                now.actions,
                slots.outcome,
            )
        for slot in range(live - 1, -1, -1):
            returns[slots.episodes[slot]] += now.rewards[slot]
            is_done, row = slots.outcome.done[slot], now.following[slot]
            if record:
                kept.rewards[row], kept.following[row] = now.rewards[slot], END if is_done else rows
            if is_done:  # the last slot, which has had its turn, moves here
                live -= 1
                _copy_state(now.state, live, now.state, slot)
                slots.episodes[slot], slots.keys[slot] = slots.episodes[live], slots.keys[live]
                slots.steps[slot], now.following[slot] = slots.steps[live], now.following[live]
            else:
                slots.steps[slot] += 1
                now.following[slot], rows = rows, rows + 1
    return rows
