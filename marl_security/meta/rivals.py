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
from marl_security.learners.q_lambda import QLambdaSettings
from marl_security.rollouts.episodes import Episodes, Tape, episodes_that_fit, play

EPISODES_PER_PLAN = 4
RANDOM_PLANS = 0.2
FORGETTING = 0.02  # after each batch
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


class GradientRival(Rival):
    def __init__(self, game: Game, settings: PPOSettings, seed: Seed, start: Neural | None) -> None:
        super().__init__(game, seed)
        self.actor = Actor(settings, game, ATTACKER, self.generator, start)
        self.episodes = episodes_that_fit(game, settings.episodes_per_batch, recorded=True)

    def play(self, defender: Policy) -> Episodes:
        keys = new_keys(self.generator, self.episodes)
        return play(self.game, (defender, self.actor.current()), keys, record=True)

    def learn(self, bout: Bout, progress: float) -> Metrics:
        metrics = super().learn(bout, progress)
        return metrics | self.actor.improve([(bout.tape, bout.advantages)], progress)

    def policy(self) -> Policy:
        return self.actor.averaged()


class ValueRival(Rival):
    """Plays a softmax of action values, which never saturate as a policy's logits can."""

    def __init__(self, game: Game, settings: QLambdaSettings, seed: Seed) -> None:
        super().__init__(game, seed)
        self.learner = settings.build(game, ATTACKER, self.generator)
        self.episodes = episodes_that_fit(game, settings.episodes_per_batch, recorded=True)
        self.progress = 0.0

    def play(self, defender: Policy) -> Episodes:
        keys = new_keys(self.generator, self.episodes)
        return play(self.game, (defender, self.learner.explorer(self.progress)), keys, record=True)

    def learn(self, bout: Bout, progress: float) -> Metrics:
        self.progress = progress
        self.learner.learn(bout.tape, progress)
        return super().learn(bout, progress)

    def policy(self) -> Policy:
        return self.learner.policy().at_temperature(
            self.learner.explorer(self.progress).temperature
        )


class PlanningRival(Rival):
    """Keeps searching for open-loop plans that beat her, which gradients alone would not reach."""

    def __init__(self, game: Game, maker: PlanMaker, episodes: int, seed: Seed) -> None:
        super().__init__(game, seed)
        self.pools = [PlanPool(maker, mode, self.generator) for mode in range(game.modes)]
        episodes = episodes_that_fit(game, episodes, recorded=True)
        self.plans_per_pool = max(episodes // (EPISODES_PER_PLAN * game.modes), 4)

    def play(self, defender: Policy) -> Episodes:
        new = self.plans_per_pool // 3
        proposals = []
        for pool in self.pools:
            pool.forget(FORGETTING)
            proposals.append((pool, pool.propose(self.plans_per_pool - new, new, RANDOM_PLANS)))
        return try_plans(self.game, defender, proposals, EPISODES_PER_PLAN, record=True)

    def policy(self) -> Policy:
        plans = [Plan(self.game, ATTACKER, pool.ranked(1.0)[0].actions) for pool in self.pools]
        return PerMode(self.game, plans)
