"""Trains one learner against a fixed opponent, a slice at a time."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

import numpy as np
from pydantic import Tag

from marl_security.agents.neural import Neural
from marl_security.agents.policy import Policy
from marl_security.base.seeds import Seed, new_keys
from marl_security.base.settings import by_name
from marl_security.envs.game import ANY_MODE, SIGNS, Game
from marl_security.learners.dqn import ReplayDQNSettings
from marl_security.learners.learner import Learner, Metrics
from marl_security.learners.ppo import PPOSettings
from marl_security.learners.q_lambda import QLambdaSettings
from marl_security.rollouts.backend import LocalBackend
from marl_security.rollouts.episodes import episodes_that_fit, facing, play
from marl_security.rollouts.tape import Episodes

AnyLearner = Annotated[
    Annotated[QLambdaSettings, Tag("dqn")]
    | Annotated[ReplayDQNSettings, Tag("dqn-replay")]
    | Annotated[PPOSettings, Tag("ppo")],
    by_name("dqn", "dqn-replay", "ppo"),
]


class Response:
    """`budget` counts steps of the game."""

    STATE = ("_episode_draws", "learner", "steps", "_waiting")

    def __init__(
        self,
        game: Game,
        opponent: Policy,
        settings: AnyLearner,
        budget: int,
        seed: Seed,
        mode: int = ANY_MODE,
        start: Neural | None = None,
    ) -> None:
        self.game, self.opponent, self.budget, self.mode = game, opponent, budget, mode
        self.role = 1 - opponent.role
        self._episode_draws = (seed / "episodes").generator()
        self.learner: Learner = settings.build(game, self.role, seed.generator(), start)
        self.episodes = episodes_that_fit(game, settings.episodes_per_batch, recorded=True)
        self.steps = 0
        self._waiting: Episodes | None = None

    def advance(self, until: float) -> Metrics:
        """Trains up to this share of the budget. Returns the means of what it logged."""
        logged = []
        while self.steps < until * self.budget:
            logged.append(self._learn(self._play(self.learner.explorer(self.progress))))
        return mean_metrics(logged)

    def advance_overlapped(self, until: float, backend: LocalBackend) -> Metrics:
        """The same on two cores: a frozen copy plays the next batch while this one is learned."""
        logged = []
        while self.steps < until * self.budget:
            explorer = copy.copy(self.learner.explorer(self.progress))
            explorer.network = explorer.network.clone()
            tasks: list[Callable[[], Any]] = [partial(self._play, explorer)]
            if self._waiting:
                tasks.append(partial(self._learn, self._waiting))
            self._waiting, *metrics = backend.run(tasks)
            logged += metrics
        return mean_metrics(logged)

    @property
    def progress(self) -> float:
        return self.steps / self.budget

    def _play(self, explorer: Policy) -> Episodes:
        keys = new_keys(self._episode_draws, self.episodes)
        return play(self.game, facing(explorer, self.opponent), keys, self.mode, record=True)

    def _learn(self, played: Episodes) -> Metrics:
        assert played.tape is not None
        metrics = self.learner.learn(played.tape, self.progress)
        self.steps += played.steps
        return {"return": SIGNS[self.role] * float(played.returns.mean()), **metrics}

    def policy(self) -> Neural:
        return self.learner.policy()


def mean_metrics(logged: list[Metrics]) -> Metrics:
    names = dict.fromkeys(name for metrics in logged for name in metrics)
    return {name: float(np.mean([m[name] for m in logged if name in m])) for name in names}
