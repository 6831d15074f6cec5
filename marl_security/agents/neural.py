"""A policy that acts on a network's scores."""

import numpy as np

from marl_security.agents.choice import fill_probabilities, rows_with_a_choice
from marl_security.agents.networks import Network
from marl_security.agents.policy import Policy
from marl_security.envs.game import Game, Observation


class Neural(Policy):
    """A softmax of the scores at `temperature`, where 0 is greedy."""

    def __init__(
        self,
        game: Game,
        role: int,
        network: Network,
        temperature: float,
        exploration: float = 0.0,
        scores_are_values: bool = False,
    ) -> None:
        super().__init__(game, role)
        self.network, self.temperature, self.exploration = network, temperature, exploration
        self.scores_are_values = scores_are_values  # action values, as against logits

    def at_temperature(self, temperature: float) -> "Neural":
        return Neural(self.game, self.role, self.network, temperature, 0.0, self.scores_are_values)

    def probabilities(self, observation: Observation, memory: np.ndarray) -> np.ndarray:
        views, masks = observation["observation"], observation["action_mask"]
        probabilities = masks.astype(np.float32)
        rows = rows_with_a_choice(masks)
        if len(rows):
            scores = self.network.scores(views if len(rows) == len(views) else views[rows])
            fill_probabilities(
                scores, masks, rows, float(self.temperature), float(self.exploration), probabilities
            )
        return probabilities
