"""The card's code against the CPU's. These run on a real card where there is one."""

import copy
import itertools
import os
import re
import subprocess
import sys
from functools import cache
from importlib.util import find_spec
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from cards import CompiledCard, PythonCard, SimulatedCard

import marl_security as ms
from marl_security.agents.card_players import can_play_on_card
from marl_security.agents.mixtures import Mixture, PerMode
from marl_security.agents.neural import Neural
from marl_security.agents.policy_file import save_policies
from marl_security.agents.scripted import Plan, Scripted, all_scripted
from marl_security.agents.table import Table
from marl_security.base import card as card_module
from marl_security.base.card import Card, on_host, why_no_card
from marl_security.base.seeds import Seed
from marl_security.envs.batched import BatchedGame, CardBatchedGame
from marl_security.envs.catalogue import make_game
from marl_security.envs.patrol import on_card
from marl_security.evaluation.exact import exact_response, exact_utility
from marl_security.learners.learner import first_network
from marl_security.learners.ppo import PPOSettings
from marl_security.learners.q_lambda import QLambdaSettings
from marl_security.meta.best_response import BestResponse, BestResponseSettings
from marl_security.meta.card_loops import CardSelfPlay, loop_on_card, suits_a_card, why_not_on_card
from marl_security.meta.pooled_play import self_play
from marl_security.meta.self_play import SelfPlaySettings
from marl_security.rollouts import device, patrol_episodes
from marl_security.rollouts.backend import LocalBackend
from marl_security.rollouts.card_episodes import play_on_card
from marl_security.rollouts.episodes import play
from marl_security.rollouts.parcels import pack, unpack
from marl_security.tracking.snapshots import Snapshot

HAS_CARD, IS_SIMULATED = not why_no_card(), os.environ.get("NUMBA_ENABLE_CUDASIM") == "1"
CARD = SimulatedCard if IS_SIMULATED else Card if HAS_CARD else PythonCard
QUICK_CARD = Card if HAS_CARD else CompiledCard
EPISODES = 300 if CARD is Card else 12
PARK = {"post": [[1, 1], [3, 3]], "return_to_post": True, "attacker_chooses_entry": True}
needs_a_card = pytest.mark.skipif(not HAS_CARD, reason="needs a GPU")
needs_the_extra = pytest.mark.skipif(not find_spec("numba_cuda"), reason="needs the cuda extra")


@pytest.fixture(autouse=True)
def _in_step(monkeypatch):
    """A card orders its tape by time, and the order decides the minibatches."""
    monkeypatch.setattr(patrol_episodes, "can_play", lambda *_: False)


@pytest.fixture(params=[{}, PARK], ids=["plain", "park"])
def game(request):
    return make_game("patrol-5x5-random", {"horizon": 9, "snares": 2, **request.param})


def network(game, role, settings, temperature, exploration=0.0):
    made = first_network(game, role, settings.network, np.random.default_rng(role), None)
    return Neural(game, role, made, temperature, exploration)


def everyone(game, role):
    generator = np.random.default_rng(0)
    plans = [Plan(game, role, generator.integers(game.action_counts[role], size=7)) for _ in "ab"]
    members = [
        *filter(can_play_on_card, all_scripted(game, role).values()),
        PerMode(game, plans) if role else plans[0],
    ]
    members += [
        network(game, role, PPOSettings(), 0.03),
        network(game, role, QLambdaSettings(), 0, 0.3),
    ]
    assert len(members) == 6 - role
    inner = Mixture(game, members[2:], np.ones(len(members) - 2))
    return Mixture(game, [*members[:2], inner], [1, 1, 3])


def response(game, role="defender", opponent=None, **settings):
    opponent = opponent or Scripted(game, int(role == "defender"), "uniform")
    settings = BestResponseSettings.model_validate({"role": role, **settings})
    return BestResponse(game, settings, Seed("1"), LocalBackend(1), Mixture.of(opponent, "them"))


def league(game, steps, episodes=None, **more):
    batches = {"episodes_per_batch": episodes, "minibatch": 40} if episodes else {}
    more = {"attacker": batches, "wanderer": batches, "planner_episodes": 16} | more
    settings = SelfPlaySettings.model_validate({"steps": steps, **more})
    return self_play(game, settings, Seed("1"), LocalBackend(1), [])


