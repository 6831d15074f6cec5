"""Patrol in which each side is shown its window alone, so that large maps cost no more."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from marl_security.base.errors import InputError
from marl_security.envs.features import SPARSE, Encoder
from marl_security.envs.game import Game, Observation, Outcome, Script, State
from marl_security.envs.patrol import trails, windows
from marl_security.envs.patrol.board import (
    CELL,
    COLUMNS,
    FIELDS,
    HOME,
    LAST_ACTION,
    RANK,
    SEEN_MARKS,
    STATUS,
)
from marl_security.envs.patrol.game import WHOLE_VIEWS, Patrol
from marl_security.envs.patrol.local_encoder import LOCAL
from marl_security.envs.patrol.local_state_encoder import local_state_encoder
from marl_security.envs.patrol.scripted import patrol_scripts
from marl_security.envs.patrol.settings import PatrolSettings

if TYPE_CHECKING:
    from PIL.Image import Image


class WindowedPatrol(Patrol):
    has_tree = False
    starting_scripts = ("hotspot", "walk")

    def __init__(self, settings: PatrolSettings) -> None:
        super().__init__(settings)
        self.layouts = [windows.make_layout(self.board, role) for role in (0, 1)]
        self.sides, self._hidden_width = trails.make_sides(self.board, *self.layouts)

    def signature(self) -> dict[str, Any]:
        """Its policies can play with whole views too, since a window is part of one."""
        return {key: value for key, value in super().signature().items() if key != WHOLE_VIEWS}

    def misreads(self, role: int, other: Game) -> str | None:
        theirs = other.layouts if isinstance(other, WindowedPatrol) else self.layouts
        own, shown = (layouts[role].watched.shape[1] for layouts in (self.layouts, theirs))
        if own == shown:
            return None
        return f"a window shows {own} entries for the policy but {shown} for the game"

    def _start_at(self, entries: np.ndarray) -> State:
        widths = [layout.width for layout in self.layouts]
        state = self._zeros(len(entries), widths, self._hidden_width)
        trails.begin_all(self.board, self.sides, *self.workspace(), state, entries)
        return state

    def step(self, state: State, keys: np.ndarray, actions: np.ndarray) -> Outcome:
        outcome = Outcome(*(np.empty(len(keys), kind) for kind in (float, float, bool)))
        trails.step_all(self.board, self.sides, *self.workspace(), state, keys, actions, outcome)
        return outcome

    def workspace(self) -> tuple[State, np.ndarray]:
        blank = self._zeros(1, self._widths, self.board.snares)
        return blank, np.zeros((2, sum(self.team_sizes)), np.int16)

    def encoder(self, name: str, role: int) -> Encoder:
        if name not in (SPARSE, LOCAL):
            raise InputError("Planes need a view of the whole map. Set env.observation=whole.")
        return super().encoder(LOCAL, role)

    def state_encoder(self) -> Encoder:
        example = self._start_at(np.zeros(1, np.int64))
        return local_state_encoder(self.board, self.atlas, self.sides, example)

    def view_limits(self, role: int) -> tuple[np.ndarray, np.ndarray]:
        whole, layout, cells = (
            super().view_limits(role)[1],
            self.layouts[role],
            len(self.board.density),
        )
        slot = whole[FIELDS + cells * np.array(windows.KEPT_PLANES)]
        mates = np.full(layout.mates, cells - 1, np.int16)
        high = np.concatenate([whole[:FIELDS], mates, np.tile(slot, layout.width)])[: layout.width]
        return np.zeros_like(high), high

    def hidden_limits(self) -> tuple[np.ndarray, np.ndarray]:
        limits = np.iinfo(np.int16)
        low, high = (np.full(self._hidden_width, end, np.int16) for end in (-1, limits.max))
        return low, high

    def readable(self, role: int, observation: Observation) -> Observation:
        observation = Game.readable(self, role, observation)
        views, cells = observation["observation"], len(self.board.density)
        places = views[:, [CELL, HOME, *range(FIELDS, FIELDS + self.layouts[role].mates)]]
        if (
            (views < 0).any()
            or (places >= cells).any()
            or (views[:, COLUMNS] != self.board.columns).any()
            or (views[:, [STATUS, LAST_ACTION, RANK]] >= (3, 10, self.team_sizes[role])).any()
        ):
            size = self.signature()["map size"]
            raise InputError(f"This is no window on a {size} patrol game, as the policy needs.")
        return observation

    def scripts(self, role: int) -> Mapping[str, Script]:
        whole = patrol_scripts(self.board, role)
        widened = {name: partial(self._widened, script, role) for name, script in whole.items()}
        return {**super().scripts(role), **widened}

    def _widened(self, script: Script, role: int, observation: Observation) -> np.ndarray:
        """`sweep` and `walk` read the fields, and the marks in the player's own cell."""
        seen, layout = observation["observation"], self.layouts[role]
        if seen.shape[1] != layout.width:
            return script(observation)
        cells = len(self.board.density)
        views = np.empty((len(seen), FIELDS + (SEEN_MARKS + 1) * cells), np.int16)
        views[:, :FIELDS] = seen[:, :FIELDS]
        marks = seen[:, windows.place(layout, windows.MIDDLE, windows.SEEN)]
        views[np.arange(len(seen)), FIELDS + SEEN_MARKS * cells + seen[:, CELL]] = marks
        return script(observation | {"observation": views})

    def picture(
        self, state: State, caption: str = "", coverage: np.ndarray | None = None
    ) -> "Image":
        return super().picture(self._whole(state), caption, coverage)

    def text(self, state: State) -> str:
        return super().text(self._whole(state))

    def _whole(self, state: State) -> State:
        """The first game, with its planes."""
        whole, hidden = self.workspace()[0], state.hidden[0]
        whole.hidden[0] = hidden[: self.board.snares]
        for role, side in enumerate(self.sides):
            whole[role][0, :, :FIELDS] = state[role][0, :, :FIELDS]
            table = hidden[side.first :][: trails.ENTRY * side.size].reshape(side.size, -1)
            keys, *planes = table[table[:, 0] > 0].astype(np.int64).T
            for plane, values in zip(windows.KEPT_PLANES, planes, strict=True):
                whole[role][0][:, FIELDS + plane * len(self.board.density) + keys - 1] = values
        return whole
