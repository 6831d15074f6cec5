"""Networks, scripts and plans, and mixtures of these, playing a batch of episodes on a card."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
import torch

from marl_security.agents.card_network import CardNetwork
from marl_security.agents.choice import fill_probabilities
from marl_security.agents.mixtures import Composite, members_drawn
from marl_security.agents.neural import Neural
from marl_security.agents.policy import Policy
from marl_security.agents.scripted import Plan, Scripted
from marl_security.base.card import Card
from marl_security.base.compiled import rule
from marl_security.base.seeds import MEMBER_STREAM, draws
from marl_security.envs.patrol.game import Patrol
from marl_security.envs.patrol.on_card import CardPatrol, runs_on_card
from marl_security.envs.patrol.scripted import SCRIPTS

# Given the step, it fills its own rows of the chances, which come as zeros.
CardPlayer = Callable[[int, torch.Tensor], None]


def can_play_on_card(policy: Policy) -> bool:
    if isinstance(policy, Composite):
        return all(map(can_play_on_card, policy.members))
    if not runs_on_card(policy.game):
        return False
    if isinstance(policy, Scripted):
        return policy.name == "uniform" or (policy.role, policy.name) in SCRIPTS
    return type(policy) is Plan or (
        isinstance(policy, Neural) and policy.network.settings.kind == "sparse"
    )


def card_players(
    card: Card, policy: Policy, state: Any, keys: np.ndarray, modes: np.ndarray
) -> list[CardPlayer]:
    """One for each member that these episodes draw. They watch `state` as it changes."""
    memory = policy.new_memory(draws(keys, MEMBER_STREAM + policy.role))
    views, masks = state.observation(policy.role).values()
    team = policy.game.team_sizes[policy.role]
    return [
        _player(card, member, views, masks, card.put((own[:, None] * team + range(team)).ravel()))
        for member, own in members_drawn(policy, np.arange(len(keys)), memory, modes)
    ]


def _player(
    card: Card, policy: Any, views: torch.Tensor, masks: torch.Tensor, rows: torch.Tensor
) -> CardPlayer:
    patrol = CardPatrol(card, cast(Patrol, policy.game))  # the game that it believes in
    seen, bound_rows = card.bind((views, masks)), card.bind(rows)
    if isinstance(policy, Neural):
        network = CardNetwork(card, policy.network, patrol.view_encoder(policy.role))
        habits = float(policy.temperature), float(policy.exploration)

        def follow_network(step: int, out: torch.Tensor) -> None:
            scores = network.scores(seen[0], rows)
            card.launch(_fill_chances, len(rows), scores, seen[1], bound_rows, *habits, out)

        return follow_network

    def follow_plan(step: int, out: torch.Tensor) -> None:
        wanted, allowed = int(policy.actions[min(step, len(policy.actions) - 1)]), masks[rows]
        chosen = allowed.argmax(dim=1).masked_fill(allowed[:, wanted] > 0, wanted)
        out[rows, chosen] = 1

    def follow_script(step: int, out: torch.Tensor) -> None:
        if policy.name == "uniform":
            out[rows] = masks[rows] / masks[rows].sum(dim=1, keepdim=True)
        else:
            patrol.follow_script(policy.role, policy.name, seen, rows, out)

    return follow_plan if isinstance(policy, Plan) else follow_script


@rule
def _fill_chances(
    index: int,
    scores: np.ndarray,
    masks: np.ndarray,
    rows: np.ndarray,
    temperature: float,
    exploration: float,
    out: np.ndarray,
) -> None:
    own = slice(index, index + 1)
    fill_probabilities(scores[own], masks, rows[own], temperature, exploration, out)
