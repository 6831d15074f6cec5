"""Layers on NumPy arrays. Each returns its outputs and the function that works back from them.

A policy's passes are small and many. Torch's overhead on those outweighs the arithmetic, and it
holds the interpreter's lock, so only the convolutions use it.
"""

import math
from collections.abc import Callable, Mapping

import numpy as np

from marl_security.agents.layer_kernels import finish_rows, spread_rows, sum_rows, unfinish_rows
from marl_security.envs.features import Sparse

Weights = Mapping[str, np.ndarray]
# Takes the gradient at the outputs, which it may change, and arrays of zeros for those of the
# weights. Returns the gradient at the inputs, or nothing useful in a first layer.
Backward = Callable[[np.ndarray, Weights], np.ndarray]
LINE = 16  # floats in a cache line


def aligned(*shape: int) -> np.ndarray:
    """An empty array that starts on a cache line, so that no vector straddles two."""
    size = math.prod(shape)
    spare = np.empty(size + LINE, np.float32)
    first = -spare.__array_interface__["data"][0] // 4 % LINE
    return spare[first : first + size].reshape(shape)


def dense(
    inputs: np.ndarray, weights: Weights, name: str, leak: float
) -> tuple[np.ndarray, Backward]:
    """A leak of 1 leaves the layer linear."""
    outputs = inputs @ weights[name].T
    finish_rows(outputs, weights[f"{name}_bias"], np.float32(leak))

    def backward(gradient: np.ndarray, into: Weights) -> np.ndarray:
        unfinish_rows(gradient, outputs, np.float32(leak), into[f"{name}_bias"])
        np.matmul(gradient.T, inputs, out=into[name])
        return gradient @ weights[name]

    return outputs, backward


def sparse(inputs: Sparse, weights: Weights, leak: float) -> tuple[np.ndarray, Backward]:
    """Its cost follows the number of nonzero inputs."""
    outputs = aligned(len(inputs.starts) - 1, len(weights["sparse_bias"]))
    sum_rows(inputs, weights["sparse"], weights["sparse_bias"], np.float32(leak), outputs)

    def backward(gradient: np.ndarray, into: Weights) -> np.ndarray:
        spread_rows(
            inputs, outputs, np.float32(leak), gradient, into["sparse"], into["sparse_bias"]
        )
        return gradient

    return outputs, backward


def convolutions(inputs: np.ndarray, weights: Weights) -> tuple[np.ndarray, Backward]:
    """Two rectified layers, padded as 'same' convolutions are, so the last row and column count."""
    import torch
    from torch.nn import functional

    names = [name for name in weights if name.startswith("convolution")]
    leaves = {name: torch.from_numpy(weights[name]).requires_grad_() for name in names}
    planes = torch.from_numpy(inputs)
    with torch.enable_grad():
        for name, stride in (("convolution0", 1), ("convolution1", 2)):
            weight, padding = leaves[name], []
            for length in planes.shape[:1:-1]:
                missing = (math.ceil(length / stride) - 1) * stride + weight.shape[-1] - length
                padding += [missing // 2, missing - missing // 2]
            padded = functional.pad(planes, padding)
            planes = functional.conv2d(padded, weight, leaves[f"{name}_bias"], stride).relu()
        outputs = planes.flatten(1)

    def backward(gradient: np.ndarray, into: Weights) -> np.ndarray:
        found = torch.autograd.grad(outputs, list(leaves.values()), torch.from_numpy(gradient))
        for name, slope in zip(names, found, strict=True):
            into[name][:] = slope.numpy()
        return gradient

    return outputs.detach().numpy(), backward


def duel(inputs: np.ndarray) -> tuple[np.ndarray, Backward]:
    """The first column is a value; the rest are advantages, less their mean."""
    actions = inputs.shape[1] - 1
    mixing = np.eye(actions + 1, actions, -1, np.float32) - np.float32(1 / actions)
    mixing[0] = 1
    return inputs @ mixing, lambda gradient, _: gradient @ mixing.T
