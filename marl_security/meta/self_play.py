"""Regularised self-play: one PPO defender against a league of attackers."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, Literal

import numpy as np
from pydantic import Field

from marl_security.agents.mixtures import Mixture
from marl_security.agents.networks import NetworkSettings
from marl_security.agents.neural import Neural
from marl_security.agents.policy import Policy
from marl_security.agents.scripted import Scripted
from marl_security.base.seeds import Seed
from marl_security.base.settings import Settings
from marl_security.envs.game import ATTACKER, DEFENDER, Game
from marl_security.learners.imitation import network_from
from marl_security.learners.learner import Count, Metrics, Rate, Share
from marl_security.learners.oriented_actor import oriented
from marl_security.learners.ppo import Actor, Lesson, PPOSettings
from marl_security.learners.q_lambda import QLambdaSettings
from marl_security.learners.response import mean_metrics
from marl_security.meta.archive_rival import ArchiveRival
from marl_security.meta.league import League
from marl_security.meta.loop import Record, prefixed
from marl_security.meta.rivals import GradientRival, PlanningRival, Rival, ValueRival
from marl_security.meta.roster import WANDERING
from marl_security.rollouts.backend import Backend

RECORDS = 200
Kept = dict[str, tuple[Policy, float]]  # by name, with a weight


RIVAL = PPOSettings(
    network=NetworkSettings(hidden=[64]),
    episodes_per_batch=384,
    minibatch=512,
    learning_rate=4e-3,
    final_rate_share=0.5,
    entropy=(0.08, 0.04),
    averaging=0.02,
    trace=0.85,
)


class HuntSettings(Settings):
    rounds: int = Field(default=20, ge=3, le=10_000)
    hunters: int = Field(default=4, ge=1, le=256)  # in each round
    steps: Count = 1_200_000  # for each hunter, beside those of self-play
    refiners: int = Field(default=0, ge=0, le=256)  # more hunters, who start from old attacks
    refining_steps: Count = 300_000
    patience: Share = 0.0  # in every other round, each hunter draws his own, up to this
    targets: int = Field(default=4, ge=1, le=100)  # her snapshots from this many rounds
    learner: PPOSettings = WANDERING


class SelfPlaySettings(Settings):
    name: Literal["self-play"] = "self-play"
    steps: Count = 20_000_000
    runs: int = Field(default=1, ge=1, le=32)  # independent ones, which share the steps
    defender: PPOSettings = PPOSettings(
        network=NetworkSettings(hidden=[128]),
        learning_rate=8e-4,
        final_rate_share=0.5,
        entropy=(0.05, 0.03),
        averaging=0.02,
    )
    symmetry: bool = False  # she plays each episode in a secret orientation of the map
    attacker: PPOSettings = RIVAL
    wanderer: PPOSettings | None = RIVAL.but(entropy=(0.04, 0.03), entropy_credit=1.3)
    lurker: PPOSettings | None = None  # one more, meant for `patience`
    exploiter: QLambdaSettings | None = None
    hunts: HuntSettings | None = None
    league_temperature: Rate = 0.2
    planner_episodes: int = Field(default=128, ge=0, le=65_536)  # in each batch
    snapshots: int = Field(default=8, ge=1, le=100)
    snapshot_span: Share = 0.6  # the last part of the run, over which they are taken


class SelfPlay:
    STATE = ("defender", "rivals", "league", "lessons", "kept", "steps", "records")

    def __init__(
        self,
        game: Game,
        settings: SelfPlaySettings,
        seed: Seed,
        backend: Backend,
        starts: Sequence[Policy] = (),
    ) -> None:
        self.game, self.settings, self.backend = game, settings, backend
        networks: list[Neural | None] = [None, None]
        for start in starts:
            learner = (settings.defender, settings.attacker)[start.role]
            opponent = Scripted(game, 1 - start.role, game.starting_scripts[1 - start.role])
            networks[start.role] = network_from(
                game, start, opponent, learner.network, seed / "start"
            )
        generator = (seed / "defender").generator()
        self.defender = Actor(settings.defender, game, DEFENDER, generator, networks[DEFENDER])
        if settings.symmetry:
            self.defender = oriented(self.defender)
        self.rivals: list[Rival] = [
            GradientRival(game, settings.attacker, seed / "attacker", networks[ATTACKER])
        ]
        for name, rival in (("wanderer", settings.wanderer), ("lurker", settings.lurker)):
            if rival:
                self.rivals.append(GradientRival(game, rival, seed / name, None))
        pace = settings.attacker
        if settings.exploiter:
            self.rivals.append(ValueRival(game, settings.exploiter, pace, seed / "exploiter"))
        if (episodes := settings.planner_episodes) and (maker := game.plan_maker(ATTACKER)):
            self.rivals.append(PlanningRival(game, maker, episodes, pace, seed / "planner"))
        self.archive = ArchiveRival(game, pace, seed / "archive") if settings.hunts else None
        self.rivals += [self.archive] if self.archive else []
        temperature = settings.league_temperature * game.reward_scale
        self.league = League(len(self.rivals), game.modes, temperature)
        self.lessons: list[Lesson] = []
        self.kept: tuple[Kept, Kept] = ({}, {})
        self.steps = self.records = 0

    def run(self) -> Iterator[Record]:
        while self.records < RECORDS:
            self.records += 1
            if scalars := self.advance(progress := self.records / RECORDS):
                yield Record(self.steps, progress, scalars, milestone=self.records % 20 == 0)

    def advance(self, until: float) -> Metrics:
        """Trains up to this share of the budget. Returns the means of what it logged."""
        settings, logged = self.settings, []
        while self.steps < settings.steps * until:
            logged.append(self._step())
        due = 1 - settings.snapshot_span * np.arange(1, settings.snapshots) / settings.snapshots
        if np.count_nonzero(due <= until) > len(self.kept[DEFENDER]) and until < 1:
            self.kept = self._with_latest()
        return mean_metrics(logged)

    def policies(self) -> tuple[Mixture, Mixture]:
        """Snapshots weigh the same, and the rivals of each as she heeded them then."""
        defender, attacker = (
            Mixture(
                self.game, [p for p, _ in kept.values()], [w for _, w in kept.values()], [*kept]
            )
            for kept in self._with_latest()
        )
        return defender, attacker

    def _with_latest(self) -> tuple[Kept, Kept]:
        name = f"self-play-{len(self.kept[DEFENDER]) + 1}"
        shares = self.league.shares().mean(axis=1)
        attackers = {
            f"{name}.{number + 1}": (rival.policy(), shares[number])
            for number, rival in enumerate(self.rivals)
        }
        latest = self.defender.averaged(orientation=len(self.kept[DEFENDER]))
        defenders = self.kept[DEFENDER] | {name: (latest, 1.0)}
        return defenders, self.kept[ATTACKER] | attackers

    def _step(self) -> Metrics:
        """The rivals meet a frozen copy of her, while she learns from their last games."""
        progress, frozen = self.steps / self.settings.steps, self.defender.playing()
        tasks: list[Callable[[], Any]] = [partial(self.defender.improve, self.lessons, progress)]
        hers, *bouts = self.backend.local.run(
            tasks + [partial(rival.meet, frozen, progress) for rival in self.rivals]
        )
        self.lessons = [
            Lesson(bout.tape, bout.assessment, weights)
            for bout, weights in zip(bouts, self.league.weigh(bouts), strict=True)
        ]
        self.steps += sum(bout.tape.state.games for bout in bouts)
        utility = float((self.league.shares() * self.league.utility).sum(axis=0).mean())
        his = mean_metrics([bout.metrics for bout in bouts])
        return {
            **prefixed("defender", {"return": utility, **hers}),
            **prefixed("attacker", {"return": -utility, **his}),
        }
