"""A patrol policy as arrays, so that compiled code can ask it for its chances."""

from typing import Any, NamedTuple

import numpy as np

from marl_security.agents.choice import fill_probabilities, find_choices
from marl_security.agents.layer_kernels import finish_rows, multiply_rows, sum_rows
from marl_security.agents.layers import aligned
from marl_security.agents.mixtures import Mixture, PerMode
from marl_security.agents.networks import LEAK
from marl_security.agents.neural import Neural
from marl_security.agents.policy import Policy
from marl_security.agents.scripted import ManyPlans, Plan, Scripted
from marl_security.base.compiled import kernel, rule
from marl_security.base.lanes import copy_row
from marl_security.envs.features import Sparse
from marl_security.envs.game import ATTACKER, Game
from marl_security.envs.patrol.board import Board
from marl_security.envs.patrol.encoders import encode_views, most_entries
from marl_security.envs.patrol.local_encoder import Atlas, encode_windows, most_local_entries
from marl_security.envs.patrol.scripted import SCRIPTS, Lie, follow_script, normalise
from marl_security.envs.patrol.windowed import WindowedPatrol
from marl_security.envs.patrol.windows import Layout

NETWORK, PLAN, UNIFORM = -1, -2, -3  # a seat's kind, unless it is the number of a script
MOST_DENSE_WEIGHTS = 50_000  # past this, BLAS on a whole batch is quicker than a row at a time
_NO_TABLE, _NO_NUMBERS = np.zeros((0, 0), np.int64), np.zeros(0, np.int64)


class Seat(NamedTuple):
    """The first fields tell of the game that the policy believes in."""

    board: Board
    lie: Lie
    entry_rank: np.ndarray
    is_attacker: bool
    kind: int
    weights: np.ndarray = np.zeros(0, np.float32)
    stack: np.ndarray = _NO_TABLE
    is_duelling: bool = False
    temperature: float = 0.0
    exploration: float = 0.0
    plans: np.ndarray = _NO_TABLE
    plan_of: np.ndarray = _NO_NUMBERS  # for each episode


class Windows(NamedTuple):
    atlas: Atlas
    layout: Layout


class Scratch(NamedTuple):
    """Room for one role's rows."""

    choices: np.ndarray  # the rows that have one
    views: np.ndarray  # theirs
    inputs: Sparse
    units: np.ndarray  # two long rows, which the layers take turns to fill

    @classmethod
    def fitting(cls, seats: list[Seat], views: np.ndarray, is_windowed: bool) -> "Scratch":
        rows, board = len(views), seats[0].board
        entries = most_local_entries(board) if is_windowed else most_entries(board)
        widest = max(int(seat.stack[:, 2:].max(initial=0)) for seat in seats)
        inputs, units = Sparse.empty(rows, entries), aligned(2, rows * widest)
        return cls(np.empty(rows, np.int64), np.empty_like(views), inputs, units)


def has_seat(policy: Any, game: Game) -> bool:
    """Subclasses have none, since they may choose in other ways."""
    kind, is_windowed = type(policy), isinstance(game, WindowedPatrol)
    if type(policy.game) is not type(game):
        return False
    if kind in (Mixture, PerMode):
        return all(has_seat(member, game) for member in policy.members)
    if kind is Scripted:
        return policy.name == "uniform" or (
            not is_windowed and (policy.role, policy.name) in SCRIPTS
        )
    if kind is not Neural:
        return kind in (Plan, ManyPlans)
    settings = policy.network.settings
    dense_weights = sum(a * b for a, b in zip(settings.hidden, settings.hidden[1:], strict=False))
    is_read = settings.is_sparse if is_windowed else settings.kind == "sparse"
    return bool(is_read and dense_weights <= MOST_DENSE_WEIGHTS)


