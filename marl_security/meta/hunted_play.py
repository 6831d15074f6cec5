"""Self-play, beside hunters who keep attacking the defender from scratch.

Her rivals must stay random to keep her steady, so they never follow one long route to its end. A
hunter does, against her last snapshots, and what he finds joins the archive that she plays against.
"""

import math
from collections.abc import Iterator, Sequence

from marl_security.agents.mixtures import Mixture
from marl_security.agents.neural import Neural
from marl_security.agents.policy import Policy
from marl_security.base.seeds import Seed
from marl_security.envs.game import ANY_MODE, Game
from marl_security.learners.learner import Metrics
from marl_security.learners.response import Response, mean_metrics
from marl_security.meta.loop import Record
from marl_security.meta.self_play import SelfPlay, SelfPlaySettings
from marl_security.rollouts.backend import Backend, LocalBackend, advance_each

PARTS = 4  # of a round
SOFTENING = 0.3  # scales the logits that a refiner starts from
KEPT_AT = (2, 4)  # halfway, a hunter still mixes many routes


class HuntedPlay:
    # The hunters come last, since they are begun from the rest.
    STATE = ("play", "targets", "hunted_steps", "rounds", "part", "hunters")

    def __init__(
        self,
        game: Game,
        settings: SelfPlaySettings,
        seed: Seed,
        backend: Backend,
        starts: Sequence[Policy] = (),
    ) -> None:
        assert settings.hunts
        self.game, self.hunts, self.seed, self.backend = game, settings.hunts, seed, backend
        self.play = SelfPlay(game, settings, seed, LocalBackend(1), starts)
        self.targets: list[Policy] = []
        self.hunted_steps = self.rounds = self.part = 0
        self._hunters: list[Response] = []

    @property
    def steps(self) -> int:
        return self.play.steps + self.hunted_steps + sum(h.steps for h in self._hunters)

    @property
    def hunters(self) -> list[Response]:
        """The first round has nobody to hunt, and the last no time to learn from it."""
        if not self._hunters and 0 < self.rounds < self.hunts.rounds - 1:
            target = Mixture(self.game, self.targets, [1] * len(self.targets))
            for count, begin in (
                (self.hunts.hunters, self._hunter),
                (self.hunts.refiners, self._refiner),
            ):
                for number in range(self.rounds * count, (self.rounds + 1) * count):
                    mode = number % self.game.modes if self.game.modes <= 2 * count else ANY_MODE
                    self._hunters.append(begin(target, number, mode))
        return self._hunters

    @hunters.setter
    def hunters(self, hunters: list[Response]) -> None:
        self._hunters = hunters

    def run(self) -> Iterator[Record]:
        while self.rounds < self.hunts.rounds:
            self.part += 1
            progress = (self.rounds + self.part / PARTS) / self.hunts.rounds
            workers: list[tuple[SelfPlay | Response, float]] = [(self.play, progress)]
            workers += [(hunter, self.part / PARTS) for hunter in self.hunters]
            (self.play, *self._hunters), (scalars, *found) = advance_each(self.backend, workers)
            if self.part in KEPT_AT:
                self._keep(found)
            if is_last := self.part == PARTS:
                if hunted := mean_metrics(found):
                    scalars["hunter/return"] = hunted["return"]
                self._close_round()
            yield Record(self.steps, progress, scalars, milestone=is_last)

    def policies(self) -> tuple[Mixture, Mixture]:
        return self.play.policies()

    def _hunter(self, target: Policy, number: int, mode: int) -> Response:
        seed, learner = self.seed / "hunter" / number, self.hunts.learner
        if self.hunts.patience and self.rounds % 2:
            share = (seed / "patience").generator().uniform(0.2, 1)
            learner = learner.but(patience=share * self.hunts.patience)
        return Response(self.game, target, learner, self.hunts.steps, seed, mode)

    def _refiner(self, target: Policy, number: int, mode: int) -> Response:
        """He doubts an attack that still works, and so finds its variations."""
        assert self.play.archive
        seed, learner, start = self.seed / "refiner" / number, self.hunts.learner, None
        places = self.play.archive.draw((seed / "start").generator())
        if isinstance(old := self.play.archive.attacks[places[number % len(places)]], Neural):
            start = Neural(self.game, old.role, old.network.scaled(SOFTENING), 1.0)
        learner = learner.but(entropy=(learner.entropy[0] / 2, learner.entropy[1]))
        return Response(self.game, target, learner, self.hunts.refining_steps, seed, mode, start)

    def _keep(self, found: list[Metrics]) -> None:
        assert self.play.archive
        for hunter, metrics in zip(self._hunters, found, strict=True):
            if metrics:
                self.play.archive.add(hunter.policy(), hunter.mode, -metrics["return"])

    def _close_round(self) -> None:
        defender, rounds = self.play.defender, self.hunts.targets
        each = math.ceil(defender.count / rounds)  # so that the targets hold every orientation
        latest = [defender.averaged(self.rounds * each + number) for number in range(each)]
        self.targets = [*self.targets, *latest][-rounds * each :]
        self.hunted_steps += sum(hunter.steps for hunter in self._hunters)
        self.rounds, self.part, self._hunters = self.rounds + 1, 0, []
