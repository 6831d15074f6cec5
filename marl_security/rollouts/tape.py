"""What is kept of a batch of episodes."""

from dataclasses import dataclass

import numpy as np

from marl_security.base.compiled import kernel
from marl_security.envs.game import State

END = -1


@dataclass
class Tape:
    """One row per step of each episode. A step comes after those that led to it."""

    state: State  # before the step
    actions: tuple[np.ndarray, ...]  # for each role: (row, agent)
    chances: tuple[np.ndarray, ...]  # for each role: (row, agent, action)
    rewards: np.ndarray  # the defender's steady reward
    following: np.ndarray  # the episode's next row, or END
    keys: np.ndarray | None = None  # for each episode

    @property
    def episodes(self) -> int:
        """Their first steps are the first rows."""
        return int(np.count_nonzero(self.following == END))

    def episode_of_each_row(self) -> np.ndarray:
        episodes = np.arange(len(self.following))
        _hand_on(self.following, episodes)
        return episodes


@kernel
def _hand_on(following: np.ndarray, labels: np.ndarray) -> None:
    for row, after in enumerate(following):
        if after != END:
            labels[after] = labels[row]


@dataclass
class Episodes:
    returns: np.ndarray  # the defender's, from steady rewards
    steps: int
    tape: Tape | None


def blank_states(state: State, rows: int) -> State:
    return State(*(np.empty((rows, *part.shape[1:]), part.dtype) for part in state))