def arrays_of(loop):
    snapshot = Snapshot()
    snapshot.capture(loop)
    return snapshot.arrays


def assert_alike(ours, theirs):
    """Adam turns a gradient that is all rounding into a whole step, so a few weights may differ."""
    for one, other in zip(ours, theirs, strict=True):
        assert np.isclose(one, other, rtol=1e-3, atol=2e-5).mean() > 0.995


def test_batched_games_agree_with_the_cpu(game):
    ours, theirs = CardBatchedGame(game, EPISODES, CARD), BatchedGame(game, EPISODES)
    card, generator = CARD(), np.random.default_rng(0)
    history = [(ours.reset(seed=3), theirs.reset(seed=3))]
    for step in range(25):
        actions = {
            name: generator.integers(game.action_counts[role], size=EPISODES)
            for name, (role, _) in game.seats().items()
        }
        given = (
            {name: card.put(column) for name, column in actions.items()} if step % 2 else actions
        )
        history.append((ours.step(given), theirs.step(actions)))
    for found, wanted in zip(
        *map(torch.utils._pytree.tree_leaves, zip(*history, strict=True)), strict=True
    ):
        assert found.device == card.device
        assert torch.equal(found.cpu(), wanted)
    for wrong in (
        np.full(EPISODES, 14),
        np.full(EPISODES, -1),
        np.zeros(EPISODES),
        np.zeros(1, int),
    ):
        with pytest.raises(ms.InputError, match="attacker_0: give"):
            ours.step(actions | {"attacker_0": card.put(wrong)})


def test_every_kind_of_player_leaves_the_tape_that_it_leaves_on_the_cpu(game, monkeypatch):
    monkeypatch.setattr(on_card, "SCRATCH_BYTES", 20_000)
    policies, keys = [everyone(game, role) for role in (0, 1)], Seed("tape").keys(40)
    ours, theirs = (
        play_on_card(on_card.CardPatrol(CARD(), game), policies, keys),
        play(game, policies, keys, record=True),
    )
    assert np.allclose(ours.returns, theirs.returns)
    for field in ("state", "actions", "chances"):
        for found, wanted in zip(getattr(ours, field), getattr(theirs.tape, field), strict=True):
            assert np.allclose(on_host(found), wanted, atol=1e-4)


@pytest.mark.parametrize("role", ["defender", "attacker"])
@pytest.mark.parametrize(
    "learner",
    [
        {"name": "ppo", "epochs": 2, "magnet": 0.1, "entropy_credit": 1.0, "patience": 0.4},
        {"name": "dqn"},
    ],
)
def test_a_learner_takes_the_steps_that_it_takes_on_the_cpu(game, role, learner):
    learner = learner | {"episodes_per_batch": 12, "minibatch": 40}
    ours, theirs = (response(game, role, steps=150, learner=learner) for _ in range(2))
    metrics = loop_on_card(ours, CARD).response.advance(1.0)
    assert metrics == pytest.approx(theirs.response.advance(1.0), rel=1e-3)
    assert ours.response.steps == theirs.response.steps
    assert_alike(arrays_of(ours), arrays_of(theirs))


@pytest.mark.parametrize("symmetry", [False, True])
def test_a_step_of_self_play_is_that_of_the_cpu(game, symmetry):
    ours, theirs = (league(game, 1, 12, symmetry=symmetry) for _ in range(2))
    ours = loop_on_card(ours, CARD)
    found, wanted = ours._step(), theirs._step()
    wanted["defender/entropy"] = theirs.defender.improve(theirs.lessons, 0.0)["entropy"]
    theirs.lessons = []
    assert found == pytest.approx(wanted, rel=1e-3)
    assert ours.steps == theirs.steps
    assert_alike(arrays_of(ours), arrays_of(theirs))


def test_the_archive_plays_and_learns_as_on_the_cpu(game):
    ours, theirs = (league(game, 1, 12, hunts={}, planner_episodes=0).play for _ in range(2))
    for play_ in (loop_on_card(ours, CARD), theirs):
        play_.archive.add(network(game, 1, PPOSettings(), 0.05), 0, -20.0)
        play_._step()
    assert np.allclose(ours.archive.utility, theirs.archive.utility)
    assert ours.archive.utility[1, 0] > -20
    assert_alike(arrays_of(ours.archive), arrays_of(theirs.archive))


