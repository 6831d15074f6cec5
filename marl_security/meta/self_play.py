"""Regularised self-play: one PPO defender against a league of attackers."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Literal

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
from marl_security.learners.learner import Count, Metrics, Share
from marl_security.learners.ppo import Actor, PPOSettings
from marl_security.learners.q_lambda import EXPLORING, QLambdaSettings
from marl_security.learners.response import mean_metrics
from marl_security.meta.loop import Record, prefixed
from marl_security.meta.rivals import GradientRival, PlanningRival, Rival, ValueRival
from marl_security.rollouts.backend import Backend

RECORDS = 200


class SelfPlaySettings(Settings):
    name: Literal["self-play"] = "self-play"
    steps: Count = 20_000_000
    defender: PPOSettings = PPOSettings(
        network=NetworkSettings(hidden=[128, 32]), learning_rate=1e-3, entropy=(0.1, 0.04)
    )
    attacker: PPOSettings = PPOSettings(
        episodes_per_batch=256, minibatch=512, learning_rate=3e-3, entropy=(0.1, 0.04)
    )
    exploiter: QLambdaSettings | None = EXPLORING.but(
        minibatch=512, final_rate_share=0.3, temperature=(0.1, 0.04)
    )
    planner_episodes: int = Field(default=128, ge=0, le=65_536)  # in each batch
    snapshots: int = Field(default=5, ge=1, le=100)
    snapshot_span: Share = 0.4  # the last part of the run, over which they are taken


class SelfPlay:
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
        self.rivals: list[Rival] = [
            GradientRival(game, settings.attacker, seed / "attacker", networks[ATTACKER])
        ]
        if settings.exploiter:
            self.rivals.append(ValueRival(game, settings.exploiter, seed / "exploiter"))
        if settings.planner_episodes and (maker := game.plan_maker(ATTACKER)):
            self.rivals.append(
                PlanningRival(game, maker, settings.planner_episodes, seed / "planner")
            )
        self.kept: tuple[dict[str, Policy], dict[str, Policy]] = ({}, {})
        self.steps = 0

    def run(self) -> Iterator[Record]:
        settings = self.settings
        due = 1 - settings.snapshot_span * np.arange(1, settings.snapshots) / settings.snapshots
        for record in range(1, RECORDS + 1):
            logged = []
            while self.steps < settings.steps * record / RECORDS:
                logged.append(self._step())
            if np.count_nonzero(due <= record / RECORDS) > len(self.kept[DEFENDER]):
                self.kept = self._with_latest()
            if logged:
                scalars = mean_metrics(logged)
                yield Record(self.steps, record / RECORDS, scalars, milestone=record % 20 == 0)

    def policies(self) -> tuple[Mixture, Mixture]:
        defender, attacker = (
            Mixture(self.game, list(kept.values()), np.ones(len(kept)), list(kept))
            for kept in self._with_latest()
        )
        return defender, attacker

    def _with_latest(self) -> tuple[dict[str, Policy], dict[str, Policy]]:
        name = f"self-play-{len(self.kept[DEFENDER]) + 1}"
        attackers = {f"{name}.{i + 1}": rival.policy() for i, rival in enumerate(self.rivals)}
        defenders = self.kept[DEFENDER] | {name: self.defender.averaged()}
        return defenders, self.kept[ATTACKER] | attackers

    def _step(self) -> Metrics:
        progress = self.steps / self.settings.steps
        bouts = self.backend.run([partial(rival.meet, self.defender) for rival in self.rivals])
        lessons = [(bout.tape, bout.advantages) for bout in bouts]
        hers, *his = self.backend.run(
            [partial(self.defender.improve, lessons, progress)]
            + [partial(r.learn, bout, progress) for r, bout in zip(self.rivals, bouts, strict=True)]
        )
        self.steps += sum(bout.tape.state.games for bout in bouts)
        utility = float(np.concatenate([bout.utilities for bout in bouts]).mean())
        return {
            **prefixed("defender", {"return": utility, **hers}),
            **prefixed("attacker", {"return": -utility, **mean_metrics(his)}),
        }
