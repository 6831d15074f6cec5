"""Randomness derived from (run seed, purpose, game index), with no shared state."""

import hashlib
from dataclasses import dataclass

import numpy as np

from marl_security.base.compiled import rule, short_kernel

# An episode's key feeds separate streams. Each role owns the stream at its offset.
START_STREAM, CHANCE_STREAM, MEMBER_STREAM, ACTION_STREAM = 0, 1, 2, 4


@dataclass(frozen=True)
class Seed:
    """A named source of randomness. `seed / "purpose"` derives an independent one."""

    path: str

    def __truediv__(self, purpose: object) -> "Seed":
        return Seed(f"{self.path}/{purpose}")

    def generator(self) -> np.random.Generator:
        digest = hashlib.sha256(self.path.encode()).digest()
        return np.random.default_rng(int.from_bytes(digest, "little"))

    def keys(self, episodes: int) -> np.ndarray:
        return new_keys(self.generator(), episodes)


def new_keys(generator: np.random.Generator, episodes: int) -> np.ndarray:
    """One key per episode; it fixes all of that episode's draws."""
    return generator.bit_generator.random_raw(episodes)


@rule
def draw(key: np.uint64, stream: int, counter: int) -> float:
    """The `counter`-th uniform number of a key's stream, by the SplitMix64 mixer."""
    position = (np.uint64(stream) << np.uint64(48)) + np.uint64(counter)
    bits = key + position * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float(((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53)


@short_kernel
def _fill_draws(keys: np.ndarray, stream: int, step: int, out: np.ndarray) -> None:
    width = out.shape[1]
    for game in range(len(keys)):
        for column in range(width):
            out[game, column] = draw(keys[game], stream, step * width + column)


def draws(keys: np.ndarray, stream: int, step: int = 0, width: int = 1) -> np.ndarray:
    """`width` uniform numbers for each key at this step, flattened."""
    out = np.empty((len(keys), width))
    _fill_draws(keys, stream, step, out)
    return out.reshape(-1)
