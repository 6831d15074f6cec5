"""A policy that looks up its whole history of observations in a table."""

import numpy as np

from marl_security.agents.policy import Policy
from marl_security.base.compiled import kernel
from marl_security.envs.game import Game, Observation, uniform_script


@kernel
def _extend(view_bytes: np.ndarray, histories: np.ndarray) -> None:
    for row in range(len(histories)):
        digest, blank = np.uint64(histories[row]) + np.uint64(0x2545F4914F6CDD1D), True
        for place in range(view_bytes.shape[1]):
            if view_bytes[row, place]:
                blank = False
                digest ^= np.uint64(256 * place + view_bytes[row, place])
                digest *= np.uint64(0x9E3779B97F4A7C15)
                digest ^= digest >> np.uint64(29)
        if not blank:
            histories[row] = digest >> np.uint64(11)


def extend_histories(views: np.ndarray, histories: np.ndarray) -> None:
    """Folds each view into a 53-bit hash, which a float holds exactly. Saved tables depend on it.

    A view of all zeros says that it is not this player's turn, and adds nothing.
    """
    _extend(np.ascontiguousarray(views).view(np.uint8), histories)


class Table(Policy):
    """`histories` is sorted. It plays uniformly in a history that it does not list."""

    memory_size = 1

    def __init__(self, game: Game, role: int, histories: np.ndarray, rows: np.ndarray) -> None:
        super().__init__(game, role)
        self.histories, self.rows = histories, rows

    def probabilities(self, observation: Observation, memory: np.ndarray) -> np.ndarray:
        history = memory[:, 0]
        extend_histories(observation["observation"], history)
        found = np.minimum(np.searchsorted(self.histories, history), len(self.histories) - 1)
        rows = self.rows[found] * observation["action_mask"]
        totals = rows.sum(axis=1, keepdims=True)
        known = (self.histories[found] == history)[:, None] & (totals > 0)
        return np.where(known, rows / np.maximum(totals, 1e-30), uniform_script(observation))

    def misfit(self, game: Game) -> str | None:
        ours, theirs = self.game.definition(), game.definition()
        changed = [key for key in ours if key != "description" and ours[key] != theirs.get(key)]
        if changed:
            return f"a table plays only the game that it solved, and '{changed[0]}' differs"
        return None
