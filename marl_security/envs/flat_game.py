"""What games from other libraries share: one agent a side, and views that are network inputs."""

import numpy as np

from marl_security.envs.features import Encoder, Sparse, plain_encoder
from marl_security.envs.game import Game, State


class FlatGame(Game):
    """Off its turn a player has a view of zeros, and action 0 alone."""

    view_widths: tuple[int, int]

    def encoder(self, name: str, role: int) -> Encoder:
        return plain_encoder(name, self.view_widths[role])

    def state_encoder(self) -> Encoder:
        def encode(state: State) -> Sparse:
            return Sparse.from_dense(np.hstack([state.defender[:, 0], state.attacker[:, 0]]))

        return Encoder((sum(self.view_widths),), encode)

    def view_limits(self, role: int) -> tuple[np.ndarray, np.ndarray]:
        unbounded = np.full(self.view_widths[role], np.inf, np.float32)
        return -unbounded, unbounded

    def blank_state(self, hidden: np.ndarray) -> State:
        games = len(hidden)
        views = [np.zeros((games, 1, width), np.float32) for width in self.view_widths]
        masks = [np.zeros((games, 1, count), np.int8) for count in self.action_counts]
        return State(views[0], views[1], masks[0], masks[1], hidden)
