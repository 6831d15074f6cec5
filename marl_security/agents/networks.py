"""Networks from a player's view to one score per action."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

import numpy as np
import torch
from pydantic import Field
from torch import nn
from torch.nn import functional

from marl_security.agents.sparse_layer import sparse_product
from marl_security.base.errors import InputError
from marl_security.base.settings import Settings
from marl_security.envs.features import PLANES, SPARSE, Encoder

ACTIVE_INPUTS = 24  # roughly the squared length of a sparse row; sets the first layer's scale
LEAK = 0.1
ROWS_PER_PASS = 2048  # larger passes fall out of the processor's cache


class NetworkSettings(Settings):
    kind: Literal["sparse", "convolutional"] = "sparse"
    hidden: list[Annotated[int, Field(ge=1, le=4096)]] = Field(
        default=[64, 64], min_length=1, max_length=8
    )
    duelling: bool = False

    @property
    def encoder_name(self) -> str:
        return SPARSE if self.kind == "sparse" else PLANES


def layer_shapes(
    settings: NetworkSettings, inputs: tuple[int, ...], outputs: int
) -> dict[str, tuple[int, ...]]:
    """The shape of each layer's weights."""
    widths = [*settings.hidden, outputs + settings.duelling]
    shapes: dict[str, tuple[int, ...]]
    if (settings.kind == "sparse") != (len(inputs) == 1):
        raise InputError(f"network.kind: '{settings.kind}' cannot read inputs of shape {inputs}.")
    if settings.kind == "sparse":
        shapes = {"sparse": (inputs[0], widths[0])}
    else:
        planes, rows, columns = inputs
        size = min(max((min(rows, columns) + 1) // 2, 2), 4)
        shapes = {"convolution0": (16, planes, size, size), "convolution1": (32, 16, 2, 2)}
        widths.insert(0, 32 * math.ceil(rows / 2) * math.ceil(columns / 2))
    return shapes | {f"dense{i}": (widths[i + 1], widths[i]) for i in range(len(widths) - 1)}


def parameter_shapes(layers: Mapping[str, tuple[int, ...]]) -> dict[str, tuple[int, ...]]:
    biases = {f"{name}_bias": (shape[name == "sparse"],) for name, shape in layers.items()}
    return {**layers, **biases}


class Network(nn.Module):
    """It takes raw views and encodes them itself."""

    def __init__(
        self, settings: NetworkSettings, encoder: Encoder, weights: Mapping[str, np.ndarray]
    ) -> None:
        super().__init__()
        self.settings, self.encoder = settings, encoder
        self.weights = {name: nn.Parameter(torch.tensor(weights[name])) for name in sorted(weights)}
        for name, parameter in self.weights.items():
            self.register_parameter(name, parameter)
        self._dense = [name for name in self.weights if name[:-1] == "dense"]

    @classmethod
    def fresh(
        cls,
        settings: NetworkSettings,
        encoder: Encoder,
        outputs: int,
        generator: np.random.Generator,
    ) -> Self:
        """He initialisation, with a last layer near zero so that no action starts ahead."""
        layers = layer_shapes(settings, encoder.shape, outputs)
        weights = {name: np.zeros(shape) for name, shape in parameter_shapes(layers).items()}
        for name, shape in layers.items():
            fan_in = 4 * ACTIVE_INPUTS if name == "sparse" else math.prod(shape[1:])
            gain = 0.05 if name == list(layers)[-1] else math.sqrt(2)
            weights[name] = generator.normal(0, gain / math.sqrt(fan_in), shape)
        return cls(settings, encoder, {name: w.astype(np.float32) for name, w in weights.items()})

    def arrays(self) -> dict[str, np.ndarray]:
        return {name: weight.detach().numpy() for name, weight in self.weights.items()}

    def clone(self) -> Self:
        return type(self)(self.settings, self.encoder, self.arrays())

    def follow(self, other: "Network", rate: float) -> None:
        """Moves each weight this share of the way to the other's."""
        with torch.no_grad():
            for name, weight in self.weights.items():
                weight.lerp_(other.weights[name], rate)

    def forward(self, views: Any) -> torch.Tensor:
        inputs, weights = self.encoder.encode(views), self.weights
        if self.settings.kind == "sparse":
            values = self._activate(
                sparse_product(inputs, weights["sparse"]).add_(weights["sparse_bias"])
            )
        else:
            values = self._convolve(torch.from_numpy(inputs))
        for name in self._dense:
            values = functional.linear(values, weights[name], weights[f"{name}_bias"])
            if name != self._dense[-1]:
                values = self._activate(values)
        if self.settings.duelling:
            advantages = values[:, 1:]
            return values[:, :1] + advantages - advantages.mean(dim=1, keepdim=True)
        return values

    def scores(self, views: Any) -> np.ndarray:
        """The outputs for any number of views, without gradients."""
        with torch.no_grad():
            if not isinstance(views, np.ndarray) or len(views) <= ROWS_PER_PASS:
                return self.forward(views).numpy()
            parts = np.array_split(views, math.ceil(len(views) / ROWS_PER_PASS))
            return np.concatenate([self.forward(part).numpy() for part in parts])

    def _activate(self, values: torch.Tensor) -> torch.Tensor:
        """Plain rectifiers on sparse inputs tend to die early in training."""
        return functional.leaky_relu_(values, LEAK if self.settings.kind == "sparse" else 0.0)

    def _convolve(self, planes: torch.Tensor) -> torch.Tensor:
        """Padded as 'same' convolutions are, so the last row and column count."""
        for name, stride in (("convolution0", 1), ("convolution1", 2)):
            weight, padding = self.weights[name], []
            for length in planes.shape[:1:-1]:
                missing = (math.ceil(length / stride) - 1) * stride + weight.shape[-1] - length
                padding += [missing // 2, missing - missing // 2]
            padded = functional.pad(planes, padding)
            planes = functional.conv2d(padded, weight, self.weights[f"{name}_bias"], stride).relu()
        return planes.flatten(1)
