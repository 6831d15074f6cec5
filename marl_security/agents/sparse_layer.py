"""A linear layer whose cost follows the number of nonzero inputs."""

from typing import Any

import numpy as np
import torch

from marl_security.base.compiled import kernel
from marl_security.envs.features import Sparse


def sparse_product(inputs: Sparse, weight: torch.Tensor) -> torch.Tensor:
    """`inputs @ weight`, differentiable in `weight`."""
    if torch.is_grad_enabled():
        return _SparseProduct.apply(weight, inputs)
    return _multiply(inputs, weight)


def _multiply(rows: Sparse, matrix: torch.Tensor) -> torch.Tensor:
    used = rows.starts[-1]
    return torch.embedding_bag(
        matrix.detach(),
        torch.from_numpy(rows.columns[:used]),
        torch.from_numpy(rows.starts),
        per_sample_weights=torch.from_numpy(rows.values[:used]),
        include_last_offset=True,
    )[0]


class _SparseProduct(torch.autograd.Function):
    """Torch's own backward pass sorts the entries; a counting transpose is several times faster."""

    @staticmethod
    def forward(context: Any, weight: torch.Tensor, inputs: Sparse) -> torch.Tensor:
        context.inputs, context.width = inputs, len(weight)
        return _multiply(inputs, weight)

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None]:
        inputs = context.inputs
        used = inputs.starts[-1]
        starts = np.zeros(context.width + 2, np.int32)
        transposed = Sparse(starts, np.empty(used, np.int32), np.empty(used, np.float32))
        _transpose(inputs, transposed)
        return _multiply(transposed._replace(starts=starts[:-1]), gradient.contiguous()), None


@kernel
def _transpose(rows: Sparse, out: Sparse) -> None:
    """`out.starts` comes as zeros, one longer than it needs to be."""
    for entry in range(len(out.columns)):
        out.starts[np.uint64(rows.columns[entry] + 2)] += 1
    for column in range(2, len(out.starts)):
        out.starts[column] += out.starts[column - 1]
    for row in range(len(rows.starts) - 1):
        for entry in range(np.uint64(rows.starts[row]), np.uint64(rows.starts[row + 1])):
            cursor = np.uint64(rows.columns[entry] + 1)
            place = np.uint64(out.starts[cursor])
            out.starts[cursor] += 1
            out.columns[place] = row
            out.values[place] = rows.values[entry]
