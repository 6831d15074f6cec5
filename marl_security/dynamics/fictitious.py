"""Fictitious play, with its generalised weakened and Q-learned forms."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from pydantic import Field

from marl_security.base.compiled import kernel, rule
from marl_security.base.seeds import Seed, draw
from marl_security.base.settings import Settings
from marl_security.dynamics.games import LocalGames, entry_of, fill_values
from marl_security.dynamics.trials import as_seed
from marl_security.learners.online import draw_index, largest

FREE = -1
DRAWS_PER_BLOCK = 100_000
REVISING, CHOOSING, EXPLORING, SHAKING = range(4)  # streams of a key


class Learning(Settings):
    """The defaults are classic fictitious play. t is the round."""

    step_power: float = Field(default=1.0, gt=0, le=1)  # beliefs move by t to minus this
    slack: float = Field(default=0.0, ge=0)  # any action within slack / sqrt(t) of the best will do
    shake: float = Field(default=0.0, ge=0, le=10)  # the size of zero-mean noise in beliefs
    revision: float = Field(default=1.0, gt=0, le=1)  # the chance to think again in a round
    exploration: float = Field(default=0.0, ge=0)  # c, in epsilon = c t^(-1/N)
    learns_rewards: bool = False


CLASSIC = Learning()
WEAKENED = Learning(step_power=0.8, slack=0.5, shake=0.5)
Q_LEARNED = Learning(exploration=1.0, learns_rewards=True)


class _Rules(NamedTuple):
    step_power: float
    slack: float
    shake: float
    revision: float
    exploration: float
    learns_rewards: bool
    noise: float
    key: np.uint64
    largest_game: np.ndarray


class Minds(NamedTuple):
    """All who watch a player see the same actions, so they share one belief about it."""

    beliefs: np.ndarray
    tables: np.ndarray  # the rewards, as their owners know them
    visits: np.ndarray
    greedy: np.ndarray  # each player's best response, when it last thought
    intended: np.ndarray  # its choice, unless it explores
    played: np.ndarray
    earned: np.ndarray  # its total reward so far, with noise and exploration
    fixed: np.ndarray  # an action that it cannot leave, or FREE


class FictitiousPlay:
    """`noise` is the standard deviation of each sampled reward."""

    STATE = ("arrays", "generator", "round")

    def __init__(self, game: LocalGames, learning: Learning, seed: Seed, noise: float = 0) -> None:
        self.game, self.generator, self.round = game, seed.generator(), 0
        players, graph = len(game.actions), game.graph
        largest_game = np.ones(players)
        np.maximum.at(largest_game, graph.members, graph.sizes[graph.group_of])
        self._rules = _Rules(
            **learning.model_dump(),
            noise=float(noise),
            key=(seed / "choices").keys(1)[0],
            largest_game=largest_game,
        )
        priors = self.generator.exponential(size=(players, game.actions.max()))
        priors *= np.arange(priors.shape[1]) < game.choices[:, None]
        self._scratch = np.empty(game.actions.max()), game.scratch()
        entries = len(game.payoffs) if learning.learns_rewards else 0
        self.arrays: list[np.ndarray] = [
            priors / priors.sum(axis=1, keepdims=True),
            np.zeros(entries),
            np.zeros(entries, np.int32),
            *(np.zeros(players, np.int64) for _ in range(3)),
            np.zeros(players),
            np.full(players, FREE),
        ]

    @property
    def minds(self) -> Minds:
        return self.seen_as(self.arrays)

    def seen_as(self, arrays: list[np.ndarray]) -> Minds:
        """Players who know the game read its own payoffs."""
        minds = Minds(*arrays)
        return minds if self._rules.learns_rewards else minds._replace(tables=self.game.payoffs)

    def play(self, rounds: int) -> None:
        game, end = self.game, self.round + rounds
        while self.round < end:
            count = min(end - self.round, DRAWS_PER_BLOCK // len(game.graph.members) + 1)
            if len(game.rates):
                luck = self.generator.poisson(game.rates, (count, len(game.rates))) / game.rates
            else:
                width = len(game.graph.members) if self._rules.noise else 0
                luck = self.generator.standard_normal((count, width))
            _play(game, self._rules, self.minds, self.round, luck, *self._scratch)
            self.round += count


def fictitious_play(
    game: LocalGames,
    learning: Learning = CLASSIC,
    *,
    noise: float = 0.0,
    seed: Seed | int = 0,
    every: int = 1,
) -> Iterator[Minds]:
    """Yields a copy of what the players hold, after `every` more rounds, without end."""
    learner = FictitiousPlay(game, learning, as_seed(seed), noise)
    while True:
        learner.play(every)
        yield learner.seen_as([array.copy() for array in learner.arrays])


@rule
def _revise(minds: Minds, player: int, values: np.ndarray, slack: float, luck: float) -> None:
    """Draws evenly among the actions within `slack` of the best."""
    best, greedy, near = largest(values), 0, 0.0
    for action in range(len(values)):
        greedy = action if values[action] == best else greedy
        values[action] = values[action] >= best - slack
        near += values[action]
    minds.intended[player] = draw_index(values, near, luck)
    minds.greedy[player] = greedy if slack else minds.intended[player]


@rule
def _sample_rewards(game: LocalGames, rules: _Rules, minds: Minds, luck: np.ndarray) -> None:
    for seat in range(len(game.graph.members)):
        if game.table_starts[seat] == game.table_starts[seat + 1]:
            continue
        player = game.graph.members[seat]
        if minds.played[player] >= game.choices[player]:
            continue
        entry = entry_of(game, seat, minds.played)
        reward = game.payoffs[entry]
        if len(game.rates):
            reward *= luck[game.graph.group_of[seat]]
        elif len(luck):
            reward += rules.noise * luck[seat]
        minds.earned[player] += reward
        if rules.learns_rewards:
            minds.visits[entry] += 1
            minds.tables[entry] += (reward - minds.tables[entry]) / minds.visits[entry]


@kernel
def _play(
    game: LocalGames,
    rules: _Rules,
    minds: Minds,
    first: int,
    luck: np.ndarray,
    values: np.ndarray,
    scratch: np.ndarray,
) -> None:
    players, key = len(game.actions), rules.key
    for index in range(len(luck)):
        now = first + index + 1
        slack = rules.slack / now**0.5
        for player in range(players):
            turn, choices = now * players + player, game.choices[player]
            if minds.fixed[player] != FREE:
                minds.greedy[player] = minds.played[player] = minds.fixed[player]
                continue
            if now == 1 or draw(key, REVISING, turn) < rules.revision:
                fill_values(game, minds.tables, player, minds.beliefs, values, scratch)
                _revise(minds, player, values[:choices], slack, draw(key, CHOOSING, turn))
            minds.played[player] = minds.intended[player]
            if rules.exploration:
                epsilon = min(rules.exploration * now ** (-1 / rules.largest_game[player]), 1.0)
                chance = draw(key, EXPLORING, turn)
                if chance < epsilon:
                    minds.played[player] = int(chance / epsilon * choices)
        _sample_rewards(game, rules, minds, luck[index])
        # The noise is a step towards a draw from the belief; the cap keeps that a distribution.
        step = min(now**-rules.step_power, 1 / (1 + rules.shake))
        for player in range(players):
            belief, drawn = minds.beliefs[player, : game.actions[player]], 0
            if rules.shake:
                drawn = draw_index(belief, 1.0, draw(key, SHAKING, now * players + player))
            for action in range(len(belief)):
                belief[action] *= 1 - step * (1 + rules.shake)
            belief[minds.played[player]] += step
            belief[drawn] += step * rules.shake
