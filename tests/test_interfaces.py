import numpy as np
import pettingzoo
import pytest
import torch
from gymnasium.utils.env_checker import check_env
from pettingzoo import test as checkers

import marl_security as ms
from marl_security.envs import parallel

VARIANTS = {
    "plain": {},
    "flat": {"encoding": "flat"},
    "planes": {"encoding": "planes"},
    "park": {
        "post": [[1, 1], [3, 3]],
        "closed": [[2, 2]],
        "return_to_post": True,
        "attacker_chooses_entry": True,
    },
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("variant", VARIANTS)
def test_every_pettingzoo_checker_passes(variant):
    def aec(**more):
        return ms.make_aec("patrol-5x5-random", **VARIANTS[variant], **more)

    def together():
        return ms.make("patrol-5x5-random", **VARIANTS[variant])

    checkers.api_test(aec(), num_cycles=200)
    checkers.parallel_api_test(together(), num_cycles=200)
    checkers.seed_test(aec)
    checkers.parallel_seed_test(together)
    checkers.state_test(aec(), together())
    checkers.render_test(aec)
    assert aec().possible_agents[-1] == "attacker_0"


def test_max_cycles_truncates():
    checkers.max_cycles_test(parallel)
    env = ms.make("patrol-7x7-random", max_cycles=1)
    env.reset(seed=0)
    _, _, ended, cut_short, _ = env.step({"defender_0": 0, "attacker_0": 0})
    assert (ended["defender_0"], cut_short["defender_0"], env.agents) == (False, True, [])


def test_both_forms_are_registered():
    name = "marl_security/patrol-3x3-gauss-v0"
    assert isinstance(pettingzoo.make("aec", name), pettingzoo.AECEnv)
    assert pettingzoo.make("parallel", name, horizon=9).game.max_steps == 9


def episode(env, seed):
    players = {
        name: ms.load_policy("walk", name[:-2], env="patrol-7x7-random").player(seed=1)
        for name in env.possible_agents
    }
    observations, _ = env.reset(seed=seed)
    history = []
    while env.agents:
        actions = {name: players[name].act(observations[name]) for name in env.agents}
        observations, rewards, ended, cut_short, _ = env.step(actions)
        assert rewards["defender_0"] == -rewards["attacker_0"]
        assert {type(flag) for flag in (*ended.values(), *cut_short.values())} == {bool}
        assert all(env.observation_space(name).contains(observations[name]) for name in players)
        history.append((env.state().tolist(), rewards))
    return history


def test_a_seed_fixes_whole_episodes_and_the_ones_after():
    first, second = ms.make("patrol-7x7-random"), ms.make("patrol-7x7-random")
    seeded, following = episode(first, 3), episode(first, None)
    assert (episode(second, 3), episode(second, None)) == (seeded, following)
    assert seeded != following


def test_a_masked_action_stays_and_one_out_of_range_raises():
    env = ms.make("patrol-3x3-random", post=[0, 1])
    env.reset(seed=0)
    observations = env.step({"defender_0": 1, "attacker_0": 0})[0]
    assert observations["defender_0"]["observation"][0] == 1
    for bad in (5, -1, 1.5, None):
        with pytest.raises(ms.InputError, match="defender_0: give an action from 0 to 4"):
            env.step({"defender_0": bad, "attacker_0": 0})


def test_the_text_form_shows_players_snares_and_closed_ground():
    env = ms.make(
        "patrol-3x3-random", render_mode="ansi", entries=[0, 0], closed=[2, 2], trigger_scale=0
    )
    env.reset(seed=0)
    env.step({"defender_0": 0, "attacker_0": 9})
    assert env.render() == "step 1/4\n1 A .\n. D .\n. . #"


def batch_totals(threads):
    size = 4096
    games = ms.make_batched("patrol-3x3-random", size, threads=threads)
    players = {
        name: ms.load_policy(script, name[:-2], env="patrol-3x3-random").player(0, batch=size)
        for name, script in (("defender_0", "sweep"), ("attacker_0", "walk"))
    }
    observations, done = games.reset(seed=0), None
    first = observations["defender_0"]["observation"]
    kept, total, episodes = first.clone(), torch.zeros(size), torch.zeros(size)
    for _ in range(40):
        actions = {name: p.act(observations[name], restarted=done) for name, p in players.items()}
        observations, rewards, done = games.step(actions)
        total, episodes = total + rewards["defender_0"] * (episodes < 10), episodes + done
        assert not observations["defender_0"]["observation"][done, 1].any()
    assert torch.equal(first, kept)
    return total


def test_batches_restart_match_the_reference_and_ignore_the_thread_count():
    total = batch_totals(1)
    assert total.mean() / 10 == pytest.approx(3.73, abs=0.08)
    assert torch.equal(total, batch_totals(3))


def test_a_batch_refuses_bad_actions():
    games = ms.make_batched("patrol-3x3-random", 2)
    games.reset()
    for bad in ([0, 10], [0], [0.5, 1], [-1, 0]):
        with pytest.raises(ms.InputError, match="attacker_0: give 2 whole numbers from 0 to 9"):
            games.step({"defender_0": [0, 0], "attacker_0": bad})


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("role", ["defender", "attacker"])
@pytest.mark.parametrize("options", [{}, {"encoding": None}, VARIANTS["park"]])
def test_the_gymnasium_checker_passes(role, options):
    env = ms.make_gym("patrol-5x5-random", role=role, against="walk", **options)
    check_env(env)
    assert env.action_masks().any()


def test_the_gymnasium_form_pays_the_reference_utility():
    env = ms.make_gym("patrol-3x3-random", role="attacker", against="sweep", encoding=None)
    player = ms.load_policy("walk", "attacker", env="patrol-3x3-random").player()
    env.reset(seed=0)
    totals = np.zeros(3000)
    for number in range(len(totals)):
        (observation, _), ended = env.reset(), False
        while not ended:
            observation, reward, ended, _, _ = env.step(player.act(observation))
            totals[number] += reward
    assert totals.mean() == pytest.approx(-3.73, abs=0.3)
