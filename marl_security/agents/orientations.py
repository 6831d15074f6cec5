"""Policies that play as others would on a turned or mirrored map."""

from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from marl_security.agents.networks import Network
from marl_security.agents.neural import Neural
from marl_security.agents.policy import Policy
from marl_security.agents.scripted import Plan
from marl_security.base.compiled import kernel
from marl_security.envs.features import SPARSE, Encoder, Sparse
from marl_security.envs.game import Symmetry


def turned(policy: Policy, symmetry: Symmetry) -> Policy | None:
    """It does what `policy` would do in the image of its view. Only plans and sparse networks."""
    if type(policy) is Plan:
        return Plan(policy.game, policy.role, np.argsort(symmetry.actions)[policy.actions])
    if not isinstance(policy, Neural) or not can_turn(policy.network, symmetry):
        return None
    network = _reordered(policy.network, policy.network.encoder, symmetry.inputs, symmetry.actions)
    habits = policy.temperature, policy.exploration, policy.scores_are_values
    return Neural(policy.game, policy.role, network, *habits)


def can_turn(network: Network, symmetry: Symmetry) -> bool:
    is_sparse = network.settings.encoder_name == SPARSE
    return is_sparse and network.encoder.shape == symmetry.inputs.shape


class Orientations(NamedTuple):
    """How one shared network serves each orientation. The tables may be arrays or tensors.

    Each has inputs of its own for the player's place, and so learns which ground is rich.
    """

    inputs: Any  # (orientation, input): the shared network's input
    actions: Any  # (orientation, action): the shared network's action
    real_actions: Any  # the way back

    @classmethod
    def of(cls, symmetries: list[Symmetry]) -> Self:
        inputs = np.array([symmetry.inputs for symmetry in symmetries], np.int32)
        places, others = symmetries[0].places, len(symmetries) - 1
        inputs[1:, places] = inputs.shape[1] + np.arange(others * len(places)).reshape(others, -1)
        actions = np.array([symmetry.actions for symmetry in symmetries])
        return cls(inputs, actions, actions.argsort(axis=1))

    def shared(self, network: Network, symmetries: list[Symmetry]) -> Network:
        """It reads views whose last column is the orientation, and starts as `network` turned."""
        origins = np.empty(self.inputs.max() + 1, np.int64)
        origins[self.inputs] = [symmetry.inputs for symmetry in symmetries]
        encoder = Encoder(origins.shape, partial(_encode, network.encoder, self.inputs))
        return _reordered(network, encoder, origins, self.actions[0])

    def plain(self, shared: Network, encoder: Encoder, orientation: int) -> Network:
        return _reordered(shared, encoder, self.inputs[orientation], self.actions[orientation])


def _reordered(
    network: Network, encoder: Encoder, inputs: np.ndarray, actions: np.ndarray
) -> Network:
    weights, settings = network.weights, network.settings
    outputs = np.append(0, actions + 1) if settings.duelling else actions
    last = f"dense{len(settings.hidden) - 1}"
    changed = {name: weights[name][outputs] for name in (last, f"{last}_bias")}
    return Network(settings, encoder, weights | changed | {"sparse": weights["sparse"][inputs]})


def _encode(plain: Encoder, inputs: np.ndarray, views: np.ndarray) -> Sparse:
    encoded: Sparse = plain.encode(views)
    _move_columns(encoded, views, inputs)
    return encoded


@kernel
def _move_columns(encoded: Sparse, views: np.ndarray, inputs: np.ndarray) -> None:
    for row in range(len(views)):
        order = inputs[views[row, -1]]
        for entry in range(np.uint64(encoded.starts[row]), np.uint64(encoded.starts[row + 1])):
            encoded.columns[entry] = order[np.uint64(encoded.columns[entry])]
