"""Networks from a player's view to one score per action."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field

from marl_security.agents import layers
from marl_security.base.errors import InputError
from marl_security.base.settings import Settings
from marl_security.envs.features import PLANES, SPARSE, Encoder
from marl_security.envs.patrol.local_encoder import LOCAL

ACTIVE_INPUTS = 24  # roughly the squared length of a sparse row; sets the first layer's scale
LEAK = 0.1  # plain rectifiers on sparse inputs tend to die early in training
ROWS_PER_PASS = 1024  # larger passes fall out of the processor's cache


class NetworkSettings(Settings):
    kind: Literal["sparse", "local", "convolutional"] = "sparse"
    hidden: list[Annotated[int, Field(ge=1, le=4096)]] = Field(
        default=[64, 64], min_length=1, max_length=8
    )
    duelling: bool = False

    @property
    def encoder_name(self) -> str:
        return {"sparse": SPARSE, "local": LOCAL, "convolutional": PLANES}[self.kind]

    @property
    def is_sparse(self) -> bool:
        return self.kind != "convolutional"


def layer_shapes(
    settings: NetworkSettings, inputs: tuple[int, ...], outputs: int
) -> dict[str, tuple[int, ...]]:
    """The shape of each layer's weights."""
    widths = [*settings.hidden, outputs + settings.duelling]
    shapes: dict[str, tuple[int, ...]]
    if settings.is_sparse != (len(inputs) == 1):
        raise InputError(f"network.kind: '{settings.kind}' cannot read inputs of shape {inputs}.")
    if settings.is_sparse:
        shapes = {"sparse": (inputs[0], widths[0])}
    else:
        planes, rows, columns = inputs
        size = min(max((min(rows, columns) + 1) // 2, 2), 4)
        shapes = {"convolution0": (16, planes, size, size), "convolution1": (32, 16, 2, 2)}
        widths.insert(0, 32 * math.ceil(rows / 2) * math.ceil(columns / 2))
    return shapes | {f"dense{i}": (widths[i + 1], widths[i]) for i in range(len(widths) - 1)}


def parameter_shapes(weights: Mapping[str, tuple[int, ...]]) -> dict[str, tuple[int, ...]]:
    biases = {f"{name}_bias": (shape[name == "sparse"],) for name, shape in weights.items()}
    return {**weights, **biases}


class Pass(NamedTuple):
    outputs: np.ndarray
    layers: list[layers.Backward]


class Network:
    """It takes raw views and encodes them itself. Its weights are parts of one flat array."""

    STATE = ("values",)

    def __init__(
        self, settings: NetworkSettings, encoder: Encoder, weights: layers.Weights
    ) -> None:
        self.settings, self.encoder = settings, encoder
        self._places, size = {}, 0
        for name in sorted(weights):
            self._places[name] = slice(size, size + weights[name].size), weights[name].shape
            size += math.ceil(weights[name].size / layers.LINE) * layers.LINE
        self.flat = layers.aligned(size)
        self.flat[:] = 0
        self.weights = self.named(self.flat)
        for name, weight in self.weights.items():
            weight[:] = weights[name]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.settings, self.encoder, self.weights)

    @property
    def values(self) -> np.ndarray:
        return self.flat

    @values.setter
    def values(self, values: np.ndarray) -> None:
        self.flat[:] = values

    @cached_property
    def stack(self) -> np.ndarray:
        """For each layer of a sparse network: where its matrix and bias start, and its units."""
        names = ["sparse", *(f"dense{number}" for number in range(len(self.settings.hidden)))]
        places = [(self._places[name], self._places[f"{name}_bias"]) for name in names]
        return np.array([(m[0].start, bias[0].start, bias[1][0]) for m, bias in places])

    def named(self, flat: np.ndarray) -> dict[str, np.ndarray]:
        return {name: flat[place].reshape(shape) for name, (place, shape) in self._places.items()}

    @classmethod
    def fresh(
        cls,
        settings: NetworkSettings,
        encoder: Encoder,
        outputs: int,
        generator: np.random.Generator,
    ) -> Self:
        """He initialisation, with a last layer near zero so that no action starts ahead."""
        shapes = layer_shapes(settings, encoder.shape, outputs)
        weights = {name: np.zeros(shape) for name, shape in parameter_shapes(shapes).items()}
        for name, shape in shapes.items():
            fan_in = 4 * ACTIVE_INPUTS if name == "sparse" else math.prod(shape[1:])
            gain = 0.05 if name == list(shapes)[-1] else math.sqrt(2)
            weights[name] = generator.normal(0, gain / math.sqrt(fan_in), shape)
        return cls(settings, encoder, weights)

    def clone(self) -> Self:
        return type(self)(self.settings, self.encoder, self.weights)

    def scaled(self, factor: float) -> Self:
        """A copy whose outputs are this many times as large."""
        last = max(name for name in self.weights if name[:-1] == "dense")
        changed = {name: factor * self.weights[name] for name in (last, f"{last}_bias")}
        return type(self)(self.settings, self.encoder, self.weights | changed)

    def follow(self, other: "Network", rate: float) -> None:
        """Moves each weight this share of the way to the other's."""
        self.flat += np.float32(rate) * (other.flat - self.flat)

    def forward(self, views: Any) -> Pass:
        inputs, is_sparse = self.encoder.encode(views), self.settings.is_sparse
        if is_sparse:
            values, backward = layers.sparse(inputs, self.weights, LEAK)
        else:
            values, backward = layers.convolutions(inputs, self.weights)
        way_back = [backward]
        leaks = [LEAK if is_sparse else 0.0] * (len(self.settings.hidden) - is_sparse) + [1.0]
        for number, leak in enumerate(leaks):
            values, backward = layers.dense(values, self.weights, f"dense{number}", leak)
            way_back.append(backward)
        if self.settings.duelling:
            values, backward = layers.duel(values)
            way_back.append(backward)
        return Pass(values, way_back)

    def scores(self, views: Any) -> np.ndarray:
        """The outputs for any number of views."""
        if not isinstance(views, np.ndarray) or len(views) <= ROWS_PER_PASS:
            return self.forward(views).outputs
        parts = np.array_split(views, math.ceil(len(views) / ROWS_PER_PASS))
        return np.concatenate([self.forward(part).outputs for part in parts])
