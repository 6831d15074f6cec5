"""OpenSpiel games, compiled to tables once and then stepped in batches."""

from typing import Any, Literal

import numpy as np

from marl_security.base.errors import InputError, suggestion
from marl_security.base.seeds import CHANCE_STREAM, START_STREAM, draws
from marl_security.base.settings import Settings
from marl_security.envs.flat_game import FlatGame
from marl_security.envs.game import ANY_MODE, Branches, Outcome, State

MAX_NODES = 600_000
MAX_TABLE_VALUES = 100_000_000
ENDED = 0  # the node of every finished game


class OpenSpielSettings(Settings):
    game: Literal["openspiel"] = "openspiel"
    name: str


def _load(name: str) -> Any:
    try:
        import pyspiel
    except ImportError:
        raise InputError(
            "env: OpenSpiel is missing. Install this package's openspiel extra."
        ) from None
    short_name = name.partition("(")[0]
    if short_name not in pyspiel.registered_names():
        mend = suggestion(short_name, pyspiel.registered_names())
        raise InputError(f"env: OpenSpiel has no game '{short_name}'. {mend}")
    try:
        game = pyspiel.load_game_as_turn_based(name)
    except pyspiel.SpielError as error:
        raise InputError(f"env: OpenSpiel refused '{name}': {str(error).splitlines()[0]}") from None
    kind = game.get_type()
    if game.num_players() != 2 or kind.utility != pyspiel.GameType.Utility.ZERO_SUM:
        raise InputError(f"env: '{name}' is not a two-player zero-sum game. Choose one that is.")
    is_perfect = kind.information == pyspiel.GameType.Information.PERFECT_INFORMATION
    has_view = kind.provides_information_state_tensor or (
        is_perfect and kind.provides_observation_tensor
    )
    if not has_view or kind.chance_mode == pyspiel.GameType.ChanceMode.SAMPLED_STOCHASTIC:
        raise InputError(
            f"env: '{name}' must list its chance events and give tensors. Choose another."
        )
    return game


class OpenSpielGame(FlatGame):
    """A node is a player's turn. An edge is an action, and leads by chance to some outcomes."""

    has_tree = True

    def __init__(self, settings: OpenSpielSettings) -> None:
        self.settings = settings
        game = _load(settings.name)
        self.action_counts = (game.num_distinct_actions(),) * 2
        self.reward_scale = (game.max_utility() - game.min_utility()) / 10 or 1.0
        self._compile(game)

    def _compile(self, game: Any) -> None:
        recalls = game.get_type().provides_information_state_tensor
        width = 1 + (
            game.information_state_tensor_size() if recalls else game.observation_tensor_size()
        )
        self.view_widths = (width, width)
        most = min(MAX_NODES, MAX_TABLE_VALUES // (width + self.action_counts[0]))
        waiting: list[tuple[Any, int]] = []  # turns not yet expanded, with their node numbers
        depths, players, views, edges = [0], [-1], [np.zeros(width, np.float32)], [{0: 0}]
        outcomes: list[tuple[int, float, int, float]] = []  # edge, chance, node, reward

        def follow(state: Any, edge: int, chance: float, depth: int) -> None:
            if len(outcomes) > most:
                raise InputError(f"env: '{self.settings.name}' has over {most:,} nodes, the limit.")
            if state.is_terminal():
                outcomes.append((edge, chance, ENDED, state.returns()[0]))
            elif state.is_chance_node():
                for action, share in state.chance_outcomes():
                    follow(state.child(action), edge, chance * share, depth)
            else:
                outcomes.append((edge, chance, len(players), 0.0))
                waiting.append((state, len(players)))
                tensor = state.information_state_tensor() if recalls else state.observation_tensor()
                depths.append(depth)
                players.append(state.current_player())
                views.append(np.array([1, *tensor], np.float32))
                edges.append({})

        follow(game.new_initial_state(), 0, 1.0, 1)
        while waiting:
            state, node = waiting.pop()
            for action in state.legal_actions():
                edges[node][action] = edge = outcomes[-1][0] + 1
                follow(state.child(action), edge, 1.0, depths[node] + 1)
        self.max_steps = max(depths)
        self._players, self._views = np.array(players), np.array(views)
        self._masks = np.zeros((len(edges), self.action_counts[0]), np.int8)
        self._edges = np.empty(self._masks.shape, np.int32)
        for node, own in enumerate(edges):
            self._masks[node, list(own)] = 1
            self._edges[node] = next(
                iter(own.values())
            )  # a masked action means the first legal one
            self._edges[node, list(own)] = list(own.values())
        owners, self._chances, self._nodes, self._rewards = map(
            np.array, zip(*outcomes, strict=True)
        )
        self._firsts = np.searchsorted(owners, np.arange(owners[-1] + 2))
        self._cumulative = np.append(0, np.cumsum(self._chances))

    def definition(self) -> dict[str, Any]:
        return self.settings.model_dump()

    def signature(self) -> dict[str, Any]:
        return self.definition()

    def start(self, keys: np.ndarray, mode: int | np.ndarray = ANY_MODE) -> State:
        outcomes = self._draw(np.zeros(len(keys), np.int64), draws(keys, START_STREAM))
        return self._state_at(self._nodes[outcomes])

    def step(self, state: State, keys: np.ndarray, actions: np.ndarray) -> Outcome:
        edges = self._chosen_edges(state, actions)
        outcomes = self._draw(edges, draws(keys + edges.astype(np.uint64), CHANCE_STREAM))
        nodes, rewards = self._nodes[outcomes], self._rewards[outcomes]
        state.put(slice(None), self._state_at(nodes))
        return Outcome(rewards, rewards, nodes == ENDED)

    def roots(self) -> tuple[State, np.ndarray]:
        return self._state_at(self._nodes[: self._firsts[1]]), self._chances[: self._firsts[1]]

    def branch(self, state: State, actions: np.ndarray) -> Branches:
        edges = self._chosen_edges(state, actions)
        counts = self._firsts[edges + 1] - self._firsts[edges]
        parent = np.repeat(np.arange(len(edges)), counts)
        outcomes = (
            np.arange(len(parent)) + (self._firsts[edges] - np.cumsum(counts) + counts)[parent]
        )
        chance, nodes = self._chances[outcomes], self._nodes[outcomes]
        reward = np.bincount(parent, chance * self._rewards[outcomes])
        going = nodes != ENDED
        return Branches(reward, parent[going], chance[going], self._state_at(nodes[going]))

    def _chosen_edges(self, state: State, actions: np.ndarray) -> np.ndarray:
        nodes = state.hidden[:, 0]
        return self._edges[nodes, actions[np.arange(len(nodes)), self._players[nodes]]]

    def _draw(self, edges: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
        firsts, ends = self._firsts[edges], self._firsts[edges + 1]
        found = np.searchsorted(self._cumulative, self._cumulative[firsts] + uniforms, "right") - 1
        return np.clip(found, firsts, ends - 1)

    def _state_at(self, nodes: np.ndarray) -> State:
        shown = [np.where(self._players[nodes] == role, nodes, ENDED)[:, None] for role in (0, 1)]
        views, masks = self._views, self._masks
        return State(
            views[shown[0]], views[shown[1]], masks[shown[0]], masks[shown[1]], nodes[:, None]
        )
