import json
from pathlib import Path
from random import Random

import numpy as np
import pytest
from conftest import random_actions
from hypothesis import given
from hypothesis import strategies as st

from marl_security.agents.scripted import Scripted
from marl_security.base.seeds import Seed, draws
from marl_security.envs.catalogue import make_game
from marl_security.envs.patrol import board as layout
from marl_security.envs.patrol.board import CELL, OVER, OWN_MARKS, SEEN_MARKS, STATUS, at
from marl_security.evaluation.matchups import match
from marl_security.rollouts.episodes import play

TRACES = Path(__file__).parent / "data" / "traces.jsonl"
KEY = np.zeros(1, np.uint64)
# The defender's utility against `walk` in the authors' simulator: sweep, walk, standard error.
REFERENCE = {
    "3x3-random": (3.73, 2.62, 0.02),
    "3x3-gauss": (3.71, 2.61, 0.02),
    "5x5-random": (7.48, 2.23, 0.07),
    "5x5-gauss": (7.44, 2.48, 0.07),
    "7x7-random": (5.22, -3.47, 0.07),
    "7x7-gauss": (4.74, -3.09, 0.07),
}


@st.composite
def games(draw):
    rows, columns = draw(st.integers(1, 6)), draw(st.integers(3, 6))
    cells = draw(st.permutations([(r, c) for r in range(rows) for c in range(columns)]))
    closed = draw(st.integers(0, len(cells) // 3))
    open_cells = st.sampled_from(cells[closed:])
    definition = {
        "density": np.random.default_rng(draw(st.integers(0, 99))).random((rows, columns)),
        "closed": cells[:closed],
        "post": draw(st.lists(open_cells, min_size=1, max_size=3)),
        "entries": draw(st.lists(open_cells, min_size=1, max_size=6, unique=True)),
        "horizon": draw(st.integers(1, 20)),
        "snares": draw(st.integers(1, 9)),
        "return_to_post": draw(st.booleans()),
        "attacker_chooses_entry": draw(st.booleans()),
    }
    return make_game(definition)


def test_every_recorded_game_replays_exactly():
    traces = [json.loads(line) for line in TRACES.read_text().splitlines()]
    assert len(traces) == 200
    for trace in traces:
        settings = {key: trace[key] for key in ("density", "horizon", "snares", "post")}
        game = make_game({**settings, "entries": [trace["entry"]], "trigger_scale": 1})
        state, board = game.start(KEY), game.board
        ranger, poacher = state.defender[0, 0], state.attacker[0, 0]
        for number, step in enumerate(trace["steps"], 1):
            outcome = game.step(state, KEY, np.array([step[:2]]))
            places = [*divmod(ranger[CELL], board.columns), *divmod(poacher[CELL], board.columns)]
            hers = ranger[at(board, SEEN_MARKS, ranger[CELL])]
            holder, plane = (
                (ranger, OWN_MARKS) if poacher[STATUS] == OVER else (poacher, SEEN_MARKS)
            )
            his = holder[at(board, plane, poacher[CELL])]
            assert [outcome.reward[0], *places, hers, his] == step[2:]
            assert outcome.done[0] == (number == len(trace["steps"]))


@pytest.mark.parametrize("name", REFERENCE)
def test_scripted_match_ups_agree_with_the_authors_simulator(name, backend):
    game = make_game(f"patrol-{name}")
    *utilities, their_error = REFERENCE[name]
    for script, expected in zip(("sweep", "walk"), utilities, strict=True):
        players = Scripted(game, 0, script), Scripted(game, 1, "walk")
        found = match(game, players, 20_000, Seed("reference"), backend)
        assert abs(found.mean - expected) < 3 * np.hypot(found.stderr, their_error)


def test_steady_rewards_have_the_mean_of_the_real_ones():
    game, generator = make_game("patrol-5x5-gauss"), np.random.default_rng(0)
    keys = Seed("steady").keys(40_000)
    state, playing, totals = game.start(keys), np.ones(len(keys), bool), np.zeros((2, len(keys)))
    for _ in range(game.max_steps):
        outcome = game.step(state, keys, random_actions(state, generator))
        totals += playing * np.array(outcome[:2])
        playing &= ~outcome.done
    gaps = totals[0] - totals[1]
    assert abs(gaps.mean()) < 3 * gaps.std() / np.sqrt(len(gaps))
    assert totals[1].std() < totals[0].std()


@given(games(), st.sampled_from(["sweep", "walk", "uniform"]))
def test_players_keep_to_open_ground_their_masks_and_their_spaces(game, script):
    players = Scripted(game, 0, script), Scripted(game, 1, "walk")
    tape = play(game, players, Seed("property").keys(32), record=True).tape
    board = game.board
    closed = [row * board.columns + column for row, column in game.settings.closed]
    for role, player in enumerate(players):
        observation = tape.state.observation(role)
        views, masks = observation.values()
        low, high = game.view_limits(role)
        probabilities = player.probabilities(observation, np.zeros((len(views), 0)))
        assert ((low <= views) & (views <= high)).all()
        assert not np.isin(views[views[:, STATUS] != layout.CHOOSING, CELL], closed).any()
        assert np.allclose(probabilities.sum(axis=1), 1, atol=1e-5)
        assert not probabilities[masks == 0].any()
        for name in ("sparse-1", "planes-1"):
            encoder = game.encoder(name, role)
            inputs = encoder.dense(views)
            assert encoder.limits[0] <= inputs.min() <= inputs.max() <= encoder.limits[1]
    assert np.isfinite(game.state_encoder().dense(tape.state)).all()


@given(games())
def test_rangers_who_must_return_are_home_at_the_horizon(game):
    game, generator = (
        make_game(game.definition(), {"return_to_post": True}),
        np.random.default_rng(1),
    )
    keys = Seed("return").keys(16)
    state = game.start(keys)
    for _ in range(game.max_steps):
        game.step(state, keys, random_actions(state, generator))
    assert (state.defender[:, :, CELL] == game.board.posts).all()


@given(games(), st.integers(0, 1000))
def test_a_sketched_plan_fills_the_horizon_with_actions_in_range(game, seed):
    maker, generator = game.plan_maker(1), Random(seed)
    sketch = maker.sketch(0, generator)
    for _ in range(20):
        sketch = maker.vary(sketch, generator)
        actions = maker.actions(sketch, 0)
        assert actions.shape == (game.max_steps,)
        assert 0 <= actions.min() <= actions.max() < game.action_counts[1]
        assert np.isin(actions, range(5, 10)).sum() <= game.board.snares


def test_any_ranger_of_a_team_arrests_and_all_share_what_one_sees():
    game = make_game({"density": [[0] * 5], "post": [[0, 2], [0, 4]], "entries": [[0, 0]]})
    state = game.start(KEY)
    game.step(state, KEY, np.array([[0, 0, 5 + layout.RIGHT]]))
    outcome = game.step(state, KEY, np.array([[layout.LEFT, 0, 0]]))
    assert outcome.reward[0] == 8
    assert state.defender[0, 1, at(game.board, SEEN_MARKS, 1)] == 0b100
    assert game.step(state, KEY, np.array([[layout.LEFT, 0, 0]])).reward[0] == 2
    assert state.defender[0, 1, layout.SNARES] == 1


def test_an_attacker_who_chooses_his_entry_starts_there_at_time_zero():
    game = make_game("patrol-5x5-random", {"attacker_chooses_entry": True})
    state = game.start(KEY)
    assert state.attacker_mask.ravel().tolist() == [0] * 10 + [1] * 4
    game.step(state, KEY, np.array([[layout.UP, 12]]))
    assert state.attacker[0, 0, [CELL, layout.TIME]].tolist() == [20, 0]
    assert state.defender[0, 0, CELL] == 12


def test_draws_are_uniform_and_unrelated():
    keys = Seed("draws").keys(50_000)
    columns = np.array([draws(keys, stream, step) for stream in (0, 1) for step in (0, 1)])
    assert np.allclose(np.sort(columns), np.linspace(0, 1, len(keys)), atol=0.01)
    assert np.allclose(np.corrcoef(columns), np.eye(4), atol=0.02)
