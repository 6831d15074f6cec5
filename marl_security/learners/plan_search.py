"""A direct search over open-loop plans: evolution, with the best re-tested against luck."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from typing import Any

import numpy as np

from marl_security.agents.policy import Policy
from marl_security.agents.scripted import ManyPlans, Plan
from marl_security.base.seeds import Seed, new_keys
from marl_security.envs.game import SIGNS, Game, PlanMaker
from marl_security.learners.learner import Metrics
from marl_security.rollouts.episodes import episodes_that_fit, facing, play
from marl_security.rollouts.tape import Episodes

NEW_PLANS, RETESTS, PARENTS, KEPT = 40, 24, 12, 200
EPISODES_PER_TEST = 12


@dataclass
class Trial:
    sketch: Any
    actions: np.ndarray
    total: float = 0.0
    episodes: float = 0.0


class PlanPool:
    """The plans tried for one mode, with how each has fared."""

    STATE = ("generator", "trials", "spread")

    def __init__(self, maker: PlanMaker, mode: int, generator: np.random.Generator) -> None:
        self.maker, self.mode, self.generator = maker, mode, generator
        self.trials: dict[bytes, Trial] = {}
        self.spread = 0.0  # of one episode's return

    def ranked(self, doubt: float) -> list[Trial]:
        """Best first, by the mean return less `doubt` standard errors."""
        doubt *= self.spread
        return sorted(
            self.trials.values(), key=lambda t: (doubt * t.episodes**0.5 - t.total) / t.episodes
        )

    def propose(self, retests: int, new: int, at_random: float) -> list[Trial]:
        """Bold plans get a second look; plans that keep their lead are re-tested and varied."""
        hopeful = self.ranked(-0.5)[:KEPT]
        self.trials = {trial.actions.tobytes(): trial for trial in hopeful}
        parents = self.ranked(1.0)[:PARENTS]
        random, fresh = Random(self.generator.random()), []
        for _ in range(3 * new):
            if not parents or random.random() < at_random:
                sketch = self.maker.sketch(self.mode, random)
            else:
                parent = parents[int(len(parents) * random.random() ** 2)]
                sketch = self.maker.vary(parent.sketch, random)
            trial = Trial(sketch, self.maker.actions(sketch, self.mode))
            if self.trials.setdefault(trial.actions.tobytes(), trial) is trial:
                fresh.append(trial)
            if len(fresh) == new:
                break
        return [*hopeful[: retests // 2], *parents[: retests // 2], *fresh]

    def forget(self, share: float) -> None:
        """Old results fade, for an opponent who changes."""
        for trial in self.trials.values():
            trial.total *= 1 - share
            trial.episodes *= 1 - share


def try_plans(
    game: Game,
    opponent: Policy,
    proposals: Sequence[tuple[PlanPool, list[Trial]]],
    episodes: int,
    record: bool = False,
) -> Episodes:
    """Plays each plan `episodes` times. A pool's plans meet the same draws, to cut the noise."""
    role = 1 - opponent.role
    actions = np.stack([trial.actions for _, trials in proposals for trial in trials])
    keys = [np.tile(new_keys(pool.generator, episodes), len(trials)) for pool, trials in proposals]
    modes = np.repeat([pool.mode for pool, _ in proposals], list(map(len, keys)))
    policies = facing(ManyPlans(game, role, actions), opponent)
    played = play(game, policies, np.concatenate(keys), modes, record)
    returns = SIGNS[role] * played.returns.reshape(-1, episodes)
    rows = iter(returns)
    for pool, trials in proposals:
        pool.spread = math.sqrt(returns.var(axis=1, ddof=1).mean())
        for trial in trials:
            trial.total += float(next(rows).sum())
            trial.episodes += episodes
    return played


class PlanSearch:
    """Seeks the best plan against a fixed opponent, in one mode."""

    STATE = ("pool", "steps")

    def __init__(
        self, game: Game, opponent: Policy, maker: PlanMaker, budget: int, seed: Seed, mode: int
    ) -> None:
        self.game, self.opponent, self.budget = game, opponent, budget
        self.pool = PlanPool(maker, mode, seed.generator())
        plans = NEW_PLANS + RETESTS
        fitting = episodes_that_fit(game, EPISODES_PER_TEST * plans, recorded=False)
        self.episodes = max(fitting // plans, 2)
        self.steps = 0

    def advance(self, until: float) -> Metrics:
        while self.steps < until * self.budget:
            at_random = max(0.1, 1 - 4 * self.steps / self.budget)
            proposal = self.pool, self.pool.propose(RETESTS, NEW_PLANS, at_random)
            self.steps += try_plans(self.game, self.opponent, [proposal], self.episodes).steps
        best = self.pool.ranked(2.0)[0]
        return {"return": best.total / best.episodes}

    def policy(self) -> Plan:
        return Plan(self.game, 1 - self.opponent.role, self.pool.ranked(2.0)[0].actions)
