"""Policies that follow a fixed script: a game's own, or an open-loop plan."""

import numpy as np

from marl_security.agents.policy import Policy
from marl_security.base.errors import InputError, suggestion
from marl_security.envs.game import ROLES, Game, Observation


class Scripted(Policy):
    def __init__(self, game: Game, role: int, name: str) -> None:
        super().__init__(game, role)
        scripts = game.scripts(role)
        if name not in scripts:
            raise InputError(f"'{name}' is no scripted {ROLES[role]}. {suggestion(name, scripts)}")
        self.name, self._script = name, scripts[name]

    def probabilities(self, observation: Observation, memory: np.ndarray) -> np.ndarray:
        return self._script(observation)

    def place(self, observation: Observation, memory: np.ndarray, draws: np.ndarray) -> np.ndarray:
        """The one script of a continuous game is `uniform`."""
        return draws


def all_scripted(game: Game, role: int) -> dict[str, Policy]:
    return {name: Scripted(game, role, name) for name in game.scripts(role)}


class Plan(Policy):
    """One action for each step, whatever it sees. A masked one gives way to the first allowed."""

    memory_size = 1  # steps taken

    def __init__(self, game: Game, role: int, actions: np.ndarray) -> None:
        super().__init__(game, role)
        self.actions = actions

    def planned(self, steps: np.ndarray, memory: np.ndarray) -> np.ndarray:
        return self.actions[steps]

    def probabilities(self, observation: Observation, memory: np.ndarray) -> np.ndarray:
        masks = observation["action_mask"]
        steps = np.minimum(memory[:, 0].astype(np.int64), self.actions.shape[-1] - 1)
        memory[:, 0] += 1
        rows, wanted = np.arange(len(masks)), self.planned(steps, memory)
        probabilities = np.zeros(masks.shape, np.float32)
        probabilities[rows, np.where(masks[rows, wanted], wanted, masks.argmax(axis=1))] = 1
        return probabilities


class ManyPlans(Plan):
    """Gives each plan an equal block of the batch."""

    memory_size = 2

    def new_memory(self, draws: np.ndarray) -> np.ndarray:
        memory = super().new_memory(draws)
        memory[:, 1] = np.arange(len(draws)) * len(self.actions) // len(draws)
        return memory

    def planned(self, steps: np.ndarray, memory: np.ndarray) -> np.ndarray:
        return self.actions[memory[:, 1].astype(np.int64), steps]
