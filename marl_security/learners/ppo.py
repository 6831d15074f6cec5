"""PPO with an entropy bonus and a magnet: a pull towards a trailing average of the policy."""

from collections.abc import Sequence
from typing import Annotated, Literal, NamedTuple

import numpy as np
from pydantic import Field

from marl_security.agents.choice import rows_with_a_choice, softmax
from marl_security.agents.networks import Network, NetworkSettings
from marl_security.agents.neural import Neural
from marl_security.agents.policy import Policy
from marl_security.base.compiled import kernel
from marl_security.envs.game import ATTACKER, SIGNS, Game
from marl_security.learners.critic import Assessment, Critic, entropy_bonus
from marl_security.learners.learner import (
    BatchSize,
    LearnerSettings,
    Metrics,
    Rate,
    Share,
    between,
    first_network,
    minibatches,
)
from marl_security.learners.optimiser import Optimiser
from marl_security.rollouts.tape import Tape

Weight = Annotated[float, Field(ge=0, le=100)]
CREDIT_STEPS = 25  # in longer games the credit shrinks, or it would drown the rewards
HASTE_COST = 1.0  # in units of the reward scale
CLIP_SLACK = 0.02  # a change of chance that is never clipped, so that a rare action can come back


class PPOSettings(LearnerSettings):
    """`entropy` and `magnet` are in units of the game's reward scale."""

    name: Literal["ppo"] = "ppo"
    network: NetworkSettings = NetworkSettings()
    episodes_per_batch: BatchSize = 512
    minibatch: BatchSize = 1024
    learning_rate: Rate = 2e-3
    final_rate_share: Share = 0.1
    entropy: tuple[Weight, Weight] = (0.03, 0.002)  # at the start and at the end
    entropy_credit: Weight = 0.0  # times the entropy bonus, added to the rewards as well
    patience: Share = 0.0  # of the game, during which an attacker learns not to strike
    magnet: Weight = 0.0
    averaging: Rate = 0.05  # how far the trailing average moves after each batch
    clip: Rate = 0.2
    trace: Share = 0.8
    epochs: int = Field(default=1, ge=1, le=100)

    def build(
        self, game: Game, role: int, generator: np.random.Generator, start: Neural | None = None
    ) -> "PPO":
        return PPO(Actor(self, game, role, generator, start), Critic(game, self, generator))

    def entropy_weight(self, progress: float) -> float:
        """It changes quickly at first, which leaves time to settle."""
        return between(self.entropy, 1 - max(1 - progress, 0) ** 2)


class Lesson(NamedTuple):
    tape: Tape
    assessment: Assessment
    weights: np.ndarray | float = 1.0  # for each step


class Samples(NamedTuple):
    """One row for each agent at each step."""

    masks: np.ndarray
    actions: np.ndarray
    chances: np.ndarray  # of every action, at the time
    gains: np.ndarray  # of every action, for this role
    surprises: np.ndarray
    weights: np.ndarray


class Penalties(NamedTuple):
    clip: float
    entropy: float
    magnet: float


@kernel
def loss_gradient(
    logits: np.ndarray,
    magnet_logits: np.ndarray,
    samples: Samples,
    rows: np.ndarray,
    penalties: Penalties,
    gradient: np.ndarray,
) -> float:
    """The gradient in the logits of the weighted mean of
    -clipped surrogate - entropy x H(policy) + magnet x KL(policy, magnet). Returns the mean H.

    The surrogate sums over all actions. The surprise corrects the critic on the one taken.
    It overwrites `logits`.
    """
    total_entropy, count = 0.0, logits.shape[1]
    for index, row in enumerate(rows):
        policy, before, gains = gradient[index], samples.chances[row], samples.gains[row]
        total_entropy += softmax(logits[index], samples.masks[row], 1.0, policy)
        taken, mean_gain, mean_cost = samples.actions[row], 0.0, 0.0
        for action in range(count):
            mean_gain += before[action] * gains[action]
            total_entropy -= policy[action] * logits[index, action]
        correction = samples.surprises[row] / before[taken]
        for action in range(count):
            advantage = gains[action] - mean_gain + correction * (action == taken)
            moved = (policy[action] - before[action]) * (1 if advantage > 0 else -1)
            cost = (penalties.entropy + penalties.magnet) * logits[index, action]
            cost -= penalties.magnet * magnet_logits[index, action]
            cost -= advantage * (moved <= penalties.clip * before[action] + CLIP_SLACK)
            mean_cost += policy[action] * cost
            logits[index, action] = cost
        weight = samples.weights[row] / len(rows)
        for action in range(count):
            policy[action] *= weight * (logits[index, action] - mean_cost)
    return total_entropy / len(rows)


