"""Double oracle: solve the table of known strategies, add a response for each side, repeat."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Literal

import numpy as np
from pydantic import Field

from marl_security.agents.custom import as_policy
from marl_security.agents.mixtures import Mixture
from marl_security.agents.policy import Policy
from marl_security.agents.scripted import Scripted
from marl_security.base.seeds import Seed
from marl_security.base.settings import Settings
from marl_security.envs.game import ANY_MODE, DEFENDER, ROLES, SIGNS, Game
from marl_security.evaluation.matchups import match
from marl_security.learners.learner import Count, Metrics, Share
from marl_security.learners.q_lambda import EXPLORING
from marl_security.learners.response import AnyLearner, mean_metrics
from marl_security.meta.hosted import Hosted
from marl_security.meta.loop import Grid, Record, prefixed
from marl_security.meta.oracles import (
    LearningOracle,
    MetaSolver,
    Oracle,
    Request,
    Search,
    direct_oracle,
)
from marl_security.meta.payoff_table import PayoffTable
from marl_security.meta.pooled_play import OneRun, PooledPlay, self_play
from marl_security.meta.self_play import SelfPlay, SelfPlaySettings
from marl_security.rollouts.backend import Backend, Pace
from marl_security.rollouts.episodes import facing

RECORDS_PER_RESPONSE = 10

SEED_NAME = re.compile(r"(run-\d+\.)?self-play-")  # of one run, or of a pool


class DoubleOracleSettings(Settings):
    name: Literal["double-oracle"] = "double-oracle"
    rounds: int = Field(default=8, ge=0, le=1000)
    local_rounds: int = Field(default=0, ge=0, le=1000)  # first, for each fixed entry
    learner: AnyLearner = EXPLORING
    response_steps: Count = 1_500_000
    warm_start: bool = True
    uniform_share: Share = 0.1  # of the mixture that a response trains against
    validate_responses: bool = True
    table_episodes: int = Field(default=2000, ge=2, le=10_000_000)
    self_play: SelfPlaySettings | None = None  # runs first, and seeds both populations
    seed_share: Share = 0.9  # of her mixture, kept for the defenders of that self-play


def nash_weights(payoffs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    from marl_security.solvers.matrix import solve_zero_sum

    return solve_zero_sum(payoffs)[:2]


class DoubleOracle:
    # The searches come last, since they are begun from the rest.
    STATE = ("table", "local_tables", "seeding", "steps", "work_done", "rounds", "part", "searches")

    def __init__(
        self,
        game: Game,
        settings: DoubleOracleSettings,
        seed: Seed,
        backend: Backend,
        starts: Sequence[Mixture] = (),
        oracle: Oracle | None = None,
        meta_solver: MetaSolver | None = None,
    ) -> None:
        self.game, self.settings, self.seed, self.backend = game, settings, seed, backend
        learning = LearningOracle(settings.learner, settings.response_steps, settings.warm_start)
        self.oracle = oracle or (direct_oracle if game.coordinates else learning)
        self.pace = Pace(backend)
        self.meta_solver = meta_solver or nash_weights
        self.table = PayoffTable(game, settings.table_episodes, seed / "table")
        for role, name in enumerate(game.starting_scripts):
            self.table.populations[role][name] = Scripted(game, role, name)
        for start in starts:
            self._adopt(start, "start-")
        self.seeding = None
        if seeding := settings.self_play:
            loop = self_play(game, seeding, seed / "self-play", backend, starts)
            self.seeding = Hosted(loop, backend, is_sent=isinstance(loop, SelfPlay))
        self.local_tables = [
            PayoffTable(game, settings.table_episodes, seed / "table" / mode, mode)
            for mode in range(game.modes if settings.local_rounds else 0)
        ]
        self.steps = self.work_done = 0  # before the present round
        self.rounds = self.part = 0  # the start counts as a round, after the local ones
        self._answers: list[Search | Policy] | None = None
        rounds = settings.rounds + settings.local_rounds * game.modes
        seeding_steps = settings.self_play.steps if settings.self_play else 0
        self.work = seeding_steps + 2 * settings.response_steps * rounds

    def run(self) -> Iterator[Record]:
        settings = self.settings
        if self.seeding:
            yield from self._seed_by_self_play(self.seeding)
        while self.rounds <= settings.local_rounds + settings.rounds:
            if self.rounds == settings.local_rounds:
                self.rounds += 1
                yield self._summary(self.table, "start")
            else:
                yield from self._train()
                yield from self._close_round()

    def policies(self) -> tuple[Mixture, Mixture]:
        return self.seeding.loop.policies() if self.seeding else self._solve(self.table)[0]

    @property
    def searches(self) -> list[Search]:
        """Those under way."""
        return [a for a in self._ask() if isinstance(a, Search)] if self.part else []

    @searches.setter
    def searches(self, searches: list[Search]) -> None:
        if searches:
            rest = iter(searches)
            self._answers = [next(rest) if isinstance(a, Search) else a for a in self._ask()]

    def _seed_by_self_play(self, seeding: Hosted[OneRun | PooledPlay]) -> Iterator[Record]:
        assert self.settings.self_play
        budget = self.settings.self_play.steps
        for record in seeding.run():
            record.progress *= budget / self.work
            yield record
        for mixture in seeding.loop.policies():
            self._adopt(mixture, "")
        self.steps, self.work_done, self.seeding = seeding.loop.steps, budget, None

    def _adopt(self, mixture: Mixture, prefix: str) -> None:
        for name, member in zip(mixture.names, mixture.members, strict=True):
            if not isinstance(member, Scripted) or name not in self.table.populations[member.role]:
                self.table.populations[mixture.role][prefix + name] = member

    def _tables(self) -> dict[str, PayoffTable]:
        """Those that this round adds to, by the name that it gives to their responses."""
        if (number := self.rounds - self.settings.local_rounds) > 0:
            return {f"round-{number}": self.table}
        for table in self.local_tables:
            for local, pooled in zip(table.populations, self.table.populations, strict=True):
                local.update({} if local else pooled)
        return {f"entry-{t.mode}-round-{self.rounds + 1}": t for t in self.local_tables}

    def _solve(self, table: PayoffTable) -> tuple[tuple[Mixture, Mixture], float]:
        payoffs = table.fill(self.backend)[0]
        defender, attacker = (
            Mixture(self.game, list(population.values()), weights, list(population))
            for population, weights in zip(
                table.populations, self._weights(table, payoffs), strict=True
            )
        )
        return (defender, attacker), float(defender.weights @ payoffs @ attacker.weights)

    def _weights(self, table: PayoffTable, payoffs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A table of a few attackers favours brittle defenders whom none of them has yet beaten."""
        is_seed = np.array([bool(SEED_NAME.match(name)) for name in table.populations[DEFENDER]])
        if not is_seed.any():
            return self.meta_solver(payoffs)
        share = self.settings.seed_share
        kept = share * is_seed / is_seed.sum()
        hers, his = self.meta_solver(kept @ payoffs + (1 - share) * payoffs)
        return kept + (1 - share) * np.divide(hers, np.sum(hers)), his

    def _ask(self) -> list[Search | Policy]:
        """This round's answers: for each of its tables, one for each role."""
        if self._answers is None:
            requests = []
            for name, table in self._tables().items():
                mixtures = self._solve(table)[0]
                for role, own in enumerate(mixtures):
                    opponent, seed = self._blended(mixtures[1 - role]), self.seed / name / role
                    requests.append(Request(self.game, opponent, own, seed, table.mode))
            self._answers = self.backend.run([partial(self.oracle, r) for r in requests])
        return self._answers

    def _train(self) -> Iterator[Record]:
        roles = [place % 2 for place, a in enumerate(self._ask()) if isinstance(a, Search)]
        while (done := self.part) < RECORDS_PER_RESPONSE:
            self.part += 1  # which begins the searches
            self.searches, passed = self.pace.advance(self.searches, done, RECORDS_PER_RESPONSE)
            has_state = all(hasattr(search, "STATE") for search in self.searches)
            for part, logged in enumerate(passed, done + 1):
                self.part = part
                named = [prefixed(ROLES[r], m) for r, (_, m) in zip(roles, logged, strict=True)]
                steps, share = self.steps + sum(n for n, _ in logged), self._work() / self.work
                resumable = has_state and logged is passed[-1]
                yield Record(steps, share, mean_metrics(named), resumable=resumable)

    def _work(self) -> int:
        """With this round's."""
        work = len(self._ask()) * self.settings.response_steps * self.part // RECORDS_PER_RESPONSE
        return self.work_done + work

    def _close_round(self) -> Iterator[Record]:
        tables, answers = self._tables(), iter(self._ask())
        self.steps += sum(search.steps for search in self.searches)
        self.work_done = self._work()
        records = []
        for name, table in tables.items():
            found = (a.policy() if isinstance(a, Search) else a for a in islice(answers, 2))
            responses = [as_policy(self.game, role, policy) for role, policy in enumerate(found)]
            records.append(self._admit(table, name, responses))
        self.rounds, self.part, self._answers = self.rounds + 1, 0, None
        for record in records:
            record.resumable = record.milestone = record is records[-1]
            yield record

    def _admit(self, table: PayoffTable, name: str, responses: list[Policy]) -> Record:
        scalars: Metrics = {}
        verdicts = []
        for role, gain in enumerate(self._gains(table, name, responses)):
            admitted = gain >= 0 or not self.settings.validate_responses
            if admitted:
                table.populations[role][name] = self.table.populations[role][name] = responses[role]
            scalars |= prefixed(ROLES[role], {"response_gain": gain, "admitted": float(admitted)})
            verdicts.append(f"{ROLES[role]} {gain:+.2f}{'' if admitted else ' (refused)'}")
        record = self._summary(table, name)
        record.scalars |= scalars
        record.note += f"; responses gain: {', '.join(verdicts)}"
        return record

    def _gains(self, table: PayoffTable, name: str, responses: list[Policy]) -> list[float]:
        """How much better than the strategies already held each does, on episodes of its own."""
        mixtures, value = self._solve(table)
        rest = 2 * table.episodes, self.seed / name / "check", self.backend, table.mode
        pairs = [facing(response, mixtures[1 - response.role]) for response in responses]
        utilities = self.backend.run([partial(match, self.game, pair, *rest) for pair in pairs])
        return [sign * (u.mean - value) for sign, u in zip(SIGNS, utilities, strict=True)]

    def _blended(self, mixture: Mixture) -> Mixture:
        share = self.settings.uniform_share
        weights = (1 - share) * mixture.weights + share / len(mixture.weights)
        return Mixture(self.game, mixture.members, weights, mixture.names)

    def _summary(self, table: PayoffTable, name: str) -> Record:
        mixtures, value = self._solve(table)
        means, errors = table.fill(self.backend)
        error = np.sqrt(mixtures[0].weights ** 2 @ errors**2 @ mixtures[1].weights ** 2)
        is_global = table.mode == ANY_MODE
        scalars = {"value": value, "value_stderr": float(error)}
        scalars |= {"defenders": means.shape[0], "attackers": means.shape[1]}
        names = mixtures[0].names, mixtures[1].names
        grids = {
            "meta_game/payoffs": Grid(means, "Defender's utility (estimates)", *names),
            "meta_game/payoff_stderrs": Grid(errors, "Standard error of each payoff", *names),
        }
        return Record(
            self.steps,
            self.work_done / (self.work or 1),
            prefixed("meta_game" if is_global else f"meta_game_entry_{table.mode}", scalars),
            grids if is_global else {},
            f"{name}: meta-game value {value:.2f} ± {error:.2f} (estimate)",
            milestone=True,
        )
