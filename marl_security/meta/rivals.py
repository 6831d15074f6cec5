"""The attackers that the defender meets in self-play, each with a critic of their games."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from marl_security.agents.mixtures import PerMode
from marl_security.agents.neural import Neural
from marl_security.agents.policy import Policy
from marl_security.agents.scripted import Plan
from marl_security.base.seeds import Seed, new_keys
from marl_security.envs.game import ATTACKER, Game, PlanMaker
from marl_security.learners.critic import Critic
from marl_security.learners.learner import Metrics
from marl_security.learners.plan_search import PlanPool, try_plans
from marl_security.learners.ppo import Actor, PPOSettings
from marl_security.rollouts.episodes import Episodes, Tape, episodes_that_fit, play

EPISODES_PER_PLAN = 4
RANDOM_PLANS = 0.2
CRITIC_MINIBATCH = 768


class Bout(NamedTuple):
    utilities: np.ndarray
    tape: Tape
    returns: np.ndarray
    advantages: np.ndarray


class Rival(ABC):
    def __init__(self, game: Game, seed: Seed) -> None:
        self.game, self.generator = game, seed.generator()
        self.critic = Critic(game, self.generator)

    @abstractmethod
    def play(self, defender: Policy) -> Episodes: ...

    @abstractmethod
    def policy(self) -> Policy: ...

    def meet(self, defender: Actor) -> Bout:
        played = self.play(defender.current())
        assert played.tape is not None
        assessed = self.critic.assess(played.tape, defender.settings.trace)
        return Bout(played.returns, played.tape, *assessed)

    def learn(self, bout: Bout, progress: float) -> Metrics:
        return self.critic.fit(bout.tape, bout.returns, CRITIC_MINIBATCH, 1 - progress / 2)


class LearningRival(Rival):
    def __init__(
        self, game: Game, settings: PPOSettings, seed: Seed, start: Neural | None, lives: int
    ) -> None:
        super().__init__(game, seed)
        self.actor = Actor(settings, game, ATTACKER, self.generator, start)
        self.episodes = episodes_that_fit(game, settings.episodes_per_batch, recorded=True)
        self.lives, self.life = lives, 0

    def play(self, defender: Policy) -> Episodes:
        keys = new_keys(self.generator, self.episodes)
        return play(self.game, (defender, self.actor.current()), keys, record=True)

    def learn(self, bout: Bout, progress: float) -> Metrics:
        life, age = divmod(progress * self.lives, 1)
        metrics = super().learn(bout, progress)
        if life > self.life:
            self.actor = Actor(self.actor.settings, self.game, ATTACKER, self.generator)
            self.life = int(life)
            return metrics
        return metrics | self.actor.improve([(bout.tape, bout.advantages)], age)

    def policy(self) -> Policy:
        return self.actor.averaged()


class PlanningRival(Rival):
    """Keeps searching for open-loop plans that beat her, which gradients alone would not reach."""

    def __init__(
        self, game: Game, maker: PlanMaker, episodes: int, seed: Seed, forget: float
    ) -> None:
        super().__init__(game, seed)
        self.pools = [PlanPool(maker, mode, self.generator) for mode in range(game.modes)]
        episodes = episodes_that_fit(game, episodes, recorded=True)
        self.plans_per_pool = max(episodes // (EPISODES_PER_PLAN * game.modes), 4)
        self.forget = forget

    def play(self, defender: Policy) -> Episodes:
        new = self.plans_per_pool // 3
        proposals = []
        for pool in self.pools:
            pool.forget(self.forget)
            proposals.append((pool, pool.propose(self.plans_per_pool - new, new, RANDOM_PLANS)))
        return try_plans(self.game, defender, proposals, EPISODES_PER_PLAN, record=True)

    def policy(self) -> Policy:
        plans = [Plan(self.game, ATTACKER, pool.ranked(1.0)[0].actions) for pool in self.pools]
        return PerMode(self.game, plans)
