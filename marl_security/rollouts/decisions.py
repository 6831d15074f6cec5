"""One role's choices on a tape, each linked to the next."""

from typing import NamedTuple

import numpy as np

from marl_security.agents.choice import rows_with_a_choice
from marl_security.base.compiled import kernel
from marl_security.envs.game import SIGNS
from marl_security.rollouts.tape import END, Tape


class Decisions(NamedTuple):
    """Steps with a single allowed action are left out; their rewards go to the last choice."""

    views: np.ndarray
    masks: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray  # the role's own, up to its next decision
    following: np.ndarray  # that decision, or END


def decisions(tape: Tape, role: int, reward_scale: float) -> Decisions:
    observation = tape.state.observation(role)
    views, masks = observation["observation"], observation["action_mask"]
    rows = rows_with_a_choice(masks)
    number = np.full(len(masks), END)
    number[rows] = np.arange(len(rows))
    rewards, following = np.empty(len(masks), np.float32), np.empty(len(masks), np.int64)
    team = tape.actions[role].shape[1]
    own_rewards = tape.rewards * (SIGNS[role] / reward_scale)
    _link(tape.following, own_rewards, team, number, rewards, following)
    if len(rows) < len(views):
        views, masks = views.take(rows, axis=0), masks.take(rows, axis=0)
    actions = tape.actions[role].reshape(-1)[rows]
    return Decisions(views, masks, actions, rewards[rows], following[rows])


@kernel
def _link(
    next_step: np.ndarray,
    step_rewards: np.ndarray,
    team: int,
    number: np.ndarray,
    rewards: np.ndarray,
    following: np.ndarray,
) -> None:
    for row in range(len(number) - 1, -1, -1):
        step, agent = divmod(row, team)
        rewards[row], following[row] = step_rewards[step], END
        if next_step[step] != END:
            after = next_step[step] * team + agent
            following[row] = number[after]
            if number[after] == END:
                rewards[row] += rewards[after]
                following[row] = following[after]
