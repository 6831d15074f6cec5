"""Steps a second through each interface, on the 7x7 game and on larger and odder ones."""

from collections.abc import Iterator

import numpy as np
import torch

import marl_security as ms
from benchmarks.timing import Row, peer_figure, rate
from marl_security.base.seeds import Seed
from marl_security.envs.catalogue import make_game
from marl_security.envs.features import SPARSE

GAMES = 1024
SHAPES = {"7x7": None, "4x11": (4, 11), "22x22": (22, 22)}


def _definition(shape: tuple[int, int] | None) -> object:
    return {"density": np.random.default_rng(0).random(shape)} if shape else "patrol-7x7-random"


def _actions(steps: int, games: int) -> np.ndarray:
    """Random moves; the attacker sets a snare on one step in ten, so that games run long."""
    generator = np.random.default_rng(0)
    actions = generator.integers(5, size=(steps, games, 2))
    actions[:, :, 1] += 5 * (generator.random((steps, games)) < 0.1)
    return actions


def with_network_inputs(definition: object) -> float:
    """One core steps the games, restarts those that end and encodes both roles' views."""
    game, keys = make_game(definition), Seed("benchmark").keys(GAMES)
    encoders, state = [game.encoder(SPARSE, role) for role in (0, 1)], game.start(keys)
    script = _actions(199, GAMES)

    def work() -> int:
        for actions in script:
            ended = np.flatnonzero(game.step(state, keys, actions).done)
            state.put(ended, game.start(keys[ended]))
            for role, encoder in enumerate(encoders):
                encoder.encode(state.observation(role)["observation"])
        return len(script) * GAMES

    return rate(work)


def batched(definition: object, threads: int) -> float:
    games = ms.make_batched(definition, 8192, threads=threads)
    script = torch.from_numpy(_actions(41, games.games))
    games.reset(seed=0)

    def work() -> int:
        for actions in script:
            games.step({"defender_0": actions[:, 0], "attacker_0": actions[:, 1]})
        return len(script) * games.games

    return rate(work, 2)


def pettingzoo(definition: object) -> float:
    env = ms.make(definition)
    script = [
        dict(zip(env.possible_agents, a, strict=True)) for a in _actions(4999, 1)[:, 0].tolist()
    ]
    env.reset(seed=0)

    def work() -> int:
        for actions in script:
            env.step(actions)
            if not env.agents:
                env.reset()
        return len(script)

    return rate(work, 2)


def gymnasium(definition: object) -> float:
    env, script = ms.make_gym(definition, against="walk"), _actions(999, 1)[:, 0, 0].tolist()
    env.reset(seed=0)

    def work() -> int:
        for action in script:
            if env.step(action)[2]:
                env.reset()
        return len(script)

    return rate(work, 1)


def rows() -> Iterator[Row]:
    peer = peer_figure("overcooked.py")
    yield "JaxMARL overcooked, one core", f"{peer:,.0f} steps/s"
    for name, shape in SHAPES.items():
        definition = _definition(shape)
        ours = with_network_inputs(definition)
        yield f"{name}, with network inputs, one core", f"{ours:,.0f} steps/s, {ours / peer:.2f}x"
        for threads in (1, 2):
            yield (
                f"{name}, make_batched, {threads} threads",
                f"{batched(definition, threads):,.0f} steps/s",
            )
        yield f"{name}, PettingZoo", f"{pettingzoo(definition):,.0f} steps/s"
        yield f"{name}, Gymnasium against walk", f"{gymnasium(definition):,.0f} steps/s"
