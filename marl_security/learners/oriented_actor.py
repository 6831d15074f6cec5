"""A PPO actor who plays each episode in a secret orientation of the map.

What she learns about one trail then holds for its mirror images. And a flaw of her network lies on
another route in each orientation, so an attacker who aims at it mostly misses.
"""

from typing import Any

import numpy as np

from marl_security.agents.mixtures import Mixture
from marl_security.agents.networks import Network
from marl_security.agents.neural import Neural
from marl_security.agents.orientations import Orientations, can_turn
from marl_security.base.seeds import MEMBER_STREAM, draws
from marl_security.envs.features import SPARSE
from marl_security.learners.ppo import Actor, Lesson, Samples


class OrientedActor(Actor):
    def __init__(self, plain: Actor) -> None:
        self.settings, self.game, self.role = plain.settings, plain.game, plain.role
        self.generator, self.encoder = plain.generator, self.game.encoder(SPARSE, self.role)
        symmetries = self.game.symmetries(self.role)
        self.orientations, self.count = Orientations.of(symmetries), len(symmetries)
        self._begin(self.orientations.shared(plain.network, symmetries))

    def _copy(self, network: Network, orientation: int) -> Neural:
        plain = self.orientations.plain(network, self.encoder, orientation % self.count)
        return Neural(self.game, self.role, plain, 1.0)

    def current(self) -> Neural:
        return self.frozen()

    def playing(self) -> Mixture:
        members = [self.frozen(number) for number in range(self.count)]
        return Mixture(self.game, members, np.ones(self.count))

    def drawn(self, keys: np.ndarray) -> np.ndarray:
        """The member of `playing` in each key's episode."""
        return (draws(keys, MEMBER_STREAM + self.role) * self.count).astype(np.int16)

    def _columns(self, lesson: Lesson) -> tuple[np.ndarray, ...]:
        views, *samples = super()._columns(lesson)
        tape, team = lesson.tape, self.game.team_sizes[self.role]
        assert tape.keys is not None
        drawn = self.drawn(tape.keys)[tape.episode_of_each_row()].repeat(team)
        shared = as_shared(Samples(*samples), self.orientations, drawn, np.arange(len(drawn)))
        return np.column_stack([views, drawn]), *shared


def oriented(actor: Actor) -> Actor:
    """The new actor itself, if its game or its network cannot be turned."""
    others = actor.game.symmetries(actor.role)[1:]
    return OrientedActor(actor) if others and can_turn(actor.network, others[0]) else actor


def as_shared(samples: Samples, orientations: Orientations, drawn: Any, rows: Any) -> Samples:
    """With the shared network's actions. `rows` counts them. They may be arrays or tensors."""
    real = rows[:, None], orientations.real_actions[drawn]
    return samples._replace(
        masks=samples.masks[real],
        actions=orientations.actions[drawn, samples.actions],
        chances=samples.chances[real],
        gains=samples.gains[real],
    )