class Actor:
    STATE = ("generator", "optimiser", "average")
    count = 1  # of orientations

    def __init__(
        self,
        settings: PPOSettings,
        game: Game,
        role: int,
        generator: np.random.Generator,
        start: Neural | None = None,
    ) -> None:
        self.settings, self.game, self.role, self.generator = settings, game, role, generator
        self._begin(first_network(game, role, settings.network, generator, start))

    def _begin(self, network: Network) -> None:
        self.network, self.average = network, network.clone()
        # Momentum is a lag, and lag makes two learning opponents circle each other.
        self.optimiser = Optimiser(network, self.settings.learning_rate, momentum=0.0)

    def current(self) -> Neural:
        return Neural(self.game, self.role, self.network, 1.0)

    def frozen(self, orientation: int = 0) -> Neural:
        return self._copy(self.network, orientation)

    def averaged(self, orientation: int = 0) -> Neural:
        return self._copy(self.average, orientation)

    def playing(self) -> Policy:
        """A frozen copy, in all its orientations."""
        return self.frozen()

    def _copy(self, network: Network, orientation: int) -> Neural:
        return Neural(self.game, self.role, network.clone(), 1.0)

    @property
    def is_patient(self) -> bool:
        return self.role == ATTACKER and self.settings.patience > 0

    def haste_costs(self, views: np.ndarray) -> np.ndarray:
        """Left alone he spends his snares early, and never learns what a late attack would gain."""
        return np.float32(HASTE_COST) * self.game.hasty_actions(views, self.settings.patience)

    def improve(self, lessons: Sequence[Lesson], progress: float) -> Metrics:
        if not lessons:
            return {}
        settings = self.settings
        parts = zip(*map(self._columns, lessons), strict=True)
        views, *columns = (np.concatenate(part) if part[1:] else part[0] for part in parts)
        samples = Samples(*columns)
        if self.is_patient:
            samples.gains[:] -= self.haste_costs(views)
        choices = rows_with_a_choice(samples.masks)
        penalties = Penalties(settings.clip, settings.entropy_weight(progress), settings.magnet)
        self.optimiser.scale_rate(settings.rate_factor(progress))
        entropies = []
        for _ in range(settings.epochs):
            for rows in minibatches(choices, settings.minibatch, self.generator):
                seen = views.take(rows, axis=0)
                forward = self.network.forward(seen)
                magnet = self.average.scores(seen) if settings.magnet else forward.outputs
                logits, gradient = forward.outputs.copy(), np.empty_like(forward.outputs)
                entropies.append(loss_gradient(logits, magnet, samples, rows, penalties, gradient))
                self.optimiser.step(forward, gradient)
        self.average.follow(self.network, settings.averaging)
        return {"entropy": float(np.mean(entropies))} if entropies else {}

    def _columns(self, lesson: Lesson) -> tuple[np.ndarray, ...]:
        """The views, then the fields of `Samples`."""
        (tape, (gains, surprises), weights), role = lesson, self.role
        views, masks = tape.state.observation(role).values()
        team, sign = self.game.team_sizes[role], SIGNS[role]
        return (
            views,
            masks,
            tape.actions[role].ravel(),
            tape.chances[role].reshape(masks.shape),
            sign * gains[role].reshape(masks.shape),
            sign * surprises.repeat(team),
            np.full(len(surprises), weights, np.float32).repeat(team),
        )


class PPO:
    """An actor and its critic."""

    STATE = ("actor", "critic")

    def __init__(self, actor: Actor, critic: Critic) -> None:
        self.actor, self.critic = actor, critic

    def explorer(self, progress: float) -> Neural:
        return self.actor.current()

    def policy(self) -> Neural:
        return self.actor.frozen()

    def learn(self, tape: Tape, progress: float) -> Metrics:
        return self.study(tape, progress)[1]

    def study(self, tape: Tape, progress: float) -> tuple[Assessment, Metrics]:
        """Learns, and passes on what the critic made of the tape."""
        settings = self.actor.settings
        credit = settings.entropy_credit * settings.entropy_weight(progress)
        credit *= min((CREDIT_STEPS / self.actor.game.max_steps) ** 0.5, 1)
        bonus = entropy_bonus(tape, self.actor.role, credit)
        assessment, metrics = self.critic.study(tape, settings.trace, progress, bonus)
        return assessment, metrics | self.actor.improve([Lesson(tape, assessment)], progress)