@pytest.mark.parametrize("more", [{}, {"hunts": {}}, {"hunts": {}, "runs": 2}])
def test_only_large_batches_suit_a_card(more):
    game = make_game("patrol-3x3-random")
    assert [suits_a_card(league(game, 9, size, **more)) for size in (384, 4096)] == [False, True]


def test_pooled_runs_all_move_to_the_card():
    loop = loop_on_card(league(make_game("patrol-3x3-random"), 40, 4, runs=2), CARD)
    assert [type(run) for run in loop.runs] == [CardSelfPlay] * 2
    assert list(loop.run())[-1].steps >= 40


def test_a_run_moves_from_the_cpu_to_a_card_and_resumes_there_to_the_unbroken_result():
    def restored(source):
        snapshot = Snapshot()
        saved = snapshot.capture(source)
        snapshot.arrays = copy.deepcopy(snapshot.arrays)
        return snapshot.restore(saved, loop_on_card(fresh(), CARD))

    def fresh():
        hunts = {"rounds": 3, "hunters": 1, "steps": 60, "learner": {"episodes_per_batch": 4}}
        return league(make_game("patrol-3x3-random"), 400, 4, hunts=hunts, planner_episodes=0)

    next((begun := fresh()).run())
    list(itertools.islice((unbroken := restored(begun)).run(), 5))
    assert (type(unbroken.play), len(unbroken._hunters)) == (CardSelfPlay, 1)
    resumed = unpack(pack(restored(unbroken), lambda _: None), None)
    assert [r.steps for r in unbroken.run()] == [r.steps for r in resumed.run()] != []
    assert all(map(np.array_equal, arrays_of(unbroken), arrays_of(resumed)))


def test_the_rest_is_refused_in_plain_words():
    patrol, audit = make_game("patrol-3x3-random"), make_game("audit-reputation")
    exact = ms.load_policy("uniform", "attacker", env="patrol-3x3-random")
    exact.members[0] = Table(patrol, 1, np.zeros(1), np.ones((1, 10), np.float32))
    windowed = make_game("patrol-3x3-random", {"observation": "window"})
    for loop, cause in (
        (league(windowed, 1), "observation=whole"),
        (response(patrol, opponent=network(windowed, 1, PPOSettings(), 1.0)), "the opponent"),
        (response(patrol, "attacker", Scripted(patrol, 0, "hotspot")), "the opponent"),
        (response(patrol, learner={"network": {"kind": "local"}}), "kind 'sparse'"),
        (object(), "self-play and best-response"),
        (league(audit, 1), "only patrol"),
        (response(patrol, learner={"name": "dqn-replay"}), "dqn and ppo"),
        (response(patrol, learner={"network": {"kind": "convolutional"}}), "kind 'sparse'"),
        (response(patrol, opponent=exact), "the opponent"),
    ):
        with pytest.raises(ms.InputError, match=cause):
            loop_on_card(loop)
    assert why_not_on_card(response(patrol)) is None
    with pytest.raises(ms.InputError, match="only patrol"):
        ms.make_batched("forest-arc", 4, device="cuda")
    with pytest.raises(ms.InputError, match="observation=whole"):
        ms.make_batched("patrol-3x3-random", 4, device="cuda", observation="window")
    with pytest.raises(ms.InputError, match="no 'gpu'"):
        ms.make_batched("patrol-3x3-random", 4, device="gpu")


class Miscounting(PythonCard):
    def _run(self, row_rule, rows, arguments):
        super()._run(
            row_rule, rows // 2 if row_rule.__name__ == "_encode_view" else rows, arguments
        )


class Broken(PythonCard):
    def _run(self, row_rule, rows, arguments):
        raise RuntimeError("no kernel image")


@pytest.mark.parametrize(
    ("kind", "cause"), [(CARD, None), (Miscounting, "as the CPU did"), (Broken, "no kernel image")]
)
def test_auto_takes_a_card_only_if_it_agrees_with_the_cpu(kind, cause, monkeypatch):
    monkeypatch.setattr(card_module, "why_no_card", lambda: None)
    monkeypatch.setattr(card_module, "Card", kind)
    monkeypatch.setattr(device, "EPISODES", 24)
    monkeypatch.setattr(device, "_why_distrusted", cache(device._why_distrusted.__wrapped__))
    if not cause:
        assert device.resolve_device("auto") == device.resolve_device("cuda") == "cuda"
        return
    with pytest.warns(UserWarning, match=cause):
        assert device.resolve_device("auto") == "cpu"
    with pytest.raises(ms.InputError, match=cause):
        device.resolve_device("cuda")


