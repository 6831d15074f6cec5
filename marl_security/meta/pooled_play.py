"""Independent runs of self-play, whose policies are mixed.

One run's snapshots share a weak spot that its attackers have stopped trying. Runs seldom share one.
"""

from collections.abc import Iterator, Sequence
from functools import partial

from marl_security.agents.mixtures import Mixture
from marl_security.agents.policy import Policy
from marl_security.base.seeds import Seed
from marl_security.envs.game import Game
from marl_security.learners.response import mean_metrics
from marl_security.meta.hunted_play import HuntedPlay
from marl_security.meta.loop import Record
from marl_security.meta.self_play import SelfPlay, SelfPlaySettings
from marl_security.rollouts.backend import Backend, LocalBackend

OneRun = SelfPlay | HuntedPlay


class PooledPlay:
    STATE = ("runs",)

    def __init__(self, runs: list[OneRun], backend: Backend) -> None:
        self.runs, self.backend, self.game = runs, backend, runs[0].game

    @property
    def steps(self) -> int:
        return sum(run.steps for run in self.runs)

    def run(self) -> Iterator[Record]:
        while True:
            pairs = self.backend.run([partial(_to_next_record, run) for run in self.runs])
            self.runs = [run for run, _ in pairs]
            if not (records := [record for _, record in pairs if record]):
                return
            scalars = mean_metrics([record.scalars for record in records])
            progress = min(record.progress for record in records)
            yield Record(self.steps, progress, scalars, milestone=records[0].milestone)

    def policies(self) -> tuple[Mixture, Mixture]:
        defenders, attackers = zip(*(run.policies() for run in self.runs), strict=True)
        return self._pooled(defenders), self._pooled(attackers)

    def _pooled(self, mixtures: Sequence[Mixture]) -> Mixture:
        names = [f"run-{n}.{name}" for n, one in enumerate(mixtures, 1) for name in one.names]
        members = [member for one in mixtures for member in one.members]
        return Mixture(self.game, members, [w for one in mixtures for w in one.weights], names)


def _to_next_record(run: OneRun) -> tuple[OneRun, Record | None]:
    return run, next(run.run(), None)


def self_play(
    game: Game, settings: SelfPlaySettings, seed: Seed, backend: Backend, starts: Sequence[Policy]
) -> OneRun | PooledPlay:
    kind = HuntedPlay if settings.hunts else SelfPlay
    if settings.runs == 1:
        return kind(game, settings, seed, backend, starts)
    each = settings.but(steps=max(settings.steps // settings.runs, 1))
    runs = [kind(game, each, seed / n, LocalBackend(1), starts) for n in range(settings.runs)]
    return PooledPlay(runs, backend)
