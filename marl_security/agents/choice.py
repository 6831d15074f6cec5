"""From scores to probabilities, and from probabilities to actions, always within the mask."""

import math

import numpy as np

from marl_security.base.compiled import rule, short_kernel


@rule
def best_action(scores: np.ndarray, mask: np.ndarray) -> int:
    best, best_score = 0, -math.inf
    for action in range(len(mask)):
        if mask[action] and scores[action] > best_score:
            best, best_score = action, scores[action]
    return best


@rule
def softmax(scores: np.ndarray, mask: np.ndarray, temperature: float, out: np.ndarray) -> float:
    """Fills `out`, and returns the log of the normaliser."""
    top, total = scores[best_action(scores, mask)], np.float32(0)
    for action in range(len(mask)):
        gap = np.float32((scores[action] - top) / temperature)
        out[action] = math.exp(gap) if mask[action] else 0
        total += out[action]
    for action in range(len(mask)):
        out[action] /= total
    return top / temperature + math.log(total)


@short_kernel
def fill_probabilities(
    scores: np.ndarray,
    masks: np.ndarray,
    rows: np.ndarray,
    temperature: float,
    exploration: float,
    out: np.ndarray,
) -> None:
    """`scores[i]` belongs to `rows[i]`. Temperature 0 is greedy; exploration is uniform."""
    for index in range(len(rows)):
        mask, row = masks[rows[index]], out[rows[index]]
        if temperature > 0:
            softmax(scores[index], mask, temperature, row)
        else:
            best = best_action(scores[index], mask)
            for action in range(len(mask)):
                row[action] = action == best
        if exploration > 0:
            share = exploration / mask.sum()
            for action in range(len(mask)):
                row[action] = (1 - exploration) * row[action] + share * mask[action]


@short_kernel
def find_choices(masks: np.ndarray, rows: np.ndarray) -> int:
    found = 0
    for row in range(len(masks)):
        allowed = 0
        for action in range(masks.shape[1]):
            allowed += masks[row, action]
        rows[found] = row
        found += allowed > 1
    return found


def rows_with_a_choice(masks: np.ndarray) -> np.ndarray:
    rows = np.empty(len(masks), np.int64)
    return rows[: find_choices(masks, rows)]


@rule
def drawn_action(probabilities: np.ndarray, draw: float) -> int:
    total, chosen = 0.0, 0
    for action in range(len(probabilities)):
        chosen = action if (probabilities[action] > 0) & (total <= draw) else chosen
        total += probabilities[action]
    return chosen


@short_kernel
def _sample(probabilities: np.ndarray, draws: np.ndarray, actions: np.ndarray) -> None:
    for row in range(len(draws)):
        actions[row] = drawn_action(probabilities[row], draws[row])


def sample(probabilities: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """An action for each row, from its uniform draw."""
    actions = np.empty(len(draws), np.int64)
    _sample(probabilities, draws, actions)
    return actions


@short_kernel
def _fill_best(scores: np.ndarray, masks: np.ndarray, actions: np.ndarray) -> None:
    for row in range(len(actions)):
        actions[row] = best_action(scores[row], masks[row])


def best_actions(scores: np.ndarray, masks: np.ndarray) -> np.ndarray:
    actions = np.empty(len(scores), np.int64)
    _fill_best(scores, masks, actions)
    return actions
