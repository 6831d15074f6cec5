"""Replay DQN beside Stable-Baselines3: the same game, inputs, network, batch and replay ratio."""

import time
from collections.abc import Iterator

import torch
from stable_baselines3 import DQN
from stable_baselines3.common.vec_env import DummyVecEnv

import marl_security as ms
from benchmarks.timing import Row, rate
from marl_security.agents.networks import NetworkSettings
from marl_security.base.seeds import Seed
from marl_security.envs.catalogue import make_game
from marl_security.learners.dqn import ReplayDQNSettings
from marl_security.learners.response import Response
from marl_security.rollouts.backend import LocalBackend

GAME, HIDDEN, MINIBATCH, REPLAY, EXPLORATION = "patrol-7x7-random", [128, 128], 256, 50_000, 0.1
ENVS = 64


def ours(samples_per_step: int) -> float:
    settings = ReplayDQNSettings(
        network=NetworkSettings(hidden=HIDDEN),
        episodes_per_batch=256,
        minibatch=MINIBATCH,
        samples_per_step=samples_per_step,
        replay_size=REPLAY,
        exploration=(EXPLORATION, EXPLORATION),
        double=False,
    )
    walk = ms.load_policy("walk", "attacker", env=GAME)
    response = Response(make_game(GAME), walk, settings, 10**9, Seed("benchmark"))

    def work() -> int:
        before = response.steps
        LocalBackend(1).run([lambda: response.advance((before + 30_000) / response.budget)])
        return response.steps - before

    return rate(work, 5)


def theirs(samples_per_step: int) -> tuple[float, float]:
    """Steps a second in all, and with the time spent in our Gymnasium environment left out."""
    envs, in_envs = DummyVecEnv([lambda: ms.make_gym(GAME, against="walk")] * ENVS), [0.0]
    step_wait = envs.step_wait

    def timed_step():
        began = time.perf_counter()
        result = step_wait()
        in_envs[0] += time.perf_counter() - began
        return result

    envs.step_wait = timed_step
    model = DQN(
        "MlpPolicy",
        envs,
        policy_kwargs={"net_arch": HIDDEN},
        batch_size=MINIBATCH,
        train_freq=MINIBATCH // (ENVS * samples_per_step),
        buffer_size=REPLAY,
        exploration_initial_eps=EXPLORATION,
        exploration_final_eps=EXPLORATION,
        device="cpu",
    )
    model.learn(10_000)
    steps, in_envs[0], began = 32_000, 0.0, time.perf_counter()
    model.learn(steps, reset_num_timesteps=False)
    seconds = time.perf_counter() - began
    return steps / seconds, steps / (seconds - in_envs[0])


def rows() -> Iterator[Row]:
    torch.set_num_threads(1)
    for samples in (1, 4):
        own, (peer, bare) = ours(samples), theirs(samples)
        yield (
            f"DQN, {samples} samples trained per step, one core",
            f"{own:,.0f} steps/s; SB3 {peer:,.0f} ({own / peer:.1f}x), "
            f"or {bare:,.0f} without its environments' time ({own / bare:.1f}x)",
        )
