"""OpenSpiel games."""

from typing import Any, Literal

import numpy as np

from marl_security.base.errors import InputError, suggestion
from marl_security.base.settings import Settings
from marl_security.envs.tabled import TabledGame


class OpenSpielSettings(Settings):
    game: Literal["openspiel"] = "openspiel"
    name: str


def _load(name: str) -> Any:
    try:
        import pyspiel
    except ImportError:
        raise InputError(
            "env: OpenSpiel is missing. In the checkout, run: pip install '.[openspiel]'"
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


class OpenSpielGame(TabledGame):
    def __init__(self, settings: OpenSpielSettings) -> None:
        self.settings = settings
        game = _load(settings.name)
        self.action_counts = (game.num_distinct_actions(),) * 2
        self.reward_scale = (game.max_utility() - game.min_utility()) / 10 or 1.0
        recalls = game.get_type().provides_information_state_tensor
        size = game.information_state_tensor_size() if recalls else game.observation_tensor_size()

        def view(state: Any) -> np.ndarray:
            tensor = state.information_state_tensor() if recalls else state.observation_tensor()
            return np.array([1, *tensor], np.float32)

        self._compile(game.new_initial_state(), view, 1 + size, f"env: '{settings.name}'")
