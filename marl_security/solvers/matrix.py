"""Zero-sum matrix games."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import linprog


class Equilibrium(NamedTuple):
    row: np.ndarray
    column: np.ndarray
    value: float  # to the row player, who maximises


def solve_zero_sum(payoffs: np.ndarray) -> Equilibrium:
    """One linear program; the column player's strategy is its dual."""
    rows, columns = payoffs.shape
    scaled = (payoffs - payoffs.min()) / (np.ptp(payoffs) or 1.0)
    result = linprog(
        c=np.append(np.zeros(rows), -1.0),
        A_ub=np.hstack([-scaled.T, np.ones((columns, 1))]),
        b_ub=np.zeros(columns),
        A_eq=np.append(np.ones(rows), 0.0)[None],
        b_eq=[1.0],
        bounds=[(0, None)] * rows + [(None, None)],
        method="highs",
    )
    if not result.success:
        raise ArithmeticError(f"The matrix game's linear program failed: {result.message}")
    row, column = _distribution(result.x[:rows]), _distribution(-result.ineqlin.marginals)
    return Equilibrium(row, column, float(row @ payoffs @ column))


def _distribution(weights: np.ndarray) -> np.ndarray:
    cleaned = np.where(weights > 1e-9, weights, 0.0)
    return cleaned / cleaned.sum()
