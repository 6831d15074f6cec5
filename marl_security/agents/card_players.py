"""Networks, scripts and plans, and mixtures of these, playing a batch of episodes on a card."""

from typing import Any, cast

import numpy as np
import torch

from marl_security.agents.card_network import CardNetwork
from marl_security.agents.choice import fill_probabilities
from marl_security.agents.mixtures import Composite, members_drawn
from marl_security.agents.neural import Neural
from marl_security.agents.policy import Policy
from marl_security.agents.scripted import Plan, Scripted
from marl_security.base.compiled import rule
from marl_security.base.cuda_graphs import Work
from marl_security.base.seeds import MEMBER_STREAM, draws
from marl_security.envs.patrol.game import Patrol
from marl_security.envs.patrol.on_card import CardPatrol, runs_on_card
from marl_security.envs.patrol.scripted import SCRIPTS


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
    patrol: CardPatrol,
    policy: Policy,
    state: Any,
    keys: np.ndarray,
    modes: np.ndarray,
    clock: torch.Tensor,
    out: torch.Tensor,
) -> list[Work]:
    """One for each member that these episodes draw. They watch `state` and `clock` as they change,
    and each fills its own rows of the chances `out`, which come as zeros."""
    card, memory = patrol.card, policy.new_memory(draws(keys, MEMBER_STREAM + policy.role))
    views, masks = state.observation(policy.role).values()
    team, players = policy.game.team_sizes[policy.role], []
    for member, own in members_drawn(policy, np.arange(len(keys)), memory, modes):
        if member.game is not patrol.game:  # the game that it believes in
            patrol = CardPatrol(card, cast(Patrol, member.game))
        rows = card.put((own[:, None] * team + range(team)).ravel())
        players.append(_player(patrol, member, views, masks, rows, clock, out))
    return players


def _player(
    patrol: CardPatrol,
    policy: Any,
    views: torch.Tensor,
    masks: torch.Tensor,
    rows: torch.Tensor,
    clock: torch.Tensor,
    out: torch.Tensor,
) -> Work:
    card = patrol.card
    seen = card.bind((views, masks))
    if isinstance(policy, Neural):
        network = CardNetwork(card, policy.network, patrol.view_encoder(policy.role))
        habits = float(policy.temperature), float(policy.exploration)

        def follow_network() -> None:
            scores = network.scores(seen[0], rows)
            card.launch(_fill_chances, len(rows), scores, seen[1], rows, *habits, out)

        return follow_network

    if isinstance(policy, Plan):
        plan = card.put(np.asarray(policy.actions, np.int64))

        def follow_plan() -> None:
            wanted, allowed = plan[clock.clamp(max=len(plan) - 1)], masks[rows]
            chosen = wanted.where(allowed[:, wanted] > 0, allowed.argmax(dim=1, keepdim=True))
            out[rows] = card.zeros(*allowed.shape).scatter_(1, chosen, 1)

        return follow_plan

    def follow_script() -> None:
        if policy.name == "uniform":
            out[rows] = masks[rows] / masks[rows].sum(dim=1, keepdim=True)
        else:
            patrol.follow_script(policy.role, policy.name, seen, rows, out)

    return follow_script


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
