"""What a run does, for a game and for a study: its loop, what it saves and what it reports."""

import threading
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Protocol

from marl_security.agents.loading import POLICY_FILE, PolicySource
from marl_security.agents.policy_file import save_policies
from marl_security.base.errors import InputError
from marl_security.base.files import write_atomically
from marl_security.base.seeds import Seed
from marl_security.envs.game import ATTACKER, DEFENDER, ROLES, Game
from marl_security.evaluation.matchups import coverage_maps
from marl_security.jobs.config import Config, EvaluationSettings
from marl_security.jobs.evaluate import Judge, Report
from marl_security.jobs.machines import place
from marl_security.jobs.methods import build_loop
from marl_security.jobs.studies import StudyConfig
from marl_security.meta.best_response import BestResponse, BestResponseSettings
from marl_security.meta.exact_solution import ExactSettings
from marl_security.meta.fictitious_play import FictitiousPlay
from marl_security.meta.hosted import Hosted
from marl_security.meta.loop import Grid, Record
from marl_security.meta.many_forests import ManyForests
from marl_security.meta.oracles import MetaSolver, Oracle
from marl_security.meta.regret import RegretRun
from marl_security.meta.self_play import SelfPlay
from marl_security.rollouts.backend import Backend
from marl_security.tracking.checkpoints import Checkpoints
from marl_security.tracking.learner_file import LEARNER_FILE, save_learner
from marl_security.tracking.progress import Display

ON_ONE_MACHINE = BestResponse, FictitiousPlay, ManyForests, SelfPlay
_ONE_TREE = threading.RLock()  # a sweep's trials take turns, since a tree may fill a gigabyte


class Work(Protocol):
    hosted: Hosted[Any]

    def save(self, run: Path, record: Record) -> None:
        """Writes what has been learned, and may add to the record."""

    def summary(self) -> Report:
        """What only the loop can report."""

    def judge(self, run: Path, checkpoints: Checkpoints) -> Report:
        """What is found from the saved files."""


@dataclass
class Job:
    """A checked config. A study has no game."""

    settings: Config | StudyConfig
    game: Game | None = None
    oracle: Oracle | None = None
    meta_solver: MetaSolver | None = None

    def turn(self) -> AbstractContextManager[Any]:
        """Held by a trial of a sweep while it runs. An exact solution keeps a tree throughout."""
        return _ONE_TREE if isinstance(self.settings.method, ExactSettings) else nullcontext()

    def work(self, backend: Backend, display: Display) -> Work:
        if isinstance(self.settings, Config):
            return _GameWork(self, backend, display)
        if self.oracle or self.meta_solver:
            raise InputError("An oracle or a meta-solver needs method.name=double-oracle.")
        return _StudyWork(self.settings, backend)


class _GameWork:
    def __init__(self, job: Job, backend: Backend, display: Display) -> None:
        assert isinstance(job.settings, Config)
        assert job.game
        self.settings, self.game, self.seed = job.settings, job.game, Seed(str(job.settings.seed))
        evaluation = job.settings.evaluation or EvaluationSettings()
        self._judge = judge = Judge(job.game, evaluation, self.seed / "judge", backend, display)
        loop = build_loop(job.settings, judge, self.seed / "train", job.oracle, job.meta_solver)
        self.hosted = place(loop, job.settings.device, backend, isinstance(loop, ON_ONE_MACHINE))

    def save(self, run: Path, record: Record) -> None:
        loop = self.hosted.loop
        if isinstance(loop, RegretRun):
            description = {"game": self.settings.env, "learner": loop.settings.learner.model_dump()}
            return save_learner(run / LEARNER_FILE, loop.weights(), description, replace=True)
        policies = loop.policies()
        save_policies(run / POLICY_FILE, self.game, policies)
        maps = coverage_maps(self.game, policies, self.seed / "coverage")
        for role, visits in zip(ROLES, maps, strict=False):
            if visits is not None:
                title = f"The {role}'s visits per episode (estimate)"
                record.grids[f"coverage/{role}"] = Grid(visits, title)

    def summary(self) -> Report:
        return self.hosted.loop.report() if isinstance(self.hosted.loop, RegretRun) else {}

    def judge(self, run: Path, checkpoints: Checkpoints) -> Report:
        if isinstance(self.hosted.loop, RegretRun):
            return {}
        judge = self._judge
        judge.checkpoints = checkpoints
        checkpoints.follow("judge", judge)
        with _ONE_TREE:
            if self.settings.evaluation:
                judge.prepare()
            if judge.tree:
                return self._findings(run)
        return self._findings(run)

    def _findings(self, run: Path) -> Report:
        judge, source = self._judge, PolicySource.of(run)
        defender = source.policy(DEFENDER, self.game)
        report = judge.assess(source, defender, [])[0] if self.settings.evaluation else {}
        if isinstance(self.settings.method, BestResponseSettings):
            report["utility"] = asdict(judge.utility(defender, source.policy(ATTACKER, self.game)))
        return report


class _StudyWork:
    def __init__(self, settings: StudyConfig, backend: Backend) -> None:
        study = settings.method.build(Seed(str(settings.seed)), backend)
        self.hosted = place(study, settings.device, backend, is_sent=True)

    def save(self, run: Path, record: Record) -> None:
        for file, content in self.hosted.loop.files().items():
            write_atomically(run / file, content)

    def summary(self) -> Report:
        return self.hosted.loop.report()

    def judge(self, run: Path, checkpoints: Checkpoints) -> Report:
        return {}
