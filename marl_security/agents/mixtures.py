"""Policies that hand each episode to one of several members."""

from collections.abc import Iterator, Sequence

import numpy as np

from marl_security.agents.policy import Policy
from marl_security.envs.game import Game, Observation, take_rows


class Composite(Policy):
    """The last column of its memory names the member; the member uses the rest."""

    def __init__(self, game: Game, members: Sequence[Policy]) -> None:
        super().__init__(game, members[0].role)
        self.members = list(members)
        self.memory_size = 1 + max(member.memory_size for member in members)

    def probabilities(self, observation: Observation, memory: np.ndarray) -> np.ndarray:
        return self._ask("probabilities", observation, memory)

    def place(self, observation: Observation, memory: np.ndarray, draws: np.ndarray) -> np.ndarray:
        return self._ask("place", observation, memory, draws)

    def _ask(
        self, method: str, observation: Observation, memory: np.ndarray, *more: np.ndarray
    ) -> np.ndarray:
        """Each member answers for its own rows."""
        chosen = memory[:, -1].astype(np.int64)
        present = chosen if len(chosen) == 1 else np.flatnonzero(np.bincount(chosen))
        if len(present) == 1:
            member = self.members[present[0]]
            return getattr(member, method)(observation, memory[:, : member.memory_size], *more)
        width = self.game.coordinates or self.game.action_counts[self.role]
        answers = np.empty((len(memory), width), np.float32)
        for index in present:
            member, rows = self.members[index], np.flatnonzero(chosen == index)
            seen, own_memory = take_rows(observation, rows), memory[rows, : member.memory_size]
            answers[rows] = getattr(member, method)(seen, own_memory, *(a[rows] for a in more))
            memory[rows, : member.memory_size] = own_memory
        return answers

    def misfit(self, game: Game) -> str | None:
        return next(filter(None, (member.misfit(game) for member in self.members)), None)


class Mixture(Composite):
    """Draws a member for each episode and keeps it. Members of weight 0 are kept too."""

    def __init__(
        self,
        game: Game,
        members: Sequence[Policy],
        weights: Sequence[float] | np.ndarray,
        names: Sequence[str] | None = None,
    ) -> None:
        super().__init__(game, members)
        self.weights = np.asarray(weights, float) / np.sum(weights)
        self._drawn = np.flatnonzero(self.weights)
        self._ends = np.cumsum(self.weights[self._drawn])
        self.names = list(names or (f"member-{index}" for index in range(len(members))))

    @classmethod
    def of(cls, policy: Policy, name: str) -> "Mixture":
        return policy if isinstance(policy, Mixture) else cls(policy.game, [policy], [1], [name])

    def new_memory(self, draws: np.ndarray) -> np.ndarray:
        drawn, ends = self._drawn, self._ends
        places = np.minimum(np.searchsorted(ends, draws, side="right"), len(drawn) - 1)
        memory = np.zeros((len(draws), self.memory_size))
        memory[:, -1] = drawn[places]
        for place, index in enumerate(drawn):
            if (member := self.members[index]).memory_size:
                rows = places == place
                # Where a draw falls within the member's share is a fresh draw for the member.
                rest = (ends[place] - draws[rows]) / self.weights[index]
                memory[rows, : member.memory_size] = member.new_memory(rest)
        return memory

    def components(self) -> list[tuple[float, Policy]]:
        return [
            (weight * share, component)
            for weight, member in zip(self.weights, self.members, strict=True)
            if weight > 0
            for share, component in member.components()
        ]


class PerMode(Composite):
    """An attacker with one member for each of his starts. No member may itself draw."""

    def probabilities(self, observation: Observation, memory: np.ndarray) -> np.ndarray:
        memory[:, -1] = self.game.mode_of(observation["observation"]) % len(self.members)
        return super().probabilities(observation, memory)


def members_drawn(
    policy: Policy, episodes: np.ndarray, memory: np.ndarray, modes: np.ndarray
) -> Iterator[tuple[Policy, np.ndarray]]:
    """Each plain policy that plays any of these episodes, with those that it plays."""
    if not isinstance(policy, Composite):
        yield policy, episodes
        return
    is_per_mode = isinstance(policy, PerMode)
    chosen = modes[episodes] % len(policy.members) if is_per_mode else memory[episodes, -1]
    for index in np.flatnonzero(np.bincount(chosen.astype(np.int64))):
        member, own = policy.members[index], episodes[chosen == index]
        yield from members_drawn(member, own, memory[:, : member.memory_size], modes)
