"""The attack panel: many different searches for the best response to a fixed policy.

It scores the responses already known, trains new ones in different ways, refines the best for
each of the attacker's starts along with its mirror images, and joins the winners. Selection and the
final score never share episodes.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from marl_security.agents.mixtures import PerMode
from marl_security.agents.neural import Neural
from marl_security.agents.orientations import turned
from marl_security.agents.policy import Policy
from marl_security.agents.scripted import Scripted, all_scripted
from marl_security.base.figures import Figure
from marl_security.base.seeds import Seed
from marl_security.envs.game import ANY_MODE, ATTACKER, SIGNS, Game
from marl_security.evaluation.matchups import match, sample_returns
from marl_security.learners.imitation import heaviest_network, network_from
from marl_security.learners.plan_search import PlanSearch
from marl_security.learners.response import AnyLearner, Response
from marl_security.meta import roster
from marl_security.meta.oracles import Search
from marl_security.meta.roster import Effort
from marl_security.rollouts.backend import Backend, Pace
from marl_security.rollouts.episodes import facing

STEPS_PER_TASK = 300_000  # short tasks keep the display alive and Ctrl-C prompt
FINALISTS, FINALIST_EPISODES = 4, 6  # the second multiplies the selection episodes


@dataclass
class Candidate:
    name: str
    policy: Policy
    returns: dict[int, np.ndarray] = field(default_factory=dict)  # the defender's, by mode

    def utility(self) -> Figure:
        """Over the modes that it was tried in, each with equal weight."""
        episodes = min(map(len, self.returns.values()))
        return Figure.from_samples(np.concatenate([r[:episodes] for r in self.returns.values()]))


@dataclass
class Verdict:
    utility: Figure  # the defender's, against `response`, on fresh episodes
    response: Policy
    winners: list[str]  # one for each mode
    members: dict[str, Figure]  # on the selection episodes
    curve: list[tuple[int, Figure]]  # steps spent, and the best response by then


@dataclass
class _Job:
    name: str
    modes: list[int]
    budget: int
    begin: Callable[[], Search]


class Panel:
    """`known` holds responses found before, which are all replayed against the target."""

    # The searches come last, since they are begun from the rest.
    STATE = ("candidates", "curve", "steps", "stage", "part", "searches")

    def __init__(
        self,
        game: Game,
        target: Policy,
        known: Mapping[str, Policy],
        effort: Effort,
        seed: Seed,
        backend: Backend,
    ) -> None:
        self.game, self.target, self.effort = game, target, effort
        self.seed, self.backend, self.role = seed, backend, 1 - target.role
        self.modes = list(range(game.modes)) if self.role == ATTACKER else [ANY_MODE]
        self.symmetries = game.symmetries(self.role)[1:]
        self.known = {**all_scripted(game, self.role), **known}
        self.candidates: list[Candidate] = []
        self.curve: list[tuple[int, Figure]] = []
        self.steps = self.stage = self.part = 0  # the steps are those of earlier stages
        self._searches: list[Search] = []

    @property
    def searches(self) -> list[Search]:
        """Those under way."""
        if self.part and not self._searches:
            self._searches = self.backend.run([job.begin for job in self._jobs()])
        return self._searches

    @searches.setter
    def searches(self, searches: list[Search]) -> None:
        self._searches = searches

    def run(self) -> Iterator[float]:
        """Yields the share of the effort spent so far."""
        if not self.candidates:
            self._admit([(name, policy, self.modes) for name, policy in self.known.items()])
        while self.stage <= self.effort.breadth:
            yield from self._stage(self._jobs())

    def verdict(self, episodes: int | None = None) -> Verdict:
        finalists = [(c, mode) for mode in self.modes for c in self._ranked(mode)[:FINALISTS]]
        self._score(
            finalists, self.seed / "finalists", FINALIST_EPISODES * self.effort.selection_episodes
        )
        response = self._best()
        utility = self._fresh_score(response, episodes or self.effort.final_episodes, "final")
        return Verdict(
            utility,
            response,
            [self._ranked(mode)[0].name for mode in self.modes],
            {candidate.name: candidate.utility() for candidate in self.candidates},
            [*self.curve[:-1], (self.steps, utility)],
        )

    def _jobs(self) -> list[_Job]:
        return self._refiners(self.stage) if self.stage else self._explorers()

    def _explorers(self) -> list[_Job]:
        game, maker = self.game, self.game.plan_maker(self.role)
        learners: list[tuple[roster.Explorer, Policy | None]] = [
            (explorer, None)
            for explorer in roster.EXPLORERS
            if explorer.breadth <= self.effort.breadth
        ]
        for known in self._best_learned():
            name = f"trained on from {known.name}"
            learners.append(
                (roster.Explorer(name, roster.DOUBTER, roster.CONTINUER_WEIGHT, 1), known.policy)
            )
        share = 1 - roster.REFINE_SHARE - (roster.PLAN_SHARE if maker else 0)
        unit = share * self.effort.steps / sum(explorer.weight for explorer, _ in learners)
        jobs: list[_Job] = []
        for explorer, start in learners:
            groups = [[mode] for mode in self.modes] if explorer.per_mode else [self.modes]
            budget = int(unit * explorer.weight / len(groups)) + 1
            for modes in groups:
                mode = modes[0] if explorer.per_mode else ANY_MODE
                name = self._named(explorer.name, mode) if explorer.per_mode else explorer.name
                name += ", again" * any(job.name == name for job in jobs)
                search = self._learner(name, explorer.learner, start, budget, mode)
                jobs.append(_Job(name, modes, budget, search))
        budget = int(roster.PLAN_SHARE * self.effort.steps / len(self.modes)) + 1
        for mode in self.modes if maker else ():
            assert maker
            name = self._named("plan search", mode)
            plans = partial(PlanSearch, game, self.target, maker, budget, self.seed / name, mode)
            jobs.append(_Job(name, [mode], budget, plans))
        return sorted(jobs, key=lambda job: -job.budget)  # the longest first, so cores end together

    def _best_learned(self) -> list[Candidate]:
        learned = [c for c in self.candidates if not isinstance(c.policy, Scripted)]
        learned.sort(key=lambda candidate: -SIGNS[self.role] * candidate.utility().mean)
        return learned[: self.effort.breadth]

    def _refiners(self, stage: int) -> list[_Job]:
        """The best response in each mode is trained on, in one or two ways, and so is an image."""
        ways = {"polished": roster.POLISHER}
        if self.effort.breadth > 1 or len(self.modes) == 1:
            ways["rethought"] = roster.DOUBTER
        count = self.effort.breadth * len(self.modes) * (len(ways) + bool(self.symmetries))
        budget = int(roster.REFINE_SHARE * self.effort.steps / count) + 1
        jobs = []
        for mode in self.modes:
            best, image = self._ranked(mode)[0], self._named(f"mirror image {stage}", mode)
            starts = [(way, settings, best) for way, settings in ways.items()]
            starts += [("mirrored", roster.DOUBTER, c) for c in self.candidates if c.name == image]
            for way, settings, start in starts:
                name = self._named(f"refinement {stage}, {way}", mode)
                search = self._learner(name, settings, start.policy, budget, mode)
                jobs.append(_Job(name, [mode], budget, search))
        return jobs

    def _learner(
        self, name: str, settings: AnyLearner, origin: Policy | None, budget: int, mode: int
    ) -> Callable[[], Search]:
        seed = self.seed / name
        return partial(_begin, self.game, self.target, settings, origin, budget, seed, mode)

    def _stage(self, jobs: list[_Job]) -> Iterator[float]:
        parts = max(job.budget for job in jobs) // STEPS_PER_TASK + 1
        pace = Pace(self.backend)
        while (done := self.part) < parts:
            self.part += 1  # which begins the searches
            self.searches, passed = pace.advance(self.searches, done, parts)
            self.part = done + len(passed)
            steps = self.steps + sum(search.steps for search in self.searches)
            yield min(steps / self.effort.steps, 1.0)
        searches, self.searches = self.searches, []
        self.steps += sum(search.steps for search in searches)
        self.stage, self.part = self.stage + 1, 0
        found = []
        for job, search in zip(jobs, searches, strict=True):
            policy = search.policy()
            # Against a fixed opponent, chance in one's own play gains nothing.
            greedy = policy.at_temperature(0) if isinstance(policy, Neural) else policy
            found.append((job.name, greedy, job.modes))
        self._admit(found)

    def _admit(self, found: list[tuple[str, Policy, list[int]]]) -> None:
        pairs = []
        for name, policy, modes in found:
            self.candidates.append(Candidate(name, policy))
            pairs += [(self.candidates[-1], mode) for mode in modes]
        self._score(pairs, self.seed / "selection", self.effort.selection_episodes)
        if self.stage:
            self._admit_images()
        episodes = 2 * self.effort.selection_episodes
        self.curve.append((self.steps, self._fresh_score(self._best(), episodes, "curve")))

    def _admit_images(self) -> None:
        """A route that beats her from one entry may do so from another, turned or mirrored."""
        best = [_in_mode(self._ranked(mode)[0].policy, mode) for mode in self.modes]
        pairs = [
            (Candidate(self._named(f"mirror image {self.stage}", mode), image), mode)
            for mode in self.modes
            for symmetry in self.symmetries
            if (image := turned(best[symmetry.modes[mode] % len(best)], symmetry))
        ]
        self._score(pairs, self.seed / "selection", self.effort.selection_episodes)
        for mode in self.modes:
            images = [image for image, own in pairs if own == mode]
            self.candidates += self._ranked(mode, images)[:1]

    def _score(self, pairs: list[tuple[Candidate, int]], seed: Seed, episodes: int) -> None:
        count = max(episodes // len(self.modes), 32)

        tasks = []
        for candidate, mode in pairs:
            policies, keys = facing(candidate.policy, self.target), (seed / mode).keys(count)
            tasks.append(partial(sample_returns, self.game, policies, keys, self.backend, mode))
        samples = self.backend.run(tasks)
        for (candidate, mode), new in zip(pairs, samples, strict=True):
            candidate.returns[mode] = np.append(candidate.returns.get(mode, []), new)

    def _ranked(self, mode: int, among: list[Candidate] | None = None) -> list[Candidate]:
        """Best first; once finalists have more episodes, they come before the rest."""
        tried = [c for c in (self.candidates if among is None else among) if mode in c.returns]
        sign = SIGNS[self.role]
        return sorted(tried, key=lambda c: (-len(c.returns[mode]), -sign * c.returns[mode].mean()))

    def _best(self) -> Policy:
        chosen = [self._ranked(mode)[0].policy for mode in self.modes]
        if len(chosen) == 1:
            return chosen[0]
        return PerMode(self.game, [_in_mode(policy, mode) for mode, policy in enumerate(chosen)])

    def _fresh_score(self, response: Policy, episodes: int, purpose: str) -> Figure:
        policies = facing(response, self.target)
        return match(self.game, policies, episodes, self.seed / purpose, self.backend)

    def _named(self, name: str, mode: int) -> str:
        return name if len(self.modes) == 1 else f"{name}, entry {mode}"


def _in_mode(policy: Policy, mode: int) -> Policy:
    if isinstance(policy, PerMode) and mode != ANY_MODE:
        return policy.members[mode % len(policy.members)]
    return policy


def _begin(
    game: Game,
    target: Policy,
    settings: AnyLearner,
    origin: Policy | None,
    budget: int,
    seed: Seed,
    mode: int,
) -> Response:
    """A learner that starts from `origin`'s network, or from a copy of its play."""
    start = None
    origin = origin and _in_mode(origin, mode)
    if origin and (start := heaviest_network(game, origin, values=True)):
        settings = roster.Q_REFINER
    elif origin:
        start = network_from(game, origin, target, settings.network, seed / "copy", mode)
        if any(start is member for _, member in origin.components()):
            start = Neural(game, origin.role, start.network.scaled(roster.SOFTENING), 1.0)
    return Response(game, target, settings, budget, seed, mode, start)
