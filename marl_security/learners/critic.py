"""A value network that sees the hidden state. It shapes training and never acts."""

import numpy as np

from marl_security.agents.networks import ROWS_PER_PASS, Network, NetworkSettings
from marl_security.envs.game import Game
from marl_security.learners.learner import Metrics, Optimiser, lambda_returns, minibatches
from marl_security.rollouts.episodes import Tape

NETWORK = NetworkSettings(hidden=[64, 32])
LEARNING_RATE = 2e-3


class Critic:
    """The defender's expected return from a state, in units of the game's reward scale."""

    def __init__(self, game: Game, generator: np.random.Generator) -> None:
        self.game, self.generator = game, generator
        self.network = Network.fresh(NETWORK, game.state_encoder(), 1, generator)
        self.optimiser = Optimiser(self.network, LEARNING_RATE)

    def assess(self, tape: Tape, trace: float) -> tuple[np.ndarray, np.ndarray]:
        """For each step, the lambda return and the defender's advantage."""
        firsts = range(0, tape.state.games, ROWS_PER_PASS)
        parts = [tape.state.part(slice(first, first + ROWS_PER_PASS)) for first in firsts]
        values = np.concatenate([self.network.scores(part)[:, 0] for part in parts])
        rewards = tape.rewards / self.game.reward_scale
        returns = lambda_returns(rewards, values, tape.following, trace, 1.0)
        return returns, returns - values

    def fit(self, tape: Tape, returns: np.ndarray, minibatch: int, rate_factor: float) -> Metrics:
        self.optimiser.scale_rate(rate_factor)
        errors = []
        # Neighbouring steps share most of their return, so half of them teach as much.
        half = np.flatnonzero(self.generator.random(len(returns)) < 0.5)
        for rows in minibatches(half, minibatch, self.generator):
            outputs = self.network(tape.state.take(rows))
            errors.append(self.optimiser.regress(outputs, np.zeros_like(rows), returns[rows]))
        return {"value_error": float(np.mean(errors))} if errors else {}
