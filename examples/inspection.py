"""The inspection game (Dresher 1962), as a PettingZoo environment.

An inspector may look on a few of the nights, and a smuggler may cross once. She wins 1 if she looks
when he crosses, and loses 1 if she does not. Both see how many nights and looks are left.
"""

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

WAIT, ACT = 0, 1


class Inspection(ParallelEnv):
    def __init__(self, nights=4, looks=2):
        self.metadata, self.render_mode = {"name": "inspection"}, None
        self.possible_agents = ["inspector", "smuggler"]  # the first is the defender
        self.start = nights, looks
        self.situations = spaces.Discrete((nights + 1) * (looks + 1))
        self.choices = spaces.Discrete(2)

    def observation_space(self, agent):
        return self.situations

    def action_space(self, agent):
        return self.choices

    def reset(self, seed=None, options=None):
        self.agents = list(self.possible_agents)
        self.nights, self.looks = self.start
        return self._observations(), self._infos()

    def step(self, actions):
        looked = actions["inspector"] == ACT and self.looks > 0
        crossed = actions["smuggler"] == ACT
        self.nights, self.looks = self.nights - 1, self.looks - looked
        reward = (1.0 if looked else -1.0) if crossed else 0.0
        is_over = bool(crossed or self.nights == 0)
        ended, cut_short = dict.fromkeys(self.agents, is_over), dict.fromkeys(self.agents, False)
        if is_over:
            self.agents = []
        rewards = {"inspector": reward, "smuggler": -reward}
        return self._observations(), rewards, ended, cut_short, self._infos()

    def _observations(self):
        situation = self.nights * (self.start[1] + 1) + self.looks
        return dict.fromkeys(self.possible_agents, np.int64(situation))

    def _infos(self):
        masks = {"inspector": [1, self.looks > 0], "smuggler": [1, 1]}
        return {agent: {"action_mask": np.array(mask, np.int8)} for agent, mask in masks.items()}
