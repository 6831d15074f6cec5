"""The seam between a game and everything that plays, learns or evaluates it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from random import Random
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from marl_security.base.errors import InputError, suggestion
from marl_security.envs.features import Encoder

if TYPE_CHECKING:
    from PIL.Image import Image

DEFENDER, ATTACKER = 0, 1
ROLES = ("defender", "attacker")
SIGNS = (1.0, -1.0)  # turns the defender's utility into a role's own
ANY_MODE = -1

# "observation" and "action_mask", each with one row per agent of each game.
Observation = dict[str, np.ndarray]
Script = Callable[[Observation], np.ndarray]


def role_index(role: str) -> int:
    if role not in ROLES:
        raise InputError(f"role: there is no '{role}'. {suggestion(str(role), ROLES)}")
    return ROLES.index(role)


class State(NamedTuple):
    """A batch of games. Views and masks have the axes (game, agent, value)."""

    defender: np.ndarray
    attacker: np.ndarray
    defender_mask: np.ndarray
    attacker_mask: np.ndarray
    hidden: np.ndarray  # (game, value): what neither side sees

    @property
    def games(self) -> int:
        return len(self.hidden)

    @property
    def bytes_per_game(self) -> int:
        return sum(array[0].nbytes for array in self)

    def observation(self, role: int) -> Observation:
        """It shares memory with the state."""
        views, masks = self[role], self[2 + role]
        rows = len(views) * views.shape[1]
        return {
            "observation": views.reshape(rows, views.shape[2]),
            "action_mask": masks.reshape(rows, masks.shape[2]),
        }

    def take(self, games: np.ndarray) -> "State":
        return State(*(array.take(games, axis=0) for array in self))

    def part(self, games: slice) -> "State":
        return State(*(array[games] for array in self))

    def put(self, games: np.ndarray | slice, other: "State") -> None:
        for array, rows in zip(self, other, strict=True):
            array[games] = rows


def take_rows(observation: Observation, rows: np.ndarray) -> Observation:
    """What all rows share stays shared."""
    return {
        name: array.take(rows, axis=0)
        if array.strides[0]
        else np.broadcast_to(array[0], (len(rows), *array.shape[1:]))
        for name, array in observation.items()
    }


class Outcome(NamedTuple):
    """One step of each game, for the defender. The attacker gets the negative."""

    reward: np.ndarray
    steady_reward: np.ndarray  # the same expected total under any policies, with less noise
    done: np.ndarray


class Branches(NamedTuple):
    """Every way in which one step of some games can go on."""

    reward: np.ndarray  # for each game stepped: its expected steady reward
    parent: np.ndarray  # for each branch that has not ended: the game that it came from
    chance: np.ndarray
    state: State


class Symmetry(NamedTuple):
    """A turn or mirror image that keeps the rules. What each place is worth may change."""

    inputs: np.ndarray  # for each input of a sparse network, the one that it becomes
    actions: np.ndarray
    modes: np.ndarray
    places: np.ndarray  # the inputs that say where the player stands


class Game(ABC):
    """A two-sided zero-sum game with simultaneous moves. It holds no state of its own."""

    team_sizes: tuple[int, int] = (1, 1)
    action_counts: tuple[int, int]
    coordinates: int = 0  # of a continuous action, each from 0 to 1; 0 for discrete actions
    max_steps: int
    reward_scale: float  # a typical size of an episode's utility
    meeting_reward: float = 0.0  # hers, for a step that ends with both in one place
    modes: int = 1  # equally likely starts that the attacker alone can tell apart
    has_tree: bool = False  # whether `roots` and `branch` work
    starting_scripts: tuple[str, str] = ("uniform", "uniform")
    about: str = ""  # what a user should know about how it was built

    @abstractmethod
    def definition(self) -> dict[str, Any]:
        """JSON data from which the same game can be built again."""

    @abstractmethod
    def signature(self) -> dict[str, Any]:
        """What must agree for a policy of one game to play in another."""

    @abstractmethod
    def start(self, keys: np.ndarray, mode: int | np.ndarray = ANY_MODE) -> State:
        """One new game per key, in one mode or in a mode each."""

    @abstractmethod
    def step(self, state: State, keys: np.ndarray, actions: np.ndarray) -> Outcome:
        """Advances in place. `actions` is (game, agent[, coordinate]), defenders first."""

    @abstractmethod
    def encoder(self, name: str, role: int) -> Encoder:
        """Turns a role's views into network inputs. A name's encoding never changes."""

    @abstractmethod
    def state_encoder(self) -> Encoder:
        """Turns a whole `State` into a critic's inputs."""

    @abstractmethod
    def view_limits(self, role: int) -> tuple[np.ndarray, np.ndarray]:
        """The least and greatest value of each entry of a view."""

    def misreads(self, role: int, other: "Game") -> str | None:
        """Why a role's policy cannot read a game whose signature agrees, if it cannot."""
        return None

    def observe(self, state: State, role: int) -> Observation:
        """All that a policy is ever shown."""
        return state.observation(role)

    def observation_limits(self, role: int) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """The least and greatest values of one agent's observation."""
        mask = np.zeros(self.action_counts[role], np.int8)
        return {"observation": self.view_limits(role), "action_mask": (mask, mask + 1)}

    def hidden_limits(self) -> tuple[np.ndarray, np.ndarray]:
        """The same for the hidden part of a state, as far as it is numbers."""
        nothing = self.view_limits(DEFENDER)[0][:0]
        return nothing, nothing

    def readable(self, role: int, observation: Observation) -> Observation:
        """A user's rows, of the right shape, as a policy can read them; or a refusal."""
        return {name: np.ascontiguousarray(array) for name, array in observation.items()}

    def scripts(self, role: int) -> Mapping[str, Script]:
        return {"uniform": uniform_script}

    def mode_of(self, attacker_views: np.ndarray) -> np.ndarray:
        return np.zeros(len(attacker_views), np.int64)

    def destinations(self, state: State) -> tuple[np.ndarray, np.ndarray]:
        """Where each action leads, if there is a meeting reward: for the defenders by (game, agent,
        action), and for the one attacker by (game, action). He is at -1 while none can meet him."""
        raise NotImplementedError

    def hasty_actions(self, attacker_views: np.ndarray, share: float) -> np.ndarray:
        """By (row, action): whether it would strike within the first `share` of the game."""
        return np.zeros((len(attacker_views), self.action_counts[ATTACKER]), bool)

    def symmetries(self, role: int) -> list[Symmetry]:
        """None, or the identity and then the others."""
        return []

    def plan_maker(self, role: int) -> "PlanMaker | None":
        return None

    def roots(self) -> tuple[State, np.ndarray]:
        """Every possible start, and its chance."""
        raise NotImplementedError

    def branch(self, state: State, actions: np.ndarray) -> Branches:
        """Like `step`, with every chance outcome listed. It may change `state`."""
        raise NotImplementedError

    def coverage(self, state: State, actions: np.ndarray, role: int) -> np.ndarray | None:
        """A map of where a role stands, summed over the games. `actions` are its own."""
        return None

    def picture(
        self, state: State, caption: str = "", coverage: np.ndarray | None = None
    ) -> "Image":
        """The first game of the batch, with all that is hidden, and maybe her coverage."""
        raise InputError("This game has no pictures.")

    def text(self, state: State) -> str:
        raise InputError("This game has no text form.")

    def seats(self) -> dict[str, tuple[int, int]]:
        """Each agent's name, with its role and its place in the team."""
        return {
            f"{name}_{agent}": (role, agent)
            for role, name in enumerate(ROLES)
            for agent in range(self.team_sizes[role])
        }


class PlanMaker(ABC):
    """A game's own way to propose open-loop plans. A sketch is any value that it likes."""

    @abstractmethod
    def sketch(self, mode: int, random: Random) -> Any: ...

    @abstractmethod
    def vary(self, sketch: Any, random: Random) -> Any: ...

    @abstractmethod
    def actions(self, sketch: Any, mode: int) -> np.ndarray:
        """One action for each of the game's steps."""


def uniform_script(observation: Observation) -> np.ndarray:
    mask = observation["action_mask"].astype(np.float32)
    return mask / mask.sum(axis=1, keepdims=True)
