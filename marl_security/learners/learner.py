"""What the learners share: their seam, their settings and lambda returns."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Protocol

import numpy as np
import torch
from pydantic import Field

from marl_security.agents.networks import Network, NetworkSettings
from marl_security.agents.neural import Neural
from marl_security.base.compiled import kernel
from marl_security.base.settings import Settings
from marl_security.envs.game import Game
from marl_security.learners.optimiser import Optimiser
from marl_security.rollouts.tape import END, Tape

Share = Annotated[float, Field(ge=0, le=1)]
Rate = Annotated[float, Field(gt=0, le=1)]
Count = Annotated[int, Field(ge=1, le=10**13)]
BatchSize = Annotated[int, Field(ge=2, le=65_536)]
Metrics = dict[str, float]


class Learner(Protocol):
    """`progress` runs from 0 to 1 over the budget, and drives every schedule."""

    def explorer(self, progress: float) -> Neural:
        """The policy that gathers the next batch."""

    def learn(self, tape: Tape, progress: float) -> Metrics: ...

    def policy(self) -> Neural:
        """A frozen copy of what has been learned."""


class LearnerSettings(Settings):
    network: NetworkSettings
    episodes_per_batch: BatchSize
    minibatch: BatchSize
    learning_rate: Rate
    final_rate_share: Share = 0.05  # the rate falls in a line to this share of itself

    def rate_factor(self, progress: float) -> float:
        return between((1, self.final_rate_share), progress)


def between(ends: tuple[float, float], progress: float) -> float:
    return ends[0] + (ends[1] - ends[0]) * min(progress, 1.0)


def first_network(
    game: Game,
    role: int,
    settings: NetworkSettings,
    generator: np.random.Generator,
    start: Neural | None,
) -> Network:
    """The starting policy's layers and weights, now reading this game; or else a new network."""
    settings = start.network.settings if start else settings
    encoder = game.encoder(settings.encoder_name, role)
    if start:
        return Network(settings, encoder, start.network.weights)
    return Network.fresh(settings, encoder, game.action_counts[role], generator)


def fresh_tensors(
    shapes: Mapping[str, tuple[int, ...]], generator: np.random.Generator
) -> dict[str, torch.Tensor]:
    """Weights for a torch network. Biases are zero, and the layer named 'last' starts small."""
    tensors = {}
    for name, shape in shapes.items():
        gain = 0.0 if name.endswith("_bias") else 0.1 if name == "last" else 1.0
        weight = generator.normal(0, gain / np.sqrt(np.prod(shape[1:])), shape)
        tensors[name] = torch.tensor(weight, dtype=torch.float32, requires_grad=True)
    return tensors


class QSettings(LearnerSettings):
    """Each pair gives the value at the start and at the end."""

    exploration: tuple[Share, Share]  # the chance of a uniformly random action
    temperature: tuple[Share, Share] = (0.0, 0.0)  # of a softmax over values; 0 is greedy
    discount: Share


class QLearner:
    """The part that both forms of DQN share: a network of action values, and exploration."""

    STATE: tuple[str, ...] = ("generator", "optimiser")

    def __init__(
        self,
        settings: QSettings,
        game: Game,
        role: int,
        generator: np.random.Generator,
        start: Neural | None,
    ) -> None:
        self.settings, self.game, self.role, self.generator = settings, game, role, generator
        self.network = first_network(game, role, settings.network, generator, start)
        self.optimiser = Optimiser(self.network, settings.learning_rate)

    def explorer(self, progress: float) -> Neural:
        exploration = between(self.settings.exploration, progress)
        temperature = between(self.settings.temperature, progress)
        return Neural(self.game, self.role, self.network, temperature, exploration)

    def policy(self) -> Neural:
        return Neural(self.game, self.role, self.network.clone(), 0.0, scores_are_values=True)


def minibatches(
    rows: np.ndarray, size: int, generator: np.random.Generator
) -> Iterator[np.ndarray]:
    """The rows shuffled and split evenly, near this size."""
    if len(rows):
        yield from np.array_split(generator.permutation(rows), max(round(len(rows) / size), 1))


def lambda_returns(
    rewards: np.ndarray, values: np.ndarray, following: np.ndarray, trace: float, discount: float
) -> np.ndarray:
    """`trace` is lambda. An episode's end is a true ending, worth 0."""
    returns = np.empty(len(rewards), np.float32)
    _fill_returns(rewards.astype(np.float32), values, following, trace, discount, returns)
    return returns


@kernel
def _fill_returns(
    rewards: np.ndarray,
    values: np.ndarray,
    following: np.ndarray,
    trace: float,
    discount: float,
    returns: np.ndarray,
) -> None:
    for row in range(len(rewards) - 1, -1, -1):
        after = following[row]
        rest = 0.0 if after == END else trace * returns[after] + (1 - trace) * values[after]
        returns[row] = rewards[row] + discount * rest
