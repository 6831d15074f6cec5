"""A learner's network and Adam's moments, on a card for the length of one batch."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch.optim.adam import adam

from marl_security.agents.card_network import CardNetwork
from marl_security.base.card import Card, on_host
from marl_security.envs.patrol.on_card import Encode
from marl_security.learners.learner import minibatches
from marl_security.learners.optimiser import EPSILON, SQUARE_DECAY, Optimiser


class CardOptimiser:
    def __init__(self, card: Card, optimiser: Optimiser, encode: Encode) -> None:
        self.optimiser, self.network = optimiser, CardNetwork(card, optimiser.network, encode)
        self.mean, self.square = card.put(optimiser.moments)
        self.network.flat.requires_grad_()

    def step(self, outputs: torch.Tensor, gradient: torch.Tensor) -> None:
        """`gradient` is the loss's, at these outputs of the network."""
        flat, optimiser = self.network.flat, self.optimiser
        (slopes,) = torch.autograd.grad(outputs, flat, gradient)
        with torch.no_grad():
            adam(
                params=[flat],
                grads=[slopes],
                exp_avgs=[self.mean],
                exp_avg_sqs=[self.square],
                max_exp_avg_sqs=[],
                state_steps=[torch.tensor(optimiser.steps, dtype=torch.float64)],
                amsgrad=False,
                beta1=optimiser.momentum,
                beta2=SQUARE_DECAY,
                lr=optimiser.rate,
                weight_decay=0.0,
                eps=EPSILON,
                maximize=False,
            )
        optimiser.steps += 1


@contextmanager
def on_card(card: Card, optimiser: Optimiser, encode: Encode) -> Iterator[CardOptimiser]:
    """Afterwards the learner holds the result, so it saves and resumes as it does on a CPU."""
    yield (copy := CardOptimiser(card, optimiser, encode))
    optimiser.network.values = on_host(copy.network.flat)
    optimiser.moments = on_host(copy.mean), on_host(copy.square)


def card_minibatches(
    card: Card, rows: torch.Tensor, size: int, generator: np.random.Generator
) -> tuple[torch.Tensor, ...]:
    """The ones that the CPU would draw, sent in one copy."""
    parts = list(minibatches(np.arange(len(rows)), size, generator))
    return rows[card.put(np.concatenate(parts))].split(list(map(len, parts))) if parts else ()
