"""The compiled arithmetic of the layers. Every unit is a leaky rectifier."""

import numpy as np

from marl_security.base.compiled import kernel, rule
from marl_security.base.lanes import (
    NARROW,
    Lanes,
    across_a_row,
    add_product,
    add_up,
    leaky,
    load,
    narrow,
    store,
)
from marl_security.envs.features import Sparse

ONE = np.float32(1)


@across_a_row
@rule
def _sum_row(
    zeros: Lanes,
    unit: int,
    inputs: Sparse,
    row: int,
    matrix: np.ndarray,
    bias: np.ndarray,
    leak: np.float32,
    outputs: np.ndarray,
) -> None:
    total, width = load(zeros, bias, unit), len(bias)
    for entry in range(np.uint64(inputs.starts[row]), np.uint64(inputs.starts[row + 1])):
        weights = load(zeros, matrix, inputs.columns[entry] * width + unit)
        total = add_product(total, inputs.values[entry], weights)
    store(leaky(total, total, leak), outputs, row * width + unit)


@kernel
def sum_rows(
    inputs: Sparse, matrix: np.ndarray, bias: np.ndarray, leak: np.float32, outputs: np.ndarray
) -> None:
    """A sparse layer. Its matrix has a row for each input. Arrays may come flattened."""
    for row in range(len(inputs.starts) - 1):
        _sum_row(len(bias), inputs, row, matrix, bias, leak, outputs)


@rule
def _unfinished(
    zeros: Lanes,
    unit: int,
    row: int,
    outputs: np.ndarray,
    leak: np.float32,
    gradient: np.ndarray,
    of_bias: np.ndarray,
) -> Lanes:
    """The slopes before the rectifier, which it also adds to the bias's."""
    place = row * len(of_bias) + unit
    slopes = leaky(load(zeros, gradient, place), load(zeros, outputs, place), leak)
    store(add_product(load(zeros, of_bias, unit), ONE, slopes), of_bias, unit)
    return slopes


@across_a_row
@rule
def _spread_row(
    zeros: Lanes,
    unit: int,
    inputs: Sparse,
    row: int,
    outputs: np.ndarray,
    leak: np.float32,
    gradient: np.ndarray,
    of_matrix: np.ndarray,
    of_bias: np.ndarray,
) -> None:
    slopes = _unfinished(zeros, unit, row, outputs, leak, gradient, of_bias)
    for entry in range(np.uint64(inputs.starts[row]), np.uint64(inputs.starts[row + 1])):
        place = inputs.columns[entry] * len(of_bias) + unit
        total = add_product(load(zeros, of_matrix, place), inputs.values[entry], slopes)
        store(total, of_matrix, place)


@kernel
def spread_rows(
    inputs: Sparse,
    outputs: np.ndarray,
    leak: np.float32,
    gradient: np.ndarray,
    of_matrix: np.ndarray,
    of_bias: np.ndarray,
) -> None:
    """Adds a sparse layer's gradients to the last two."""
    for row in range(len(outputs)):
        _spread_row(len(of_bias), inputs, row, outputs, leak, gradient, of_matrix, of_bias)


@across_a_row
@rule
def _finish_row(
    zeros: Lanes, unit: int, row: int, outputs: np.ndarray, bias: np.ndarray, leak: np.float32
) -> None:
    place = row * len(bias) + unit
    total = add_product(load(zeros, outputs, place), ONE, load(zeros, bias, unit))
    store(leaky(total, total, leak), outputs, place)


@kernel
def finish_rows(outputs: np.ndarray, bias: np.ndarray, leak: np.float32) -> None:
    """Adds the bias and rectifies, in place."""
    for row in range(outputs.size // len(bias)):
        _finish_row(len(bias), row, outputs, bias, leak)


@across_a_row
@rule
def _unfinish_row(
    zeros: Lanes,
    unit: int,
    row: int,
    outputs: np.ndarray,
    leak: np.float32,
    gradient: np.ndarray,
    of_bias: np.ndarray,
) -> None:
    slopes = _unfinished(zeros, unit, row, outputs, leak, gradient, of_bias)
    store(slopes, gradient, row * len(of_bias) + unit)


@kernel
def unfinish_rows(
    gradient: np.ndarray, outputs: np.ndarray, leak: np.float32, of_bias: np.ndarray
) -> None:
    for row in range(len(outputs)):
        _unfinish_row(len(of_bias), row, outputs, leak, gradient, of_bias)


@kernel
def multiply_rows(inputs: np.ndarray, matrix: np.ndarray, width: int, outputs: np.ndarray) -> None:
    """inputs x the transposed matrix, all flattened, for jobs too small to hand to BLAS."""
    whole, units = width - width % NARROW, len(matrix) // width
    for row in range(len(inputs) // width):
        for unit in range(units):
            lanes = narrow()
            for first in range(0, whole, NARROW):
                weights = load(lanes, matrix, unit * width + first)
                lanes = add_product(lanes, load(lanes, inputs, row * width + first), weights)
            total = add_up(lanes)
            for rest in range(whole, width):
                total += inputs[row * width + rest] * matrix[unit * width + rest]
            outputs[row * units + unit] = total
