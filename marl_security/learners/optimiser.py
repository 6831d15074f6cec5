"""Adam, on gradients that a learner works out at a network's outputs."""

from typing import Any

import numpy as np

from marl_security.agents.layers import aligned
from marl_security.agents.networks import Network, Pass
from marl_security.base.compiled import kernel

SQUARE_DECAY, EPSILON = 0.99, 1e-8
_UNSCALED = np.ones(1, np.float32)


class Optimiser:
    STATE = ("network", "moments", "steps")

    def __init__(self, network: Network, rate: float, momentum: float = 0.9) -> None:
        self.network, self.full_rate, self.rate, self.momentum = network, rate, rate, momentum
        self.gradient, self.mean, self.square = state = aligned(3, len(network.flat))
        state[:] = 0
        self.named_gradient = network.named(self.gradient)
        self.steps = 0

    def __reduce__(self) -> tuple[Any, ...]:
        state = {"moments": self.moments, "steps": self.steps}
        return type(self), (self.network, self.full_rate, self.momentum), (None, state)

    @property
    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        return self.mean, self.square

    @moments.setter
    def moments(self, moments: tuple[np.ndarray, np.ndarray]) -> None:
        self.mean[:], self.square[:] = moments

    def scale_rate(self, factor: float) -> None:
        self.rate = self.full_rate * factor

    def step(self, forward: Pass, gradient: np.ndarray) -> None:
        for backward in reversed(forward.layers):
            gradient = backward(gradient, self.named_gradient)
        self.steps += 1
        state = self.network.flat[None], self.gradient[None], self.mean[None], self.square[None]
        adam_step(state, self.steps, self.rate, (self.momentum, SQUARE_DECAY), _UNSCALED)

    def regress(self, forward: Pass, columns: np.ndarray, targets: np.ndarray) -> float:
        """One step on the squared error of one output in each row. Returns that error."""
        rows = np.arange(len(targets))
        errors = forward.outputs[rows, columns] - targets
        gradient = np.zeros_like(forward.outputs)
        gradient[rows, columns] = errors / len(rows)
        self.step(forward, gradient)
        return float(errors @ errors) / len(rows)


def adam_step(
    state: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    steps: int,
    rate: float,
    decays: tuple[float, float],
    scales: np.ndarray,
    weight_decay: float = 0.0,
) -> None:
    """AdamW on the weights, the gradient and its two moments, each with a row for each network.

    A row's gradient is first scaled, and is left at zero, ready for the next step.
    """
    spread = (1 - decays[1] ** steps) ** 0.5
    size, shrink = rate * spread / (1 - decays[0] ** steps), 1 - rate * weight_decay
    _adam(*state, scales, np.array([size, *decays, EPSILON * spread, shrink], np.float32))


@kernel
def _adam(
    all_weights: np.ndarray,
    gradients: np.ndarray,
    means: np.ndarray,
    squares: np.ndarray,
    scales: np.ndarray,
    numbers: np.ndarray,
) -> None:
    size, momentum, square_decay, epsilon, shrink = numbers
    for row, scale in enumerate(scales):
        weights, gradient, mean, square = all_weights[row], gradients[row], means[row], squares[row]
        for index in range(len(weights)):
            slope, gradient[index] = scale * gradient[index], 0
            first = slope + momentum * (mean[index] - slope)
            second = slope * slope + square_decay * (square[index] - slope * slope)
            mean[index], square[index] = first, second
            weights[index] = shrink * weights[index] - size * first / (np.sqrt(second) + epsilon)
