"""The update of Q(lambda), on a card. It follows `q_lambda.py`."""

import numpy as np
import torch

from marl_security.base.compiled import rule
from marl_security.envs.game import SIGNS
from marl_security.envs.patrol.on_card import CardPatrol
from marl_security.learners.card_optimiser import card_minibatches, on_card
from marl_security.learners.learner import Metrics, _fill_returns
from marl_security.learners.q_lambda import QLambda
from marl_security.rollouts.card_episodes import CardTape, running_count
from marl_security.rollouts.decisions import _link
from marl_security.rollouts.tape import END


def learn_values(patrol: CardPatrol, learner: QLambda, tape: CardTape, progress: float) -> Metrics:
    card, settings, role = patrol.card, learner.settings, learner.role
    (views, masks), actions = tape.state.observation(role).values(), tape.actions[role].flatten()
    rows, starts, rewards, following = _decisions(patrol, tape, role)
    if not len(rows):
        return {}
    learner.optimiser.scale_rate(settings.rate_factor(progress))
    errors = []
    with on_card(card, learner.optimiser, patrol.view_encoder(role)) as optimiser:
        scores = optimiser.network.scores(views, rows)
        values = scores.masked_fill(masks[rows] == 0, -torch.inf).amax(dim=1)
        targets, rates = card.empty(len(rows)), (float(settings.trace), float(settings.discount))
        card.launch(_returns, len(starts) - 1, starts, rewards, values, following, *rates, targets)
        for part in card_minibatches(card, rows.argsort(), settings.minibatch, learner.generator):
            outputs, taken = optimiser.network.forward(views, rows[part]), actions[rows[part], None]
            error = outputs.detach().gather(1, taken) - targets[part, None]
            optimiser.step(outputs, torch.zeros_like(outputs).scatter(1, taken, error / len(part)))
            errors.append(error.square().mean())
    return {"value_error": torch.stack(errors).mean().item()}


def _decisions(patrol: CardPatrol, tape: CardTape, role: int) -> tuple[torch.Tensor, ...]:
    """The agents' rows that have a choice, by episode; where each episode's begin; their rewards;
    and for each the number of the next, within the episode."""
    card, team = patrol.card, patrol.game.team_sizes[role]
    rows = (tape.order[:, None] * team + card.put(np.arange(team))).flatten()
    chooses = (tape.state.observation(role)["action_mask"].sum(dim=1) > 1)[rows]
    before = running_count(chooses)
    starts = before[tape.starts * team]
    numbers = (before[:-1] - starts[tape.episode[rows // team]]).masked_fill(~chooses, END)
    earned = tape.rewards[tape.order] * (SIGNS[role] / patrol.game.reward_scale)
    rewards, following = card.empty(len(rows)), card.empty(len(rows), dtype=torch.int64)
    given = tape.starts, tape.following, earned, team, numbers, rewards, following
    card.launch(_link_episode, len(tape.returns), *given)
    return rows[chooses], starts, rewards[chooses], following[chooses]


@rule
def _link_episode(
    episode: int,
    starts: np.ndarray,
    next_step: np.ndarray,
    earned: np.ndarray,
    team: int,
    numbers: np.ndarray,
    rewards: np.ndarray,
    following: np.ndarray,
) -> None:
    first, end = starts[episode], starts[episode + 1]
    steps, own = slice(first, end), slice(first * team, end * team)
    _link(next_step[steps], earned[steps], team, numbers[own], rewards[own], following[own])


@rule
def _returns(
    episode: int,
    starts: np.ndarray,
    rewards: np.ndarray,
    values: np.ndarray,
    following: np.ndarray,
    trace: float,
    discount: float,
    out: np.ndarray,
) -> None:
    own = slice(starts[episode], starts[episode + 1])
    _fill_returns(rewards[own], values[own], following[own], trace, discount, out[own])
