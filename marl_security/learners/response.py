"""Trains one learner against a fixed opponent, a slice at a time."""

from typing import Annotated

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
from marl_security.rollouts.episodes import episodes_that_fit, facing, play

AnyLearner = Annotated[
    Annotated[QLambdaSettings, Tag("dqn")]
    | Annotated[ReplayDQNSettings, Tag("dqn-replay")]
    | Annotated[PPOSettings, Tag("ppo")],
    by_name("dqn", "dqn-replay", "ppo"),
]


class Response:
    """`budget` counts steps of the game."""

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
        self.generator = seed.generator()
        self.learner: Learner = settings.build(game, self.role, self.generator, start)
        self.episodes = episodes_that_fit(game, settings.episodes_per_batch, recorded=True)
        self.steps = 0

    def advance(self, until: float) -> Metrics:
        """Trains up to this share of the budget. Returns the means of what it logged."""
        logged = []
        while self.steps < until * self.budget:
            progress = self.steps / self.budget
            policies = facing(self.learner.explorer(progress), self.opponent)
            keys = new_keys(self.generator, self.episodes)
            played = play(self.game, policies, keys, self.mode, record=True)
            assert played.tape is not None
            own_return = SIGNS[self.role] * float(played.returns.mean())
            logged.append({"return": own_return} | self.learner.learn(played.tape, progress))
            self.steps += played.steps
        return mean_metrics(logged)

    def policy(self) -> Neural:
        return self.learner.policy()


def mean_metrics(logged: list[Metrics]) -> Metrics:
    names = dict.fromkeys(name for metrics in logged for name in metrics)
    return {name: float(np.mean([m[name] for m in logged if name in m])) for name in names}