@pytest.mark.skipif(HAS_CARD, reason="needs a machine without a GPU")
def test_without_a_card_auto_is_the_cpu_and_cuda_is_refused():
    assert device.resolve_device("auto") == device.resolve_device("cpu") == "cpu"
    for attempt in (
        device.resolve_device,
        lambda name: ms.make_batched("patrol-3x3-random", 4, device=name),
    ):
        with pytest.raises(ms.InputError, match=r"cuda extra|no CUDA card"):
            attempt("cuda")


@needs_a_card
def test_the_real_card_is_chosen_and_keeps_to_torchs_stream():
    assert device.resolve_device("auto") == "cuda"
    with torch.cuda.stream(torch.cuda.Stream()):
        assert device.agreement(Card(), 20_000) > 0.999


@pytest.mark.slow
@pytest.mark.parametrize("name", ["dqn", "ppo"])
def test_a_best_response_learns(name, tree):
    walk = Scripted(tree.game, 1, "walk")
    loop = response(tree.game, opponent=walk, steps=600_000, learner={"name": name})
    list(loop_on_card(loop, QUICK_CARD).run())
    best, blind = (
        exact_response(tree, walk)[0],
        exact_utility(tree, Scripted(tree.game, 0, "uniform"), walk),
    )
    learned = exact_utility(tree, *loop.policies())
    assert learned.mean - blind.mean > 0.85 * (best.mean - blind.mean)


@pytest.mark.slow
def test_self_play_learns_as_well_as_on_the_cpu(tree, tmp_path):
    found = []
    for loop in (
        loop_on_card(league(tree.game, 1_500_000), QUICK_CARD),
        league(tree.game, 1_500_000),
    ):
        list(loop.run())
        save_policies(tmp_path / "policy", tree.game, loop.policies())
        found.append(exact_response(tree, ms.load_policy(tmp_path / "policy"))[0].mean)
    blind = exact_response(tree, Scripted(tree.game, 0, "uniform"))[0].mean
    assert found[0] - blind > 0.8 * (found[1] - blind) > 0


@pytest.mark.slow
@needs_the_extra
def test_the_kernels_agree_under_the_cuda_simulator():
    line = [sys.executable, "-m", "pytest", "-q", "--disable-warnings", __file__, "-k", "park"]
    assert subprocess.run(line, env=os.environ | {"NUMBA_ENABLE_CUDASIM": "1"}).returncode == 0


@pytest.mark.slow
@needs_the_extra
def test_every_kernel_compiles_for_a_card(monkeypatch):
    """The simulator accepts code that the compiler refuses."""
    from numba import cuda, typeof

    from marl_security.base.cuda_kernels import cuda_kernel

    launched = set()

    class Listening(PythonCard):
        def _run(self, row_rule, rows, arguments):
            launched.add((row_rule, (typeof(rows), typeof(arguments))))
            super()._run(row_rule, rows, arguments)

    game = make_game("patrol-3x3-random")
    batch = CardBatchedGame(game, 2, Listening)
    batch.reset()
    batch.step(dict.fromkeys(batch.agents, np.zeros(2, int)))
    for name in ("dqn", "ppo"):
        learner = {"name": name, "episodes_per_batch": 8}
        loop = response(game, opponent=Scripted(game, 1, "walk"), steps=1, learner=learner)
        list(loop_on_card(loop, Listening).run())
    loop_on_card(league(game, 1, 4), Listening)._step()
    assert len(launched) == len(dict(launched)) == 14

    ampere = SimpleNamespace(compute_capability=(8, 0))
    monkeypatch.setattr(cuda.dispatcher, "get_current_device", lambda: ampere)
    for row_rule, types in launched:
        ptx, _ = cuda.compile_ptx(cuda_kernel(row_rule).py_func, types, cc=(8, 0))
        parameters = re.search(r"\.entry [^(]*\(([^)]*)\)", ptx)[1].count(".param")
        assert 8 * parameters <= 4096, "more than a launch can pass"
        assert ".extern .func" not in ptx, "it calls something that is not on the card"
