"""DQN in its fast form: Q(lambda) on fresh episodes, with no replay and no target network."""

from typing import Literal

import numpy as np

from marl_security.agents.choice import best_actions
from marl_security.agents.networks import NetworkSettings
from marl_security.agents.neural import Neural
from marl_security.envs.game import Game
from marl_security.learners.learner import (
    BatchSize,
    Metrics,
    QLearner,
    QSettings,
    Rate,
    Share,
    lambda_returns,
    minibatches,
)
from marl_security.rollouts.decisions import decisions
from marl_security.rollouts.tape import Tape


class QLambdaSettings(QSettings):
    name: Literal["dqn"] = "dqn"
    network: NetworkSettings = NetworkSettings(hidden=[192], duelling=True)
    episodes_per_batch: BatchSize = 256
    minibatch: BatchSize = 256
    learning_rate: Rate = 1e-3
    exploration: tuple[Share, Share] = (0.003, 0.003)
    temperature: tuple[Share, Share] = (0.03, 0.005)
    trace: Share = 0.5
    discount: Share = 0.96

    def build(
        self, game: Game, role: int, generator: np.random.Generator, start: Neural | None = None
    ) -> "QLambda":
        return QLambda(self, game, role, generator, start)


# An attacker learns to do nothing unless he explores widely and sees late rewards in full.
EXPLORING = QLambdaSettings(
    network=NetworkSettings(hidden=[128], duelling=True),
    learning_rate=3e-3,
    temperature=(0.1, 0.01),
    trace=0.8,
    discount=1,
)


class QLambda(QLearner):
    settings: QLambdaSettings

    def learn(self, tape: Tape, progress: float) -> Metrics:
        settings = self.settings
        batch = decisions(tape, self.role, self.game.reward_scale)
        rows = np.arange(len(batch.actions))
        if not len(rows):
            return {}
        scores = self.network.scores(batch.views)
        values = scores[rows, best_actions(scores, batch.masks)]
        targets = lambda_returns(
            batch.rewards, values, batch.following, settings.trace, settings.discount
        )
        self.optimiser.scale_rate(settings.rate_factor(progress))
        errors = []
        for part in minibatches(rows, settings.minibatch, self.generator):
            forward = self.network.forward(batch.views.take(part, axis=0))
            errors.append(self.optimiser.regress(forward, batch.actions[part], targets[part]))
        return {"value_error": float(np.mean(errors))}
