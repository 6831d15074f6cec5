"""The updates of PPO's actor and critic, on a card. They follow `ppo.py` and `critic.py`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from marl_security.agents.card_network import CardNetwork
from marl_security.base.card import Card, on_host
from marl_security.base.compiled import rule
from marl_security.envs.game import SIGNS
from marl_security.envs.patrol.board import FIELDS
from marl_security.envs.patrol.on_card import CardPatrol, Encode
from marl_security.learners.card_optimiser import card_minibatches, on_card
from marl_security.learners.critic import (
    Critic,
    Moves,
    _add_meetings,
    _add_what_follows,
    _fill_slopes,
)
from marl_security.learners.learner import Metrics
from marl_security.learners.oriented_actor import OrientedActor, as_shared
from marl_security.learners.ppo import CREDIT_STEPS, PPO, Actor, Penalties, Samples, loss_gradient
from marl_security.rollouts.card_episodes import CardTape

Assessed = tuple[tuple[torch.Tensor, ...], torch.Tensor]  # the fields of an `Assessment`
Columns = tuple[torch.Tensor, ...]  # the views, then the fields of `Samples`


def study(
    patrol: CardPatrol, learner: PPO, tape: CardTape, progress: float
) -> tuple[Assessed, Metrics]:
    """Both learn from the tape. It passes on what the critic made of it."""
    actor, settings = learner.actor, learner.actor.settings
    credit = settings.entropy_credit * settings.entropy_weight(progress)
    credit *= min((CREDIT_STEPS / actor.game.max_steps) ** 0.5, 1)
    bonus = SIGNS[actor.role] * credit * torch.special.entr(tape.chances[actor.role]).sum((1, 2))
    assessed, metrics = assess(patrol, learner.critic, tape, settings.trace, progress, bonus)
    lesson = columns(tape, assessed, actor.role, torch.ones_like(bonus))
    return assessed, metrics | improve(patrol, actor, [lesson], progress)


def columns(tape: CardTape, assessed: Assessed, role: int, weights: torch.Tensor) -> Columns:
    """`weights` has one for each step."""
    (gains, surprises), (views, masks) = assessed, tape.state.observation(role).values()
    team, sign = tape.actions[role].shape[1], SIGNS[role]
    return (
        views,
        masks,
        tape.actions[role].flatten(),
        tape.chances[role].reshape(masks.shape),
        sign * gains[role].reshape(masks.shape),
        sign * surprises.repeat_interleave(team),
        weights.float().repeat_interleave(team),
    )


def oriented_columns(
    card: Card, actor: OrientedActor, lesson: Columns, tape: CardTape, keys: np.ndarray
) -> Columns:
    parts: Any = lesson
    drawn = card.put(actor.drawn(keys))[tape.episode]
    drawn = drawn.repeat_interleave(actor.game.team_sizes[actor.role])
    orientations, rows = card.put((actor.orientations, np.arange(len(drawn))))
    shared: Any = as_shared(Samples(*parts[1:]), orientations, drawn.long(), rows)
    return torch.column_stack([lesson[0], drawn]), *shared


def _shared_encoder(card: Card, actor: OrientedActor, plain: Encode, views: torch.Tensor) -> Encode:
    inputs, drawn = card.put(actor.orientations.inputs).long(), views[:, -1].long()

    def encode(source: Any, rows: torch.Tensor) -> torch.Tensor:
        shared = card.zeros(len(rows), *actor.network.encoder.shape)
        return shared.scatter_(1, inputs[drawn[rows]], plain(source, rows))

    return encode


def improve(
    patrol: CardPatrol, actor: Actor, lessons: Sequence[Columns], progress: float
) -> Metrics:
    card, settings, encode = patrol.card, actor.settings, patrol.view_encoder(actor.role)
    parts: list[Any] = [torch.cat(parts) for parts in zip(*lessons, strict=True)]
    if isinstance(actor, OrientedActor):
        encode = _shared_encoder(card, actor, encode, parts[0])
    if actor.is_patient:
        parts[4] -= card.put(actor.haste_costs(on_host(parts[0][:, :FIELDS])))
    choices = (parts[1].sum(dim=1) > 1).nonzero().flatten()
    views, samples = card.bind((parts[0], Samples(*parts[1:])))
    penalties = Penalties(settings.clip, settings.entropy_weight(progress), settings.magnet)
    actor.optimiser.scale_rate(settings.rate_factor(progress))
    average, entropies = CardNetwork(card, actor.average, encode), []
    with on_card(card, actor.optimiser, encode) as optimiser:
        for _ in range(settings.epochs):
            for rows in card_minibatches(card, choices, settings.minibatch, actor.generator):
                outputs = optimiser.network.forward(views, rows)
                magnet = average.scores(views, rows) if settings.magnet else outputs
                logits, gradient = outputs.detach().clone(), card.empty(*outputs.shape)
                given = logits, magnet, samples, rows, penalties, gradient
                card.launch(_loss_gradient, len(rows), *given, entropy := card.empty(len(rows)))
                optimiser.step(outputs, gradient / len(rows))
                entropies.append(entropy.mean())
    actor.average.follow(actor.network, settings.averaging)
    return {"entropy": torch.stack(entropies).mean().item()} if entropies else {}


def assess(
    patrol: CardPatrol,
    critic: Critic,
    tape: CardTape,
    trace: float,
    progress: float,
    bonus: torch.Tensor | float = 0.0,
) -> tuple[Assessed, Metrics]:
    card, state, count = patrol.card, patrol.card.bind(tape.state), len(tape.rewards)
    critic.optimiser.scale_rate(1 - min(progress, 1) / 2)
    with on_card(card, critic.optimiser, patrol.state_encoder()) as optimiser:
        outputs = optimiser.network.scores(state, card.put(np.arange(count)))
        slopes = torch.ones_like(outputs)
        for first, actions, chances in zip(critic.firsts, tape.actions, tape.chances, strict=True):
            card.launch(_slopes, count, actions, chances, first, slopes)
        taken = (outputs * slopes).sum(dim=1)
        surprises = (tape.rewards / critic.game.reward_scale + bonus - taken).float()
        if worth := critic.game.meeting_reward / critic.game.reward_scale:
            sides: Any = patrol.destinations(tape.state), tape.chances, tape.actions
            card.launch(_meetings, count, *map(Moves, *sides), worth, outputs, surprises)
        ordered = surprises[tape.order]
        episodes = tape.starts, outputs[tape.order], tape.following, float(trace), ordered
        card.launch(_look_ahead, len(tape.returns), *episodes)
        surprises[tape.order] = ordered

        half = card.put(np.flatnonzero(critic.generator.random(count) < 0.5))
        returns, total = taken + surprises, card.zeros()
        for rows in card_minibatches(card, half, critic.settings.minibatch // 2, critic.generator):
            values, gradient = optimiser.network.forward(state, rows), slopes[rows]
            errors = (values.detach() * gradient).sum(dim=1) - returns[rows]
            optimiser.step(values, gradient * errors[:, None] / len(rows))
            total += errors @ errors
    gains = tuple(
        outputs[:, first : first + chances[0].numel()].reshape(chances.shape)
        for first, chances in zip(critic.firsts, tape.chances, strict=True)
    )
    return (gains, surprises), {"value_error": total.item() / len(half)} if len(half) else {}


@rule
def _loss_gradient(
    index: int,
    logits: np.ndarray,
    magnet: np.ndarray,
    samples: Samples,
    rows: np.ndarray,
    penalties: Penalties,
    gradient: np.ndarray,
    entropies: np.ndarray,
) -> None:
    own = slice(index, index + 1)
    entropies[index] = loss_gradient(
        logits[own], magnet[own], samples, rows[own], penalties, gradient[own]
    )


@rule
def _slopes(
    index: int, actions: np.ndarray, chances: np.ndarray, first: int, out: np.ndarray
) -> None:
    own = slice(index, index + 1)
    _fill_slopes(actions[own], chances[own], first, out[own])


@rule
def _meetings(
    index: int, hers: Moves, his: Moves, worth: float, outputs: np.ndarray, surprises: np.ndarray
) -> None:
    own = slice(index, index + 1)
    hers = Moves(hers.destinations[own], hers.chances[own], hers.actions[own])
    his = Moves(his.destinations[own], his.chances[own], his.actions[own])
    _add_meetings(hers, his, worth, outputs[own], surprises[own])


@rule
def _look_ahead(
    episode: int,
    starts: np.ndarray,
    outputs: np.ndarray,
    following: np.ndarray,
    trace: float,
    surprises: np.ndarray,
) -> None:
    own = slice(starts[episode], starts[episode + 1])
    _add_what_follows(outputs[own], following[own], trace, surprises[own])
