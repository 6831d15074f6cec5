"""Patrol behind the game seam."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from marl_security.base.errors import InputError
from marl_security.base.seeds import START_STREAM, draws
from marl_security.envs.features import PLANES, SPARSE, Encoder
from marl_security.envs.game import (
    ANY_MODE,
    ATTACKER,
    DEFENDER,
    Branches,
    Game,
    Observation,
    Outcome,
    PlanMaker,
    Script,
    State,
    Symmetry,
)
from marl_security.envs.patrol import board as layout
from marl_security.envs.patrol import loops
from marl_security.envs.patrol.encoders import entry_ranks, planes_encoder, sparse_encoder
from marl_security.envs.patrol.hotspot import Hotspot
from marl_security.envs.patrol.local_encoder import LOCAL, Atlas, local_encoder, make_atlas
from marl_security.envs.patrol.plans import RouteMaker
from marl_security.envs.patrol.rules import NO_SNARE
from marl_security.envs.patrol.scripted import Lie, lie_of, patrol_scripts
from marl_security.envs.patrol.settings import PatrolSettings
from marl_security.envs.patrol.state_encoder import state_encoder
from marl_security.envs.patrol.symmetries import symmetries
from marl_security.envs.patrol.windows import whole_width

if TYPE_CHECKING:
    from PIL.Image import Image

WHOLE_VIEWS = "a view of the whole map"


class Patrol(Game):
    has_tree = True
    starting_scripts = ("sweep", "walk")

    def __new__(cls, settings: PatrolSettings | None = None) -> "Patrol":
        if settings and settings.observation == "window":
            from marl_security.envs.patrol.windowed import WindowedPatrol

            return super().__new__(WindowedPatrol)
        return super().__new__(cls)

    def __init__(self, settings: PatrolSettings) -> None:
        self.settings = settings
        self.board = board = layout.make_board(settings)
        entry_actions = len(board.entries) * board.chooses_entry
        self.team_sizes = (len(board.posts), 1)
        self.action_counts = (layout.MOVES, layout.FIRST_ENTRY_ACTION + entry_actions)
        self.max_steps = board.horizon + board.chooses_entry
        self.modes = 1 if board.chooses_entry else len(board.entries)
        per_snare = max(abs(board.loss_reward), abs(board.removal_reward))
        self.reward_scale = (board.snares * per_snare + abs(board.arrest_reward)) / 5 or 1.0
        self.meeting_reward = board.arrest_reward
        self._widths = (whole_width(board, DEFENDER), whole_width(board, ATTACKER))
        self.entry_rank = entry_ranks(board)

    @cached_property
    def atlas(self) -> Atlas:
        return make_atlas(self.board)

    @cached_property
    def lie(self) -> Lie:
        return lie_of(self.board)

    def definition(self) -> dict[str, Any]:
        resolved = {
            "post": self.settings.posts,
            "entries": self.settings.entry_cells,
            "horizon": self.board.horizon,
            "snares": self.board.snares,
        }
        usual = {"observation"} if self.settings.observation == "whole" else None
        return self.settings.model_copy(update=resolved).model_dump(mode="json", exclude=usual)

    def signature(self) -> dict[str, Any]:
        board = self.board
        return {
            "game": "patrol",
            "map size": f"{board.rows}x{board.columns}",
            "number of rangers": len(board.posts),
            "entries to choose from": self.settings.entry_cells if board.chooses_entry else None,
            WHOLE_VIEWS: True,
        }

    def start(self, keys: np.ndarray, mode: int | np.ndarray = ANY_MODE) -> State:
        drawn = (draws(keys, START_STREAM) * self.modes).astype(np.int64)
        return self._start_at(np.where(mode == ANY_MODE, drawn, mode))

    def _start_at(self, entries: np.ndarray) -> State:
        state = self._zeros(len(entries), self._widths, self.board.snares)
        loops.begin_all(self.board, state, entries)
        return state

    def _zeros(self, games: int, widths: Sequence[int], hidden: int) -> State:
        team = self.team_sizes[DEFENDER]
        return State(
            np.zeros((games, team, widths[DEFENDER]), np.int16),
            np.zeros((games, 1, widths[ATTACKER]), np.int16),
            np.zeros((games, team, self.action_counts[DEFENDER]), np.int8),
            np.zeros((games, 1, self.action_counts[ATTACKER]), np.int8),
            np.zeros((games, hidden), np.int16),
        )

    def step(self, state: State, keys: np.ndarray, actions: np.ndarray) -> Outcome:
        games = len(keys)
        outcome = Outcome(np.empty(games), np.empty(games), np.empty(games, np.bool_))
        loops.step_all(self.board, state, keys, actions, outcome)
        return outcome

    def roots(self) -> tuple[State, np.ndarray]:
        return self._start_at(np.arange(self.modes)), np.full(self.modes, 1 / self.modes)

    def branch(self, state: State, actions: np.ndarray) -> Branches:
        reward, triggers = np.empty(state.games), np.empty(state.hidden.shape)
        loops.act_all(self.board, state, actions, reward, triggers)
        parent = np.flatnonzero(state.attacker[:, 0, layout.TIME] < self.board.horizon)
        chance = np.ones(len(parent))
        sprung = np.zeros((len(parent), self.board.snares), np.bool_)
        for slot in range(self.board.snares):
            trigger = triggers[parent, slot]
            spared, hit = np.flatnonzero(trigger < 1), np.flatnonzero(trigger > 0)
            rows = np.concatenate([spared, hit])
            factor = np.concatenate([1 - trigger[spared], trigger[hit]])
            parent, chance, sprung = parent[rows], chance[rows] * factor, sprung[rows]
            sprung[len(spared) :, slot] = True
        after, done = state.take(parent), np.empty(len(parent), np.bool_)
        loops.settle_all(self.board, after, sprung, done)
        going = np.flatnonzero(~done)
        return Branches(reward, parent[going], chance[going], after.take(going))

    def encoder(self, name: str, role: int) -> Encoder:
        if name == SPARSE:
            return sparse_encoder(self.board, role, self._widths[role])
        if name == PLANES:
            return planes_encoder(self.board, role)
        if name == LOCAL:
            return local_encoder(self.board, self.atlas, role)
        raise InputError(f"encoder: patrol has no '{name}'. Upgrade marl-security.")

    def state_encoder(self) -> Encoder:
        return state_encoder(self.board, self._start_at(np.zeros(1, np.int64)))

    def view_limits(self, role: int) -> tuple[np.ndarray, np.ndarray]:
        board = self.board
        cells, times, snares = len(board.density), board.horizon + 1, board.snares
        fields = [cells - 1, times, 2, 9, snares, snares, cells - 1, 255, times]
        fields += [board.columns, len(board.posts)]
        planes = np.repeat([255, 255, times, times, snares], cells)
        high = np.concatenate([fields, planes, np.full(len(board.posts), cells - 1)])
        return np.zeros(self._widths[role], np.int16), high[: self._widths[role]].astype(np.int16)

    def hidden_limits(self) -> tuple[np.ndarray, np.ndarray]:
        slots, last_cell = self.board.snares, len(self.board.density) - 1
        return np.full(slots, NO_SNARE, np.int16), np.full(slots, last_cell, np.int16)

    def readable(self, role: int, observation: Observation) -> Observation:
        observation = super().readable(role, observation)
        if not loops.views_are_readable(self.board, observation["observation"]):
            size = self.signature()["map size"]
            raise InputError(
                f"This is no observation of a {size} patrol game, as the policy needs."
            )
        return observation

    def scripts(self, role: int) -> Mapping[str, Script]:
        goals = {"hotspot": Hotspot(self.board), "entries": Hotspot(self.board, at_entries=True)}
        hers = goals if role == DEFENDER else {}
        return {**patrol_scripts(self.board, role), **hers, **super().scripts(role)}

    def mode_of(self, attacker_views: np.ndarray) -> np.ndarray:
        return self.entry_rank[attacker_views[:, layout.HOME]] % self.modes

    def destinations(self, state: State) -> tuple[np.ndarray, np.ndarray]:
        hers = np.empty(state.defender_mask.shape, np.int32)
        his = np.empty((state.games, self.action_counts[ATTACKER]), np.int32)
        loops.fill_destinations(self.board, state.defender, state.attacker, hers, his)
        return hers, his

    def hasty_actions(self, attacker_views: np.ndarray, share: float) -> np.ndarray:
        is_early = attacker_views[:, layout.TIME] < share * self.board.horizon
        return is_early[:, None] & (np.arange(self.action_counts[ATTACKER]) // layout.MOVES == 1)

    def symmetries(self, role: int) -> list[Symmetry]:
        return symmetries(self.board, role) if self.settings.observation == "whole" else []

    def plan_maker(self, role: int) -> PlanMaker | None:
        return RouteMaker(self.board) if role == ATTACKER else None

    def coverage(self, state: State, actions: np.ndarray, role: int) -> np.ndarray:
        views = state.observation(role)["observation"]
        on_map = (views[:, layout.STATUS] == layout.IN_PLAY) | (role == DEFENDER)
        visits = np.bincount(views[on_map, layout.CELL], minlength=len(self.board.density))
        return visits.reshape(self.board.rows, self.board.columns)

    def picture(
        self, state: State, caption: str = "", coverage: np.ndarray | None = None
    ) -> "Image":
        from marl_security.envs.patrol.drawing import picture

        return picture(self.settings, self.board, state, caption)

    def text(self, state: State) -> str:
        from marl_security.envs.patrol.drawing import text

        return text(self.settings, self.board, state)
