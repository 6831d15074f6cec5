"""Windows, the local encoder and the hot-spot patrol."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from conftest import random_actions
from hypothesis import given, settings
from hypothesis import strategies as st
from pettingzoo.test import api_test

import marl_security as ms
from marl_security.agents.networks import NetworkSettings
from marl_security.agents.scripted import Plan, Scripted
from marl_security.base.seeds import Seed
from marl_security.envs.catalogue import make_game
from marl_security.envs.patrol.board import CELL, RIGHT, TIME
from marl_security.envs.patrol.windows import MIDDLE, SEEN, as_windows, place
from marl_security.evaluation.matchups import match
from marl_security.learners.ppo import PPOSettings
from marl_security.learners.response import Response
from marl_security.rollouts.episodes import play


def field(side, **changes):
    """Animals round [3, 3] alone."""
    away = np.hypot(*(np.indices((side, side)) - 3))
    definition = {"density": np.exp(-(away**2) / 4).round(3), "horizon": 40, "post": [[9, 9]]}
    return definition | {"return_to_post": True, "observation": "window"} | changes


@settings(max_examples=30)
@given(st.integers(0, 10**6), st.integers(2, 9), st.integers(1, 3), st.booleans())
def test_windows_play_the_same_game_as_whole_views(seed, rows, team, chooses):
    random = np.random.default_rng(seed)
    cells = random.permutation(np.argwhere(np.ones((rows, 4)))).tolist()
    definition = {
        "density": random.random((rows, 4)),
        "post": [cells[n] for n in random.integers(3, size=team)],
        "entries": cells[2:5],
        "closed": cells[6:8],
        "horizon": 25,
        "return_to_post": bool(seed % 2),
        "attacker_chooses_entry": chooses,
    }
    games = make_game(definition), make_game(definition | {"observation": "window"})
    keys = Seed(str(seed)).keys(24)
    whole, small = (game.start(keys) for game in games)
    for step in range(25):
        for role, layout in enumerate(games[1].layouts):
            views, windows = (state.observation(role) for state in (whole, small))
            narrowed = as_windows(games[0].board, layout, views["observation"])
            assert np.array_equal(narrowed, windows["observation"])
            assert np.array_equal(views["action_mask"], windows["action_mask"])
            assert (narrowed <= games[1].view_limits(role)[1]).all()
            for name, script in games[1].scripts(role).items() if step == 9 else ():
                assert np.array_equal(script(windows), games[0].scripts(role)[name](views))
        actions = random_actions(whole, random)
        actions[::4] = random.integers(5, size=actions[::4].shape)  # some are masked
        outcomes = games[0].step(whole, keys, actions), games[1].step(small, keys, actions)
        assert np.array_equal(*outcomes)
    assert games[0].text(whole) == games[1].text(small)


def test_neither_a_state_nor_an_encoding_grows_with_the_map():
    def sizes(side):
        game = make_game(field(side, post=[[9, 9], [5, 5]]))
        shapes = [game.encoder("local-1", role).shape for role in (0, 1)]
        return game.start(Seed("k").keys(1)).bytes_per_game, shapes, game.state_encoder().shape

    assert sizes(12) == sizes(120)


def test_the_hotspot_patrol_searches_dense_ground_and_comes_home():
    game = make_game(field(20, entries=[[19, 19]]))
    players = Scripted(game, 0, "hotspot"), Plan(game, 1, np.zeros(1, int))
    tape = play(game, players, Seed("k").keys(50), record=True).tape
    rows, columns = np.divmod(tape.state.defender[:, 0, CELL].reshape(40, 50), 20)
    assert (abs(rows[20] - 3) + abs(columns[20] - 3) <= 3).mean() > 0.95
    assert (abs(rows[-1] - 9) + abs(columns[-1] - 9) <= 1).all()


def test_the_hotspot_patrol_follows_tracks_away_from_its_spot():
    game = make_game(field(20))
    seen, script = game.start(Seed("k").keys(1)).observation(0), game.scripts(0)["hotspot"]
    assert script(seen)[0, RIGHT] == 0
    seen["observation"][0, place(game.layouts[0], MIDDLE, SEEN)] = 128  # he left by the right
    assert script(seen)[0, RIGHT] == 1


def test_the_entries_patrol_checks_each_entry_in_range():
    game = make_game(field(20, entries=[[9, 5], [13, 9]]))
    players = Scripted(game, 0, "entries"), Plan(game, 1, np.zeros(1, int))
    state = play(game, players, Seed("k").keys(50), record=True).tape.state
    assert state.defender[:, 0, TIME].max() < 16  # she has met him, at whichever he waits


def test_a_game_of_windows_is_a_pettingzoo_game_and_checks_what_players_are_shown():
    api_test(ms.make_aec(field(10)), num_cycles=45)
    env = ms.make(field(10))
    player = ms.load_policy("script:hotspot", env=field(10)).player()
    seen = env.reset(seed=0)[0]["defender_0"]
    assert player.act(seen) in (1, 3)
    seen["observation"][CELL] = 100
    with pytest.raises(ms.InputError, match="no window"):
        player.act(seen)
    assert type(pickle.loads(pickle.dumps(env.game))) is type(env.game)


def test_a_policy_of_windows_fits_whole_views_but_not_the_other_way_round():
    whole, small = (make_game(field(10, observation=kind)) for kind in ("whole", "window"))
    assert "whole map" in Scripted(whole, 0, "walk").misfit(small)
    assert Scripted(small, 0, "walk").misfit(whole) is None


@pytest.mark.slow
def test_a_team_learns_from_windows_to_find_a_poacher(backend):
    game = make_game(field(12, post=[[9, 9], [9, 2]], entries=[[3, 3], [2, 9]], horizon=24))
    poacher = Plan(game, 1, np.array([5] * 5 + [0]))  # keeps a snare, and so waits at his entry
    learner = PPOSettings(network=NetworkSettings(kind="local"), episodes_per_batch=128)
    response = Response(game, poacher, learner, 200_000, Seed("learn"))
    before = match(game, (response.policy(), poacher), 500, Seed("before"), backend)
    response.advance(1.0)
    after = match(game, (response.policy(), poacher), 500, Seed("after"), backend)
    assert before.mean < 0
    assert after.mean > 6


def test_a_ranger_is_refused_windows_with_another_number_of_entries():
    saved = Path(__file__).parent / "data/format-1/local.safetensors"
    game = ms.load_policy(saved).game.definition() | {"entries": [[0, 0], [4, 4]]}
    with pytest.raises(ms.InputError, match="a window shows 4 entries for the policy but 2"):
        ms.load_policy(saved, env=game)
    assert ms.load_policy(saved, env=game | {"observation": "whole"}).names == ["response"]
