"""Two games that differ only in what a player cannot see must look the same to that player."""

import numpy as np
import pytest
from conftest import random_actions

from marl_security.base.seeds import Seed
from marl_security.envs.catalogue import make_game
from marl_security.envs.patrol.board import CELL, OVER, OWN_MARKS, STATUS, at

GAMES = 3000


def percepts(game, state, role, snares_before, placed):
    """What the rules let a player learn from one step, worked out from the other's records."""
    own, other = state[role][:, 0], state[1 - role][:, 0]
    marks = other[np.arange(GAMES), int(at(game.board, OWN_MARKS, 0)) + own[:, CELL]]
    if role == 0:
        lying = np.column_stack([snares_before, placed])
        return np.column_stack([marks, (lying == own[:, [CELL]]).sum(axis=1), own[:, STATUS]])
    gone = own[:, STATUS] == OVER
    live = (state.hidden == own[:, [CELL]]).sum(axis=1)
    return np.column_stack([marks * ~gone, live * ~gone, gone])


@pytest.mark.parametrize("role", [0, 1])
def test_a_view_depends_only_on_own_actions_and_percepts(role):
    game = make_game("patrol-5x5-gauss", {"snares": 2, "trigger_scale": 0.6})
    generator = np.random.default_rng(0)
    # Chance and the opponent differ between the twins; so does the entry, if she cannot see it.
    keys = [Seed(twin).keys(GAMES) for twin in "ab"]
    states = [game.start(own, mode=0 if role else -1) for own in keys]
    alike, compared = np.ones(GAMES, bool), 0
    for _ in range(game.max_steps):
        actions = [random_actions(state, generator) for state in states]
        actions[1][:, role] = actions[0][:, role]
        seen = []
        for state, own_keys, joint in zip(states, keys, actions, strict=True):
            before = state.hidden.copy()
            placed = np.where(joint[:, 1] >= 5, state.attacker[:, 0, CELL], -1)
            game.step(state, own_keys, joint)
            seen.append(percepts(game, state, role, before, placed))
        alike &= (seen[0] == seen[1]).all(axis=1)
        first, second = (state.observation(role) for state in states)
        for part in first:
            assert np.array_equal(first[part][alike], second[part][alike])
        compared += (states[0][1 - role] != states[1][1 - role])[alike].any(axis=(1, 2)).sum()
    assert compared > 5 * GAMES
