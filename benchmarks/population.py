"""Populations of 1, 10 and 100 networks a side, through each interface, on one core."""

import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import marl_security as ms
from benchmarks.timing import COMMAND, Row, rate
from marl_security.agents.mixtures import Mixture
from marl_security.agents.policy_file import save_policies
from marl_security.base.seeds import Seed
from marl_security.learners.response import Response
from marl_security.meta.roster import WANDERING
from marl_security.rollouts.backend import one_math_thread
from marl_security.rollouts.episodes import play

GAME, GAMES = "patrol-7x7-random", 4096


def _population(role: str, size: int) -> Mixture:
    """Variations on a trained network, so that episodes last as long as real ones."""
    trained = ms.load_policy("patrol-7x7", role).members[0]
    members = [trained.at_temperature(1.0) for _ in range(size)]
    for member, factor in zip(members, np.linspace(1, 0.8, size), strict=True):
        member.network = trained.network.scaled(factor)
    return Mixture(trained.game, members, np.ones(size))


def _match(policies: list[Mixture]) -> float:
    return rate(lambda: play(policies[0].game, policies, Seed("0").keys(2048)).steps, 1)


def _response(policies: list[Mixture]) -> float:
    learner = Response(policies[0].game, policies[0], WANDERING, 10**9, Seed("0"))

    def work() -> int:
        before = learner.steps
        learner.advance((before + 1) / learner.budget)
        return learner.steps - before

    return rate(work, 1)


def _batched(policies: list[Mixture]) -> float:
    games, players = ms.make_batched(GAME, GAMES, 1), [p.player(0, GAMES) for p in policies]
    now = [games.reset(seed=0), None]

    def work() -> int:
        pairs = zip(games.agents, players, strict=True)
        now[0], _, now[1] = games.step({name: p.act(now[0][name], now[1]) for name, p in pairs})
        return GAMES

    return rate(work, 1)


def _pettingzoo(policies: list[Mixture]) -> float:
    env, players = ms.make(GAME), [policy.player(0) for policy in policies]

    def work() -> int:
        seen, steps = env.reset()[0], 0
        for player in players:
            player.reset()
        while env.agents:
            pairs = zip(env.agents, players, strict=True)
            seen, steps = env.step({name: p.act(seen[name]) for name, p in pairs})[0], steps + 1
        return steps

    return rate(work, 1)


def _command(policies: list[Mixture]) -> float:
    with tempfile.TemporaryDirectory() as folder:
        save_policies(path := Path(folder, "both.safetensors"), policies[0].game, policies)
        began = time.perf_counter()
        line = [*COMMAND, "evaluate", path, "--against", path]
        subprocess.run(line, capture_output=True, check=True)
        return time.perf_counter() - began


WORK = {
    "match-up": _match,
    "learning a response": _response,
    "make_batched with players": _batched,
    "PettingZoo with players": _pettingzoo,
}


def rows() -> Iterator[Row]:
    for size in (1, 10, 100):
        policies = [_population(role, size) for role in ("defender", "attacker")]
        with one_math_thread():
            for name, work in WORK.items():
                yield f"{size} a side, {name}", f"{work(policies):,.0f} steps/s"
        yield f"{size} a side, evaluate --against", f"{_command(policies):.1f} s"