def seat_of(policy: Any, memory: np.ndarray) -> Seat:
    game = policy.game
    known = game.board, game.lie, game.entry_rank, policy.role == ATTACKER
    if isinstance(policy, Neural):
        network, habits = policy.network, (float(policy.temperature), float(policy.exploration))
        layers = network.flat, network.stack, network.settings.duelling
        return Seat(*known, NETWORK, *layers, *habits)
    if isinstance(policy, Plan):
        plans = np.array(policy.actions, np.int64, ndmin=2)
        plan_of = memory[:, 1] if isinstance(policy, ManyPlans) else np.zeros(len(memory))
        return Seat(*known, PLAN, plans=plans, plan_of=plan_of.astype(np.int64))
    return Seat(*known, SCRIPTS.get((policy.role, policy.name), UNIFORM))


def windows_of(policy: Policy) -> Windows | None:
    game = policy.game
    if not isinstance(game, WindowedPatrol):
        return None
    return Windows(game.atlas, game.layouts[policy.role])


@rule
def _follow_network(
    seat: Seat,
    inputs: Sparse,
    masks: np.ndarray,
    rows: np.ndarray,
    room: np.ndarray,
    out: np.ndarray,
) -> None:
    matrix, bias, units = seat.stack[0, 0], seat.stack[0, 1], seat.stack[0, 2]
    weights, values, leak = seat.weights, room[0, : len(rows) * units], np.float32(LEAK)
    sum_rows(inputs, weights[matrix:], weights[bias : bias + units], leak, values)
    for layer in range(1, len(seat.stack)):
        matrix, bias, width = seat.stack[layer, 0], seat.stack[layer, 1], units
        units, is_last = seat.stack[layer, 2], layer + 1 == len(seat.stack)
        if is_last and seat.is_duelling:  # its value would shift all scores alike
            matrix, bias, units = matrix + width, bias + 1, units - 1
        before, values = values, room[layer % 2, : len(rows) * units]
        multiply_rows(before, weights[matrix : matrix + units * width], width, values)
        finish_rows(values, weights[bias : bias + units], np.float32(1 if is_last else LEAK))
    scores = values.reshape(len(rows), units)
    fill_probabilities(scores, masks, rows, seat.temperature, seat.exploration, out)


@kernel
def fill_chances(
    seat: Seat,
    windows: Windows | None,
    episodes: np.ndarray,
    steps: np.ndarray,
    views: np.ndarray,
    masks: np.ndarray,
    scratch: Scratch,
    out: np.ndarray,
) -> None:
    """For each row of one role's views. `episodes` and `steps` have an entry for each team."""
    for row in range(len(masks)):
        for action in range(masks.shape[1]):
            out[row, action] = masks[row, action] * (seat.kind in (NETWORK, UNIFORM))
    if seat.kind == NETWORK:
        rows = scratch.choices[: find_choices(masks, scratch.choices)]
        if len(rows) < len(views):
            for place in range(len(rows)):
                copy_row(views, rows[place], scratch.views, place)
            views = scratch.views[: len(rows)]
        starts, columns, values = scratch.inputs
        inputs = Sparse(starts[: len(rows) + 1], columns, values)
        if windows is None:
            encode_views(seat.board, seat.is_attacker, seat.entry_rank, views, inputs)
        else:
            encode_windows(seat.board, windows.atlas, windows.layout, views, inputs)
        _follow_network(seat, inputs, masks, rows, scratch.units, out)
    elif seat.kind == PLAN:
        for row in range(len(masks)):
            team = row * len(steps) // len(masks)
            plan = seat.plans[seat.plan_of[episodes[team]]]
            wanted = plan[min(steps[team], len(plan) - 1)]
            out[row, wanted if masks[row, wanted] else masks[row].argmax()] = 1
    elif seat.kind == UNIFORM:
        for row in range(len(masks)):
            normalise(masks[row], out[row])
    elif windows is None:
        follow_script(seat.board, seat.lie, seat.kind, views, masks, out)
