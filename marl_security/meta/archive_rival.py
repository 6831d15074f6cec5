"""A rival in self-play who replays the attacks that hunters have found."""

import numpy as np

from marl_security.agents.mixtures import PerMode
from marl_security.agents.policy import Policy
from marl_security.agents.scripted import Scripted
from marl_security.base.seeds import Seed
from marl_security.envs.game import ANY_MODE, ATTACKER, Game
from marl_security.learners.critic import Assessment, Critic
from marl_security.learners.learner import Metrics
from marl_security.learners.ppo import PPOSettings
from marl_security.meta.rivals import Rival
from marl_security.rollouts.tape import Tape

TEMPERATURE = 0.15  # of the draw among attacks, in units of the reward scale
LEAST_WEIGHT = 0.02  # beside the strongest attack's 1
FORGETTING = 0.25  # of an attack's record, each time that it is played
MAX_ATTACKS = 400


class ArchiveRival(Rival):
    """Each batch draws an attack for each mode, most often one that she has not learned to beat."""

    STATE = ("generator", "critic", "attacks", "utility")

    def __init__(self, game: Game, pace: PPOSettings, seed: Seed) -> None:
        super().__init__(game, seed)
        self.critic, self.pace = Critic(game, pace, self.generator), pace
        self.attacks: list[Policy] = [Scripted(game, ATTACKER, game.starting_scripts[ATTACKER])]
        self.utility = np.zeros((1, game.modes))  # hers; infinite where an attack is not for a mode

    def add(self, attack: Policy, mode: int, utility: float) -> None:
        row = np.where((np.arange(self.game.modes) == mode) | (mode == ANY_MODE), utility, np.inf)
        self.attacks, self.utility = [*self.attacks, attack], np.vstack([self.utility, row])
        if len(self.attacks) > MAX_ATTACKS:
            behind = (self.utility - self.utility.min(axis=0)).min(axis=1)
            del self.attacks[weakest := 1 + int(behind[1:].argmax())]
            self.utility = np.delete(self.utility, weakest, axis=0)

    def policy(self) -> Policy:
        return self.joined(self.utility.argmin(axis=0))

    def draw(self, generator: np.random.Generator) -> np.ndarray:
        """For each mode, the place of an attack."""
        behind = (self.utility - self.utility.min(axis=0)) / (TEMPERATURE * self.game.reward_scale)
        weights = np.exp(-behind) + LEAST_WEIGHT * np.isfinite(behind)
        return np.array([generator.choice(len(w), p=w / w.sum()) for w in weights.T])

    def joined(self, places: np.ndarray) -> Policy:
        return PerMode(self.game, [self.attacks[place] for place in places])

    def _play_and_learn(
        self, defender: Policy, progress: float
    ) -> tuple[Tape, Assessment, Metrics]:
        game, drawn = self.game, self.draw(self.generator)
        tape = self._record(defender, self.joined(drawn), self.pace)
        modes = game.mode_of(tape.state.attacker[:, 0])
        self.note(drawn, modes, tape.rewards, np.bincount(modes[: tape.episodes], None, game.modes))
        return tape, *self.critic.study(tape, self.pace.trace, progress)

    def note(
        self, drawn: np.ndarray, modes: np.ndarray, rewards: np.ndarray, episodes: np.ndarray
    ) -> None:
        """Takes in how the attacks fared. `modes` is for each reward, `episodes` for each mode."""
        played = np.flatnonzero(episodes)
        earned = np.bincount(modes, rewards, self.game.modes)[played] / episodes[played]
        self.utility[drawn[played], played] += FORGETTING * (
            earned - self.utility[drawn[played], played]
        )
