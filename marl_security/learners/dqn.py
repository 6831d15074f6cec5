"""DQN in its published form: convolutional, double, duelling, with replay."""

from typing import Any, Literal

import numpy as np
from pydantic import Field

from marl_security.agents.choice import best_actions
from marl_security.agents.networks import NetworkSettings
from marl_security.agents.neural import Neural
from marl_security.envs.game import Game
from marl_security.learners.learner import (
    BatchSize,
    Count,
    Metrics,
    QLearner,
    QSettings,
    Rate,
    Share,
)
from marl_security.rollouts.decisions import Decisions, decisions
from marl_security.rollouts.episodes import BYTES_PER_BATCH
from marl_security.rollouts.tape import END, Tape

TARGET_ROWS = 2048  # targets are worked out for about this many samples at once


class ReplayDQNSettings(QSettings):
    name: Literal["dqn-replay"] = "dqn-replay"
    network: NetworkSettings = NetworkSettings(kind="convolutional", hidden=[64], duelling=True)
    episodes_per_batch: BatchSize = 64
    minibatch: BatchSize = 32
    learning_rate: Rate = 1e-4
    final_rate_share: Share = 1.0
    exploration: tuple[Share, Share] = (1.0, 0.1)
    discount: Share = 0.95
    double: bool = True
    replay_size: Count = 200_000
    samples_per_step: float = Field(default=4.0, gt=0, le=1024)
    target_period: Count = 1000  # in gradient steps

    def build(
        self, game: Game, role: int, generator: np.random.Generator, start: Neural | None = None
    ) -> "ReplayDQN":
        return ReplayDQN(self, game, role, generator, start)


class Replay:
    """A ring of decisions. Each points at a later one, which therefore outlives it."""

    STATE = ("capacity", "added", "store")

    def __init__(self, capacity: int) -> None:
        self.capacity, self.added = capacity, 0
        self.store: Any = None  # shaped by the first batch

    def add(self, batch: Decisions) -> None:
        if self.store is None:
            self.capacity = size = min(self.capacity, 4 * BYTES_PER_BATCH // batch.views[0].nbytes)
            self.store = Decisions(*(np.zeros((size, *a.shape[1:]), a.dtype) for a in batch))
        count = len(batch.actions)
        following = (self.added + batch.following) % self.capacity
        batch = batch._replace(following=np.where(batch.following == END, END, following))
        places = (self.added + np.arange(count)) % self.capacity
        for stored, new in zip(self.store, batch, strict=True):
            stored[places[-self.capacity :]] = new[-self.capacity :]
        self.added += count

    def __len__(self) -> int:
        return min(self.added, self.capacity)


class ReplayDQN(QLearner):
    STATE = (*QLearner.STATE, "target", "replay", "samples_owed", "updates")
    settings: ReplayDQNSettings

    def __init__(
        self,
        settings: ReplayDQNSettings,
        game: Game,
        role: int,
        generator: np.random.Generator,
        start: Neural | None,
    ) -> None:
        super().__init__(settings, game, role, generator, start)
        self.target = self.network.clone()
        self.replay = Replay(settings.replay_size)
        self.samples_owed = 0.0
        self.updates = 0

    def learn(self, tape: Tape, progress: float) -> Metrics:
        settings = self.settings
        batch = decisions(tape, self.role, self.game.reward_scale)
        if not len(batch.actions):
            return {}
        self.replay.add(batch)
        self.samples_owed += len(batch.actions) * settings.samples_per_step
        store, errors = self.replay.store, []
        self.optimiser.scale_rate(settings.rate_factor(progress))
        while self.samples_owed >= settings.minibatch:
            updates = min(
                int(self.samples_owed // settings.minibatch),
                max(TARGET_ROWS // settings.minibatch, 1),
                settings.target_period - self.updates % settings.target_period,
            )
            rows = self.generator.integers(len(self.replay), size=(updates, settings.minibatch))
            targets = self._targets(store, rows.reshape(-1)).reshape(rows.shape)
            for part, wanted in zip(rows, targets, strict=True):
                forward = self.network.forward(store.views.take(part, axis=0))
                errors.append(self.optimiser.regress(forward, store.actions[part], wanted))
            self.samples_owed -= rows.size
            self.updates += updates
            if self.updates % settings.target_period == 0:
                self.target = self.network.clone()
        return {"value_error": float(np.mean(errors))} if errors else {}

    def _targets(self, store: Decisions, rows: np.ndarray) -> np.ndarray:
        after = store.following[rows]
        views = store.views.take(after, axis=0, mode="clip")
        values = self.target.scores(views)
        ranking = self.network.scores(views) if self.settings.double else values
        best = values[np.arange(len(rows)), best_actions(ranking, store.masks[after])]
        return store.rewards[rows] + self.settings.discount * np.where(after == END, 0, best)
