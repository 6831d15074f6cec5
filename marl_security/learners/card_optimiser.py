"""A learner's network and Adam's moments, on a card for the length of one batch."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch.optim.adam import adam

from marl_security.agents.card_network import CardNetwork
from marl_security.base.card import Card, on_host
from marl_security.envs.patrol.on_card import Encode
from marl_security.learners.learner import minibatches
from marl_security.learners.optimiser import EPSILON, SQUARE_DECAY, Optimiser

SETTLED_STEPS = 100_000  # Adam's corrections are 1 by now, and a float32 still counts exactly


class CardOptimiser:
    def __init__(self, card: Card, optimiser: Optimiser, encode: Encode) -> None:
        self.optimiser, self.network = optimiser, CardNetwork(card, optimiser.network, encode)
        self.mean, self.square = card.put(optimiser.moments)
        self.steps = card.zeros().add_(min(optimiser.steps, SETTLED_STEPS))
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
                state_steps=[self.steps],
                fused=True,
                amsgrad=False,
                beta1=optimiser.momentum,
                beta2=SQUARE_DECAY,
                lr=optimiser.rate,
                weight_decay=0.0,
                eps=EPSILON,
                maximize=False,
            )


@contextmanager
def on_card(card: Card, optimiser: Optimiser, encode: Encode) -> Iterator[CardOptimiser]:
    """Afterwards the learner holds the result, so it saves and resumes as it does on a CPU."""
    yield (copy := CardOptimiser(card, optimiser, encode))
    optimiser.network.values = on_host(copy.network.flat)
    optimiser.moments = on_host(copy.mean), on_host(copy.square)
    optimiser.steps += int(copy.steps.item()) - min(optimiser.steps, SETTLED_STEPS)


def each_minibatch(
    card: Card,
    rows: torch.Tensor,
    size: int,
    generator: np.random.Generator,
    learn: Callable[[torch.Tensor, torch.Tensor], torch.Tensor],
) -> list[float]:
    """Calls `learn(rows, shares)` on those that the CPU would draw, and lists the numbers returned.

    They are padded to one length, for `Card.repeats`. The shares sum to 1, and padding has none.
    """
    if not (parts := list(minibatches(np.arange(len(rows)), size, generator))):
        return []
    places = np.zeros((len(parts), len(parts[0])), np.int64)
    shares = np.zeros(places.shape, np.float32)
    for number, part in enumerate(parts):
        places[number, : len(part)], shares[number, : len(part)] = part, 1 / len(part)
    tables, results = (rows[card.put(places)], card.put(shares)), card.empty(len(parts))
    turn = card.zeros(1, dtype=torch.int64)

    def learn_next() -> None:
        results.index_copy_(0, turn, learn(*(table[turn][0] for table in tables))[None])
        turn.add_(1)

    for _ in zip(parts, card.repeats(learn_next), strict=False):
        pass
    return on_host(results).tolist()
