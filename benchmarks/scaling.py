"""What Ray's workers gain over one core, and what each task costs the launching process."""

import os
import time
from collections.abc import Iterator
from dataclasses import replace

import marl_security as ms
from benchmarks.timing import Row
from marl_security.base.seeds import Seed
from marl_security.jobs.machines import open_backend
from marl_security.learners.response import Response
from marl_security.meta.double_oracle import DoubleOracle, DoubleOracleSettings
from marl_security.meta.panel import Panel
from marl_security.meta.roster import EFFORTS, WANDERING
from marl_security.rollouts.backend import advance_all

PLACES = {"one thread": (0, 1), "two threads": (0, 2), "one worker": (1, 1), "two workers": (2, 1)}


def _seconds(steps: Iterator) -> float:
    began = time.perf_counter()
    list(steps)
    return time.perf_counter() - began


def rows() -> Iterator[Row]:
    """Each after a tiny job, in which the workers import and load their compiled code."""
    defender, smaller, seconds = ms.load_policy("patrol-7x7"), ms.load_policy("patrol-5x5"), {}
    game, settings = defender.game, DoubleOracleSettings(rounds=3)
    effort = replace(EFFORTS["standard"], steps=EFFORTS["standard"].steps // 5)
    standard = smaller.game, smaller, {}, effort, Seed("0")
    for place, (workers, threads) in PLACES.items():
        began = time.perf_counter()
        with open_backend(workers, None, threads) as backend:
            tiny = settings.but(rounds=1, response_steps=1000, table_episodes=10)
            list(DoubleOracle(game, tiny, Seed("0"), backend).run())
            yield f"Start-up, {place}", f"{time.perf_counter() - began:.1f} s"
            loops = {
                "Double oracle": DoubleOracle(game, settings, Seed("0"), backend),
                "A fifth of the standard panel, 5x5": Panel(*standard, backend),
            }
            for name, loop in loops.items():
                seconds[name, place] = took = _seconds(loop.run())
                yield f"{name}, {place}", f"{took:.1f} s, {seconds[name, 'one thread'] / took:.2f}x"
    yield from _costs(defender)


def _costs(defender) -> Iterator[Row]:
    learner = Response(defender.game, defender, WANDERING, 1, Seed("0"))
    learner.advance(1)
    with open_backend(2, None) as backend:
        for name, work in {
            "An empty task": lambda: backend.run([os.getpid] * 200),
            "A learner, there and back": lambda: advance_all(backend, [learner] * 200, 0),
        }.items():
            work()
            began = time.process_time()
            work()
            yield name, f"{(time.process_time() - began) * 5:.1f} ms of the launcher's CPU"
