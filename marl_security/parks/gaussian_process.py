"""A Gaussian process for the log chance of an attack: a curve for each feature, plus a map.

The map takes up haunts that no feature shows. A cell's findings are Poisson, with a mean of that
chance times the chances of detection. How far each part may vary is learned too, by MacKay's rule.
"""

import numpy as np
from scipy.spatial.distance import cdist

from marl_security.base.seeds import Seed
from marl_security.parks.history import History

# Prior standard deviations. A curve's length is in those of its feature, and the map's in cells.
LEVEL, SLOPE, CURVE, HAUNT, MEMORY = 5.0, 0.15, 0.35, 0.6, 0.5
CURVE_LENGTH, LEAST_HAUNT_LENGTH = 0.8, 2.0
CURVE_KNOTS, MAP_KNOTS = 10, 300
ROUNDS, SETTLING_ROUNDS = 14, 4


class GaussianProcess:
    def __init__(self, history: History, detection: np.ndarray, seed: Seed) -> None:
        curves = [np.hstack([SLOPE * x, CURVE * _curve(x)]) for x in history.features.T[..., None]]
        parts = [*curves, HAUNT * _map(history.places, seed)]
        bases = np.hstack([np.full((len(history.places), 1), LEVEL), *parts])
        groups = np.repeat(np.arange(1 + len(parts)), [1, *(part.shape[1] for part in parts)])
        usual = history.found.sum() / detection.sum()
        found, expected = history.found.sum(axis=0), usual * detection.sum(axis=0)
        weights, covariance = poisson_weights(bases, found, expected, groups)
        self.chance = usual * np.exp(bases @ weights + (bases @ covariance * bases).sum(axis=1) / 2)
        expected = (self.chance * detection)[1:].ravel()
        self.memory = poisson_weights(
            _recent(history)[:-1].reshape(-1, 3), history.found[1:].ravel(), expected
        )[0]

    def scores(self, history: History) -> np.ndarray:
        """The chance of an attack in the next period."""
        return np.tanh(self.chance * np.exp(_recent(history)[-1] @ self.memory))


def poisson_weights(
    bases: np.ndarray, counts: np.ndarray, expected: np.ndarray, groups: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The likeliest weights, and their covariance, if counts have means of expected x exp(sum).

    Each weight is standard normal beforehand. With `groups`, each group's variance is learned.
    """
    bases, counts, expected = (array[expected > 0] for array in (bases, counts, expected))
    weights, pull = np.zeros(bases.shape[1]), np.ones(bases.shape[1])
    for round_ in range(ROUNDS):
        means = expected * np.exp(bases @ weights)
        covariance = np.linalg.inv(bases.T @ (bases * means[:, None]) + np.diag(pull))
        step = covariance @ (bases.T @ (counts - means) - pull * weights)
        weights += step / max(abs(bases @ step).max(initial=0) / 2, 1)
        if groups is not None and round_ >= SETTLING_ROUNDS:
            used = np.bincount(groups, 1 - pull * covariance.diagonal())
            pull = ((used + 1) / (np.bincount(groups, weights**2) + 1))[groups]
    return weights, covariance


def _recent(history: History) -> np.ndarray:
    """(period, cell, input): what that period tells of the next."""
    inputs = np.ones(history.effort.shape), history.found, np.log1p(history.effort)
    return MEMORY * np.stack(inputs, axis=2)


def _curve(feature: np.ndarray) -> np.ndarray:
    return _bases(feature, np.linspace(feature.min(0), feature.max(0), CURVE_KNOTS), CURVE_LENGTH)


def _map(places: np.ndarray, seed: Seed) -> np.ndarray:
    knots = seed.generator().permutation(places)[:MAP_KNOTS]
    gaps = cdist(knots[:1], places)
    cell = gaps[gaps > 0].min(initial=gaps.max() + 1)
    return _bases(places, knots, cell * max((len(places) / len(knots)) ** 0.5, LEAST_HAUNT_LENGTH))


def _bases(points: np.ndarray, knots: np.ndarray, length: float) -> np.ndarray:
    """Nyström's: standard normal weights on them give a squared-exponential process."""

    def kernel(rows: np.ndarray) -> np.ndarray:
        return np.exp(-cdist(rows, knots, "sqeuclidean") / (2 * length**2))

    variances, directions = np.linalg.eigh(kernel(knots))
    kept = variances > variances.max() / 1000
    bases = kernel(points) @ directions[:, kept] / np.sqrt(variances[kept])
    return bases - bases.mean(axis=0)
