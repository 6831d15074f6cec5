"""Prints JaxMARL overcooked's best steps a second over batch sizes, with observations written."""

import time

import jax
import jaxmarl

STEPS = 100
env = jaxmarl.make("overcooked")


def measure(games: int) -> float:
    keys = jax.random.split(jax.random.key(0), games)
    script = jax.random.randint(jax.random.key(1), (STEPS, 2, games), 0, 6)

    def advance(carried, actions):
        joint = dict(zip(env.agents, actions, strict=True))
        observations, state, *_ = jax.vmap(env.step)(keys, carried[1], joint)
        return (observations, state), None

    run = jax.jit(lambda carried: jax.lax.scan(advance, carried, script)[0])
    carried = jax.block_until_ready(run(jax.vmap(env.reset)(keys)))
    rounds, began = 0, time.perf_counter()
    while time.perf_counter() - began < 2:
        carried, rounds = jax.block_until_ready(run(carried)), rounds + 1
    return rounds * STEPS * games / (time.perf_counter() - began)


print(max(measure(games) for games in (256, 1024, 4096)))
