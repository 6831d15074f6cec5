"""Who sits on the attack panel, and how its effort is shared out."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from marl_security.agents.networks import NetworkSettings
from marl_security.learners.ppo import PPOSettings
from marl_security.learners.q_lambda import EXPLORING
from marl_security.learners.response import AnyLearner

EffortName = Literal["quick", "standard", "thorough"]


@dataclass(frozen=True)
class Effort:
    steps: int  # of the game, for all searches together
    selection_episodes: int  # for each candidate
    final_episodes: int
    breadth: int  # 1 runs the most reliable learners only; 2 and 3 run more, and refine more often


EFFORTS: dict[EffortName, Effort] = {
    "quick": Effort(7_200_000, 1_000, 10_000, 1),
    "standard": Effort(132_000_000, 4_000, 50_000, 2),
    "thorough": Effort(528_000_000, 16_000, 100_000, 3),
}
PLAN_SHARE, REFINE_SHARE = 0.03, 0.36  # the explorers have the rest


class Explorer(NamedTuple):
    name: str
    learner: AnyLearner
    weight: float  # in the sharing of steps
    breadth: int  # the least that runs it
    per_mode: bool = False


_NETWORK = NetworkSettings(hidden=[64])
# Small batches learn most from each step. The trace is long, since a false trail pays off much
# later, in ways that the critic cannot see.
DIRECT = PPOSettings(
    network=_NETWORK,
    episodes_per_batch=128,
    minibatch=256,
    learning_rate=4e-3,
    final_rate_share=0.1,
    entropy=(0.08, 0.003),
    clip=0.5,
    trace=0.88,
)
# Paid for its entropy, it roams before it settles, and so finds long routes that lay a false trail.
WANDERING = DIRECT.but(entropy=(0.045, 0.008), entropy_credit=1)
_FAR = WANDERING.but(entropy=(0.055, 0.01), trace=0.93, episodes_per_batch=96, learning_rate=3e-3)
_PATIENT = _FAR.but(entropy=(0.04, 0.008), patience=0.18)
_VALUES = EXPLORING.but(network=_NETWORK.but(duelling=True), trace=0.3, temperature=(0.06, 0.02))
EXPLORERS = (
    Explorer("ppo, wandering", WANDERING, 6, 1),
    Explorer("ppo, direct", DIRECT, 1.2, 1),
    Explorer("dqn, high exploration", EXPLORING, 0.8, 1),
    Explorer("ppo, wandering", WANDERING, 10, 2, per_mode=True),
    Explorer("ppo, wandering far", _FAR, 15, 2, per_mode=True),
    Explorer("ppo, patient", _PATIENT, 9, 2, per_mode=True),
    Explorer("ppo, very patient", _PATIENT.but(patience=0.35), 9, 2, per_mode=True),
    Explorer("ppo, high entropy", DIRECT.but(entropy=(0.1, 0.004), entropy_credit=0.5), 2, 2),
    Explorer("dqn, low exploration", _VALUES, 2.6, 2, per_mode=True),
    Explorer("ppo, wandering far", _FAR, 12, 3, per_mode=True),
    Explorer("ppo, half-time", _PATIENT.but(patience=0.5), 6, 3, per_mode=True),
    Explorer("ppo, restless", DIRECT.but(entropy=(0.035, 0.005), entropy_credit=2), 5, 3, True),
    Explorer("dqn, very high exploration", _VALUES.but(temperature=(0.2, 0.02)), 1.2, 3),
)
CONTINUER_WEIGHT = 1.0  # for each of the best known policies
POLISHER = WANDERING.but(entropy=(0.02, 0.004), learning_rate=2e-3, trace=0.93)
DOUBTER = POLISHER.but(entropy=(0.03, 0.004), learning_rate=3e-3)  # it may leave the route
Q_REFINER = _VALUES.but(temperature=(0.04, 0.01), learning_rate=1.5e-3)
SOFTENING = 0.5  # scales a start's logits; gradients cannot revive an action that is never drawn
