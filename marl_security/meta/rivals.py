"""The attackers that the defender meets in self-play."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from marl_security.agents.mixtures import PerMode
from marl_security.agents.neural import Neural
from marl_security.agents.policy import Policy
from marl_security.agents.scripted import Plan
from marl_security.base.seeds import Seed, new_keys
from marl_security.envs.game import ATTACKER, Game, PlanMaker
from marl_security.learners.critic import Assessment, Critic
from marl_security.learners.learner import LearnerSettings, Metrics
from marl_security.learners.plan_search import PlanPool, try_plans
from marl_security.learners.ppo import PPOSettings
from marl_security.learners.q_lambda import QLambdaSettings
from marl_security.rollouts.episodes import episodes_that_fit, play
from marl_security.rollouts.tape import Tape

EPISODES_PER_PLAN = 4
RANDOM_PLANS = 0.2
FORGETTING = 0.02  # after each batch
MODES_PER_KEY = 4


class Bout(NamedTuple):
    tape: Tape
    assessment: Assessment
    modes: np.ndarray  # for each step
    episodes: np.ndarray  # for each mode, how many were played
    metrics: Metrics


class Rival(ABC):
    def __init__(self, game: Game, seed: Seed) -> None:
        self.game, self.generator = game, seed.generator()

    @abstractmethod
    def policy(self) -> Policy: ...

    @abstractmethod
    def _play_and_learn(
        self, defender: Policy, progress: float
    ) -> tuple[Tape, Assessment, Metrics]: ...

    def meet(self, defender: Policy, progress: float) -> Bout:
        tape, assessment, metrics = self._play_and_learn(defender, progress)
        modes = self.game.mode_of(tape.state.attacker[:, 0])
        episodes = np.bincount(modes[: tape.episodes], minlength=self.game.modes)
        return Bout(tape, assessment, modes, episodes, metrics)

    def deal(self, episodes: int) -> tuple[np.ndarray, np.ndarray]:
        """Keys and modes. The modes share draws: one patrol meets several starts, whose luck then
        cancels."""
        numbers, modes = np.arange(episodes), self.game.modes
        keys = new_keys(self.generator, episodes)[numbers // min(modes, MODES_PER_KEY)]
        return keys, (numbers + self.generator.integers(modes)) % modes

    def _record(self, defender: Policy, attacker: Policy, settings: LearnerSettings) -> Tape:
        game = self.game
        keys, modes = self.deal(episodes_that_fit(game, settings.episodes_per_batch, recorded=True))
        tape = play(game, (defender, attacker), keys, modes, record=True).tape
        assert tape is not None
        return tape


class GradientRival(Rival):
    STATE = ("generator", "learner")

    def __init__(self, game: Game, settings: PPOSettings, seed: Seed, start: Neural | None) -> None:
        super().__init__(game, seed)
        self.learner = settings.build(game, ATTACKER, self.generator, start)

    def policy(self) -> Policy:
        return self.learner.actor.averaged()

    def _play_and_learn(
        self, defender: Policy, progress: float
    ) -> tuple[Tape, Assessment, Metrics]:
        tape = self._record(defender, self.learner.actor.current(), self.learner.actor.settings)
        return tape, *self.learner.study(tape, progress)


class ValueRival(Rival):
    """Plays a softmax of action values. `pace` is the defender's learner, for the critic."""

    STATE = ("generator", "learner", "critic", "temperature")

    def __init__(
        self, game: Game, settings: QLambdaSettings, pace: PPOSettings, seed: Seed
    ) -> None:
        super().__init__(game, seed)
        self.learner = settings.build(game, ATTACKER, self.generator)
        self.critic, self.trace = Critic(game, pace, self.generator), pace.trace
        self.temperature = settings.temperature[0]

    def policy(self) -> Policy:
        return self.learner.policy().at_temperature(self.temperature)

    def _play_and_learn(
        self, defender: Policy, progress: float
    ) -> tuple[Tape, Assessment, Metrics]:
        explorer = self.learner.explorer(progress)
        self.temperature = explorer.temperature
        tape = self._record(defender, explorer, self.learner.settings)
        self.learner.learn(tape, progress)
        return tape, *self.critic.study(tape, self.trace, progress)


class PlanningRival(Rival):
    """Keeps searching for open-loop plans that beat her, which gradients alone would not reach."""

    STATE = ("generator", "pools", "critic")

    def __init__(
        self, game: Game, maker: PlanMaker, episodes: int, pace: PPOSettings, seed: Seed
    ) -> None:
        super().__init__(game, seed)
        self.pools = [PlanPool(maker, mode, self.generator) for mode in range(game.modes)]
        episodes = episodes_that_fit(game, episodes, recorded=True)
        self.plans_per_pool = max(episodes // (EPISODES_PER_PLAN * game.modes), 4)
        self.critic, self.trace = Critic(game, pace, self.generator), pace.trace

    def policy(self) -> Policy:
        plans = [Plan(self.game, ATTACKER, pool.ranked(1.0)[0].actions) for pool in self.pools]
        return PerMode(self.game, plans)

    def _play_and_learn(
        self, defender: Policy, progress: float
    ) -> tuple[Tape, Assessment, Metrics]:
        new = self.plans_per_pool // 3
        proposals = []
        for pool in self.pools:
            pool.forget(FORGETTING)
            proposals.append((pool, pool.propose(self.plans_per_pool - new, new, RANDOM_PLANS)))
        tape = try_plans(self.game, defender, proposals, EPISODES_PER_PLAN, record=True).tape
        assert tape is not None
        return tape, *self.critic.study(tape, self.trace, progress)
