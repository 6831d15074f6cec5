"""A network of action values that sees the hidden state. It shapes training and never acts.

It values a state, and adds a gain for each agent's action. A return is then corrected by the gains
of the actions drawn later on, whose mean is zero: their luck cancels, and no bias comes in.
A meeting needs both sides' actions, so no sum of gains can value it: it is worked out exactly.
"""

from typing import NamedTuple

import numpy as np

from marl_security.agents.networks import ROWS_PER_PASS, Network, NetworkSettings
from marl_security.base.compiled import kernel
from marl_security.envs.game import DEFENDER, SIGNS, Game
from marl_security.learners.learner import LearnerSettings, Metrics, minibatches
from marl_security.learners.optimiser import Optimiser
from marl_security.rollouts.tape import END, Tape

NETWORK = NetworkSettings(hidden=[64, 32])


class Assessment(NamedTuple):
    """For each step of a tape, for the defender, in units of the game's reward scale."""

    gains: tuple[np.ndarray, ...]  # for each role: (row, agent, action), up to a constant
    surprises: np.ndarray  # the lambda return, less the value of the actions taken


class Moves(NamedTuple):
    """One side's part in each step."""

    destinations: np.ndarray
    chances: np.ndarray
    actions: np.ndarray


class Critic:
    STATE = ("generator", "optimiser")

    def __init__(
        self, game: Game, settings: LearnerSettings, generator: np.random.Generator
    ) -> None:
        """It learns at the pace of the learner whose games it sees."""
        self.game, self.settings, self.generator = game, settings, generator
        widths = np.multiply(game.team_sizes, game.action_counts)
        self.firsts = (1, 1 + int(widths[DEFENDER]))
        self.outputs = 1 + int(widths.sum())
        self.network = Network.fresh(NETWORK, game.state_encoder(), self.outputs, generator)
        self.optimiser = Optimiser(self.network, settings.learning_rate)

    def study(
        self, tape: Tape, trace: float, progress: float, bonus: np.ndarray | float = 0.0
    ) -> tuple[Assessment, Metrics]:
        """Assesses the tape, then learns from it. `bonus` is added to the defender's rewards."""
        firsts = range(0, tape.state.games, ROWS_PER_PASS)
        parts = [tape.state.part(slice(first, first + ROWS_PER_PASS)) for first in firsts]
        outputs = np.concatenate([self.network.scores(part) for part in parts])
        slopes = np.ones_like(outputs)  # of the value of the actions taken, in the outputs
        for first, actions, chances in zip(self.firsts, tape.actions, tape.chances, strict=True):
            _fill_slopes(actions, chances, first, slopes)
        taken = np.einsum("ij,ij->i", outputs, slopes)
        surprises = (tape.rewards / self.game.reward_scale + bonus - taken).astype(np.float32)
        if worth := self.game.meeting_reward / self.game.reward_scale:
            hers, his = map(Moves, self.game.destinations(tape.state), tape.chances, tape.actions)
            _add_meetings(hers, his, worth, outputs, surprises)
        _add_what_follows(outputs, tape.following, trace, surprises)
        gains = tuple(
            outputs[:, first : first + chances[0].size].reshape(chances.shape)
            for first, chances in zip(self.firsts, tape.chances, strict=True)
        )
        return Assessment(gains, surprises), self._fit(tape, slopes, taken + surprises, progress)

    def _fit(self, tape: Tape, slopes: np.ndarray, returns: np.ndarray, progress: float) -> Metrics:
        self.optimiser.scale_rate(1 - min(progress, 1) / 2)
        # Neighbouring steps share most of their return, so half of them teach as much.
        half = np.flatnonzero(self.generator.random(len(returns)) < 0.5)
        total = 0.0
        for rows in minibatches(half, self.settings.minibatch // 2, self.generator):
            forward, gradient = self.network.forward(tape.state.take(rows)), slopes.take(rows, 0)
            errors = np.einsum("ij,ij->i", forward.outputs, gradient) - returns[rows]
            gradient *= errors[:, None] / len(rows)
            self.optimiser.step(forward, gradient)
            total += float(errors @ errors)
        return {"value_error": total / len(half)} if len(half) else {}


def entropy_bonus(tape: Tape, role: int, weight: float) -> np.ndarray | float:
    """What the defender is paid at each step when this role is paid for its entropy."""
    if not weight:
        return 0.0
    chances = tape.chances[role].reshape(len(tape.rewards), -1)
    return -SIGNS[role] * weight * np.einsum("ij,ij->i", chances, np.log(chances + 1e-12))


@kernel
def _fill_slopes(actions: np.ndarray, chances: np.ndarray, first: int, out: np.ndarray) -> None:
    rows, agents, count = chances.shape
    for row in range(rows):
        for agent in range(agents):
            for action in range(count):
                out[row, first + agent * count + action] = -chances[row, agent, action]
            out[row, first + agent * count + actions[row, agent]] += 1


@kernel
def _add_meetings(
    hers: Moves, his: Moves, worth: float, outputs: np.ndarray, surprises: np.ndarray
) -> None:
    """Adds their expected worth to the value and the gains. One that happened is no surprise."""
    rows, agents, count = hers.chances.shape
    for row in range(rows):
        for agent in range(agents):
            for action in range(count):
                for reply in range(his.chances.shape[2]):
                    if hers.destinations[row, agent, action] == his.destinations[row, reply]:
                        own, other = hers.chances[row, agent, action], his.chances[row, 0, reply]
                        outputs[row, 0] += worth * own * other
                        outputs[row, 1 + agent * count + action] += worth * other
                        outputs[row, 1 + agents * count + reply] += worth * own
                        if action == hers.actions[row, agent] and reply == his.actions[row, 0]:
                            surprises[row] -= worth


@kernel
def _add_what_follows(
    outputs: np.ndarray, following: np.ndarray, trace: float, surprises: np.ndarray
) -> None:
    for row in range(len(following) - 1, -1, -1):
        if following[row] != END:
            surprises[row] += outputs[following[row], 0] + trace * surprises[following[row]]
