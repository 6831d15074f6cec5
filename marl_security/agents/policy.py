"""The policy seam, and the player that acts by a policy."""

from typing import Any

import numpy as np

from marl_security.agents.choice import sample
from marl_security.base.errors import InputError
from marl_security.base.seeds import Seed
from marl_security.envs.game import ROLES, Game, Observation


class Policy:
    """How one role plays. It is shown that role's observations and nothing else."""

    memory_size: int = 0

    def __init__(self, game: Game, role: int) -> None:
        self.game, self.role = game, role

    def probabilities(self, observation: Observation, memory: np.ndarray) -> np.ndarray:
        """A float32 row over actions for each row observed. It may change `memory` in place."""
        raise NotImplementedError

    def place(self, observation: Observation, memory: np.ndarray, draws: np.ndarray) -> np.ndarray:
        """For continuous actions: a row of coordinates, given a uniform draw for each."""
        raise NotImplementedError

    def decide(
        self, observation: Observation, memory: np.ndarray, draws: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """An action for each row, and the probabilities, of which a continuous one has none."""
        if self.game.coordinates:
            places = self.place(observation, memory, draws.reshape(len(memory), -1))
            return places.astype(np.float32), np.empty((len(memory), 0), np.float32)
        probabilities = self.probabilities(observation, memory)
        return sample(probabilities, draws), probabilities

    def new_memory(self, draws: np.ndarray) -> np.ndarray:
        """Memory for new episodes, given one uniform draw for each."""
        return np.zeros((len(draws), self.memory_size))

    def components(self) -> list[tuple[float, "Policy"]]:
        """The policies that an episode may draw, with their chances."""
        return [(1.0, self)]

    def misfit(self, game: Game) -> str | None:
        """Why this policy cannot play that game, if it cannot."""
        ours, theirs = self.game.signature(), game.signature()
        for field, value in ours.items():
            if theirs.get(field) != value:
                return f"{field} is {value} for the policy but {theirs.get(field)} for the game"
        return self.game.misreads(self.role, game)

    def player(self, seed: int = 0, batch: int | None = None, agent: int = 0) -> "Player":
        return Player(self, seed, batch, agent)


class Player:
    """Acts in one game, or in `batch` games at once.

    Team mates pass the same seed and their own `agent` number: they then draw the same member of
    a mixture, and their own actions.
    """

    def __init__(self, policy: Policy, seed: int, batch: int | None, agent: int) -> None:
        self.policy, self.batch = policy, batch
        source = Seed(str(seed)) / "player" / ROLES[policy.role]
        self._member_draws = (source / "members").generator()
        self._action_draws = (source / agent).generator()
        self._limits = policy.game.observation_limits(policy.role)
        self.reset()

    def reset(self) -> None:
        """Starts the next episode in every game."""
        self.memory = self.policy.new_memory(self._member_draws.random(self.batch or 1))

    def act(self, observation: Any, restarted: Any = None) -> Any:
        """An action, or for a batch a tensor. `restarted` flags the games that have just begun."""
        checked = self._checked(observation)
        if restarted is not None:
            rows = np.flatnonzero(np.asarray(restarted))
            self.memory[rows] = self.policy.new_memory(self._member_draws.random(len(rows)))
        actions = self.choose(checked)
        if self.batch is None:
            return actions[0] if self.policy.game.coordinates else int(actions[0])
        import torch

        return torch.from_numpy(actions)

    def choose(self, observation: Observation) -> np.ndarray:
        """`act` for rows that come straight from a game's state."""
        count = len(self.memory) * max(self.policy.game.coordinates, 1)
        return self.policy.decide(observation, self.memory, self._action_draws.random(count))[0]

    def _checked(self, observation: Any) -> Observation:
        game, role, limits = self.policy.game, self.policy.role, self._limits
        if not isinstance(observation, dict) or set(limits) - set(observation):
            raise InputError(
                f"A player needs one agent's dict of {' and '.join(map(repr, limits))}, from a "
                "game made without an encoding."
            )
        rows = {name: np.asarray(observation[name], low.dtype) for name, (low, _) in limits.items()}
        leading = () if self.batch is None else (self.batch,)
        found = tuple(array.shape for array in rows.values())
        wanted = tuple(leading + low.shape for low, _ in limits.values())
        if found != wanted:
            about = ", ".join(f"{k} {v}" for k, v in game.signature().items() if v)
            raise InputError(
                f"This {ROLES[role]} ({about}) needs {' and '.join(limits)} of shapes {wanted}, "
                f"not {found}. Check game and batch."
            )
        if self.batch is None:
            rows = {name: array[None] for name, array in rows.items()}
        return game.readable(role, rows)
