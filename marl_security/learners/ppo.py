"""PPO with an entropy bonus and a magnet: a pull towards a trailing average of the policy."""

import math
from collections.abc import Sequence
from typing import Annotated, Literal, NamedTuple

import numpy as np
from pydantic import Field

from marl_security.agents.choice import rows_with_a_choice, softmax
from marl_security.agents.networks import NetworkSettings
from marl_security.agents.neural import Neural
from marl_security.base.compiled import kernel
from marl_security.envs.game import SIGNS, Game
from marl_security.learners.critic import Critic
from marl_security.learners.learner import (
    BatchSize,
    LearnerSettings,
    Metrics,
    Optimiser,
    Rate,
    Share,
    between,
    first_network,
    minibatches,
)
from marl_security.rollouts.episodes import Tape

Weight = Annotated[float, Field(ge=0, le=100)]


class PPOSettings(LearnerSettings):
    """`entropy` and `magnet` are in units of the game's reward scale."""

    name: Literal["ppo"] = "ppo"
    network: NetworkSettings = NetworkSettings()
    episodes_per_batch: BatchSize = 512
    minibatch: BatchSize = 1024
    learning_rate: Rate = 2e-3
    final_rate_share: Share = 0.1
    entropy: tuple[Weight, Weight] = (0.03, 0.002)  # at the start and at the end
    magnet: Weight = 0.0
    averaging: Rate = 0.05  # how far the trailing average moves after each batch
    clip: Rate = 0.2
    trace: Share = 0.8
    epochs: int = Field(default=1, ge=1, le=100)

    def build(
        self, game: Game, role: int, generator: np.random.Generator, start: Neural | None = None
    ) -> "PPO":
        return PPO(Actor(self, game, role, generator, start), Critic(game, generator))


class Samples(NamedTuple):
    masks: np.ndarray
    actions: np.ndarray
    chances: np.ndarray  # of those actions, when they were taken
    advantages: np.ndarray


class Penalties(NamedTuple):
    clip: float
    entropy: float
    magnet: float


@kernel
def loss_gradient(
    logits: np.ndarray,
    magnet_logits: np.ndarray,
    samples: Samples,
    penalties: Penalties,
    gradient: np.ndarray,
) -> float:
    """The gradient in the logits of the mean of
    -clipped surrogate - entropy x H(policy) + magnet x KL(policy, magnet). Returns the mean H."""
    total_entropy, rows = 0.0, len(logits)
    for row in range(rows):
        mask, policy = samples.masks[row], gradient[row]
        normaliser = softmax(logits[row], mask, 1.0, policy)
        advantage, taken = samples.advantages[row], samples.actions[row]
        ratio = policy[taken] / samples.chances[row]
        clipped = (ratio - 1) * math.copysign(1, advantage) > penalties.clip
        push = 0.0 if clipped else ratio * advantage
        own = penalties.entropy + penalties.magnet
        mean_cost = 0.0
        for action in range(len(mask)):
            cost = own * logits[row, action] - penalties.magnet * magnet_logits[row, action]
            mean_cost += policy[action] * cost
            total_entropy -= policy[action] * (logits[row, action] - normaliser)
        for action in range(len(mask)):
            cost = own * logits[row, action] - penalties.magnet * magnet_logits[row, action]
            slope = policy[action] * (cost - mean_cost + push) - push * (action == taken)
            gradient[row, action] = slope / rows
    return total_entropy / rows


class Actor:
    def __init__(
        self,
        settings: PPOSettings,
        game: Game,
        role: int,
        generator: np.random.Generator,
        start: Neural | None = None,
    ) -> None:
        self.settings, self.game, self.role, self.generator = settings, game, role, generator
        self.network = first_network(game, role, settings.network, generator, start)
        self.average = self.network.clone()
        self.optimiser = Optimiser(self.network, settings.learning_rate)

    def current(self) -> Neural:
        return Neural(self.game, self.role, self.network, 1.0)

    def averaged(self) -> Neural:
        return Neural(self.game, self.role, self.average.clone(), 1.0)

    def improve(self, batches: Sequence[tuple[Tape, np.ndarray]], progress: float) -> Metrics:
        """Learns from tapes, each with the defender's advantage at every step."""
        settings = self.settings
        views, samples = self._gather(batches)
        entropy_weight = between(settings.entropy, progress)
        penalties = Penalties(settings.clip, entropy_weight, settings.magnet)
        self.optimiser.scale_rate(settings.rate_factor(progress))
        entropies = []
        for _ in range(settings.epochs):
            for rows in minibatches(np.arange(len(views)), settings.minibatch, self.generator):
                seen = views.take(rows, axis=0)
                outputs = self.network(seen)
                logits = outputs.detach().numpy()
                magnet = self.average.scores(seen) if settings.magnet else logits
                part = Samples(*(column.take(rows, axis=0) for column in samples))
                gradient = np.empty_like(logits)
                entropies.append(loss_gradient(logits, magnet, part, penalties, gradient))
                self.optimiser.step(outputs, gradient)
        self.average.follow(self.network, settings.averaging)
        return {"entropy": float(np.mean(entropies))} if entropies else {}

    def _gather(self, batches: Sequence[tuple[Tape, np.ndarray]]) -> tuple[np.ndarray, Samples]:
        role, parts = self.role, []
        for tape, advantages in batches:
            views, masks = tape.state.observation(role).values()
            rows = rows_with_a_choice(masks)
            own = SIGNS[role] * advantages[rows // self.game.team_sizes[role]]
            columns = [views, masks, tape.actions[role].ravel(), tape.chances[role].ravel()]
            if len(rows) < len(views):
                columns = [column.take(rows, axis=0) for column in columns]
            parts.append((*columns, own))
        views, *rest = (
            parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
        )
        return views, Samples(*rest)


class PPO:
    """An actor and its critic, learning against a fixed opponent."""

    def __init__(self, actor: Actor, critic: Critic) -> None:
        self.actor, self.critic = actor, critic

    def explorer(self, progress: float) -> Neural:
        return self.actor.current()

    def policy(self) -> Neural:
        return Neural(self.actor.game, self.actor.role, self.actor.network.clone(), 1.0)

    def learn(self, tape: Tape, progress: float) -> Metrics:
        settings = self.actor.settings
        returns, advantages = self.critic.assess(tape, settings.trace)
        metrics = self.critic.fit(tape, returns, settings.minibatch, settings.rate_factor(progress))
        return metrics | self.actor.improve([(tape, advantages)], progress)
