"""Many small networks of one shape, which run and learn as one batch.

Torch's autograd costs more than the arithmetic of these layers, so the way back is written out.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from marl_security.agents.layers import LINE, aligned
from marl_security.base.compiled import short_kernel
from marl_security.learners.optimiser import adam_step

SQUARE_DECAY = 0.999
NO_DROPOUT: np.ndarray = np.empty((0, 0, 0), np.uint16)


class Shape(NamedTuple):
    """Leaky rectifiers, then a linear layer. Dropout spares the first layer and the last."""

    widths: Sequence[int]
    leak: float
    dropout: float = 0.0

    def places(self) -> list[tuple[int, int, int, int]]:
        """In a member's row of weights: each layer's start, its bias's start, and its widths."""
        found, start = [], 0
        for inputs, outputs in pairwise(self.widths):
            found.append((start, start + inputs * outputs, inputs, outputs))
            start += -(-(inputs + 1) * outputs // LINE) * LINE
        return found

    def zeros(self, members: int) -> np.ndarray:
        _, bias, _, outputs = self.places()[-1]
        weights = aligned(members, -(-(bias + outputs) // LINE) * LINE)
        weights[:] = 0
        return weights


class Pass:
    """Runs each row of `weights` on its own rows of `inputs`. Dropout needs a generator."""

    def __init__(
        self,
        shape: Shape,
        weights: np.ndarray,
        inputs: np.ndarray,
        generator: np.random.Generator | None = None,
    ) -> None:
        self._layers: list[tuple] = []
        values, places = np.asarray(inputs, np.float32), shape.places()
        for number, (start, bias, fan_in, fan_out) in enumerate(places):
            matrices = weights[:, start:bias].reshape(-1, fan_in, fan_out)
            outputs, is_last = _product(values, matrices), number == len(places) - 1
            leak, scale, luck = np.float32(1 if is_last else shape.leak), np.float32(1), NO_DROPOUT
            if generator and shape.dropout and number and not is_last:
                bits = generator.bit_generator.random_raw(outputs.size // 4 + 1).view(np.uint16)
                luck, scale = (
                    bits[: outputs.size].reshape(outputs.shape),
                    scale / (1 - shape.dropout),
                )
            _activate(outputs, weights, bias, leak, scale, luck, np.uint16(shape.dropout * 2**16))
            self._layers.append((values, matrices, outputs, start, bias, leak, scale))
            values = outputs
        self.outputs = values

    def backward(self, slopes: np.ndarray, into: np.ndarray | None = None) -> np.ndarray:
        """From the gradient at the outputs to that of the weights, written `into` an array like
        them; or, without one, to that at the inputs."""
        slopes = np.array(slopes, np.float32, order="C")
        for inputs, matrices, outputs, start, bias, leak, scale in reversed(self._layers):
            sums = np.zeros((len(outputs), outputs.shape[2]), np.float32)
            _deactivate(slopes, outputs, leak, scale, sums)
            if into is not None:
                into[:, bias : bias + sums.shape[1]] = sums
                np.matmul(inputs.mT, slopes, out=into[:, start:bias].reshape(matrices.shape))
                if not start:
                    return into
            slopes = _product(slopes, matrices.mT)
        return slopes


class Ensemble:
    """It starts as torch's linear layers do, and learns by AdamW."""

    STATE = ("weights", "mean", "square", "steps")

    def __init__(
        self,
        shape: Shape,
        members: int,
        generator: np.random.Generator,
        *,
        rate: float,
        momentum: float = 0.9,
        decay: float = 0.0,
        longest: float = 1e30,  # a cap on the length of each member's gradient
    ) -> None:
        self.shape, self.rate, self.momentum = shape, rate, momentum
        self.decay, self.longest, self.steps = decay, longest, 0
        self.weights, self.gradient, self.mean, self.square = (shape.zeros(members) for _ in "wgms")
        for start, bias, inputs, outputs in shape.places():
            layer = self.weights[:, start : bias + outputs]
            layer[:] = generator.uniform(-1, 1, layer.shape) / inputs**0.5

    def forward(self, inputs: np.ndarray, generator: np.random.Generator | None = None) -> Pass:
        return Pass(self.shape, self.weights, inputs, generator)

    def learn(self, forward: Pass, slopes: np.ndarray) -> None:
        gradient = forward.backward(slopes, self.gradient)
        lengths = np.sqrt(np.vecdot(gradient, gradient))
        self.steps += 1
        clipping = (self.longest / np.maximum(lengths, self.longest)).astype(np.float32)
        state, decays = (
            (self.weights, gradient, self.mean, self.square),
            (self.momentum, SQUARE_DECAY),
        )
        adam_step(state, self.steps, self.rate, decays, clipping, self.decay)


def _product(rows: np.ndarray, matrices: np.ndarray) -> np.ndarray:
    """NumPy's matmul is slow where it has nothing to sum."""
    if rows.shape[-1] > 1:
        return rows @ matrices
    outputs = np.empty((len(matrices), rows.shape[-2], matrices.shape[2]), np.float32)
    _outer(rows.reshape(-1, rows.shape[-2]), matrices[:, 0].copy(), outputs)
    return outputs


@short_kernel
def _outer(columns: np.ndarray, rows: np.ndarray, outputs: np.ndarray) -> None:
    """One column may serve all the members."""
    for member in range(len(outputs)):
        factors = rows[member]
        for row in range(outputs.shape[1]):
            value, products = columns[member % len(columns), row], outputs[member, row]
            for unit in range(len(products)):
                products[unit] = value * factors[unit]


@short_kernel
def _activate(
    outputs: np.ndarray,
    weights: np.ndarray,
    first_bias: int,
    leak: np.float32,
    scale: np.float32,
    luck: np.ndarray,
    dropped_below: np.uint16,
) -> None:
    for member in range(len(outputs)):
        bias = weights[member, first_bias:]
        for row in range(outputs.shape[1]):
            values = outputs[member, row]
            for unit in range(len(values)):
                value = values[unit] + bias[unit]
                values[unit] = value if value > 0 else leak * value
            if len(luck):
                draws = luck[member, row]
                for unit in range(len(values)):
                    values[unit] *= scale if draws[unit] >= dropped_below else np.float32(0)


@short_kernel
def _deactivate(
    slopes: np.ndarray, outputs: np.ndarray, leak: np.float32, scale: np.float32, sums: np.ndarray
) -> None:
    """Under dropout, an output of exactly 0 was dropped."""
    at_zero = leak if scale == 1 else np.float32(0)
    for member in range(len(outputs)):
        total = sums[member]
        for row in range(outputs.shape[1]):
            own, values = slopes[member, row], outputs[member, row]
            for unit in range(len(values)):
                below = leak * scale if values[unit] < 0 else at_zero
                slope = own[unit] * (scale if values[unit] > 0 else below)
                own[unit] = slope
                total[unit] += slope
