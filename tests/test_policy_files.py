import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import marl_security as ms
from marl_security.agents.mixtures import Mixture, PerMode
from marl_security.agents.networks import NetworkSettings
from marl_security.agents.neural import Neural
from marl_security.agents.policy_file import save_policies
from marl_security.agents.scripted import Plan, Scripted
from marl_security.base import files
from marl_security.base.seeds import Seed
from marl_security.evaluation.exact import exact_response, plan_of
from marl_security.learners.learner import first_network


@pytest.fixture(scope="module")
def saved(tree, tmp_path_factory):
    """An attacker with a member of every kind, and its file."""
    game, generator = tree.game, np.random.default_rng(0)
    shapes = (
        NetworkSettings(hidden=[8]),
        NetworkSettings(kind="convolutional", duelling=True),
    )
    networks = [Neural(game, 1, first_network(game, 1, s, generator, None), 0.05) for s in shapes]
    plan, table = (
        Plan(game, 1, np.array([5, 2, 9, 4])),
        exact_response(tree, Scripted(game, 0, "sweep"))[1],
    )
    members = [Scripted(game, 1, "walk"), plan, *networks, PerMode(game, [plan, table, *networks])]
    mixture = Mixture(game, members, [1, 2, 3, 4, 5], list("abcde"))
    path = tmp_path_factory.mktemp("saved") / "attacker.safetensors"
    save_policies(path, game, [mixture])
    return mixture, path


def rewritten(path, folder, change):
    description = json.loads(safe_open(path, "numpy").metadata()["marl_security"])
    tensors = load_file(path)
    change(description, tensors)
    save_file(tensors, folder / "changed.safetensors", {"marl_security": json.dumps(description)})
    return folder / "changed.safetensors"


def test_every_kind_of_member_plays_the_same_after_loading(saved, tree):
    mixture, path = saved
    loaded = ms.load_policy(path, "attacker")
    assert loaded.names == mixture.names
    assert np.allclose(plan_of(tree, loaded), plan_of(tree, mixture), atol=1e-12)
    for member in ("c", 2):
        one = ms.load_policy(path, "attacker", member=member)
        assert np.array_equal(plan_of(tree, one), plan_of(tree, mixture.members[2]))


DAMAGE = {
    "format_version: this release reads 1, not 2": lambda d, t: d.update(format_version=2),
    "attacker/2/sparse: the array is missing": lambda d, t: t.pop("attacker/2/sparse"),
    "attacker/2/dense0: F32": lambda d, t: t.update({"attacker/2/dense0": np.zeros(3, np.float32)}),
    "holds NaN": lambda d, t: t["attacker/2/sparse"].fill(np.nan),
    "action is out of range": lambda d, t: t["attacker/1/actions"].fill(99),
    "needs a name and a weight": lambda d, t: d["roles"]["attacker"]["weights"].pop(),
    "games.0: density": lambda d, t: d["games"][0].update(density="../secret.csv"),
    "no encoder": lambda d, t: d["roles"]["attacker"]["members"][2].update(encoder="sparse-9"),
}


@pytest.mark.parametrize("message", DAMAGE)
def test_a_damaged_file_is_refused_by_name_and_field(message, saved, tmp_path):
    with pytest.raises(ms.InputError, match=rf"changed\.safetensors.*{message}"):
        ms.load_policy(rewritten(saved[1], tmp_path, DAMAGE[message]), "attacker")


@given(st.floats(0, 0.999))
def test_a_truncated_file_is_refused(saved, tmp_path_factory, share):
    content, path = saved[1].read_bytes(), tmp_path_factory.mktemp("cut") / "cut.safetensors"
    path.write_bytes(content[: int(share**4 * len(content))])
    with pytest.raises(ms.InputError, match="not a whole marl-security policy file"):
        ms.load_policy(path, "attacker")


def test_a_policy_is_refused_for_a_game_that_it_does_not_fit(run, saved):
    with pytest.raises(ms.InputError, match="map size is 5x5 for the policy but 7x7 for the game"):
        ms.load_policy(run, env="patrol-7x7-random")
    with pytest.raises(ms.InputError, match="number of rangers is 1 for the policy but 2"):
        ms.evaluate(run, {"env.post": [[1, 1], [2, 2]]})
    with pytest.raises(ms.InputError, match="a table plays only the game that it solved"):
        ms.load_policy(saved[1], "attacker", env="patrol-3x3-gauss")
    with pytest.raises(ms.InputError, match="holds no defender"):
        ms.load_policy(saved[1])


def test_a_player_refuses_another_games_observation(run):
    player = ms.load_policy(run).player()
    for name, options in (
        ("patrol-7x7-random", {}),
        ("patrol-5x5-random", {"density": [[0.5] * 25]}),
    ):
        with pytest.raises(ms.InputError, match="5x5"):
            player.act(ms.make(name, **options).reset(seed=0)[0]["defender_0"])


def test_a_mixture_draws_a_member_for_each_episode_and_keeps_it(tree):
    game = tree.game
    members = [Plan(game, 0, np.array(moves)) for moves in ([1, 2], [4, 4], [3, 4])]
    player = Mixture(game, members, [0.75, 0, 0.25]).player(seed=0, batch=4000)
    seen = game.start(Seed("mixture").keys(4000)).observation(0)
    first, second = player.act(seen).numpy(), player.act(seen).numpy()
    assert np.array_equal(second, first + 1)
    assert np.mean(first == 1) == pytest.approx(0.75, abs=0.03)
    assert set(player.act(seen, restarted=first == 1).numpy()[first == 1]) == {1, 3}


def test_a_failed_write_leaves_the_old_file_whole(tmp_path, monkeypatch):
    def disk_is_full(_):
        raise OSError("No space left on device")

    path = tmp_path / "file"
    files.write_atomically(path, "old")
    monkeypatch.setattr(files, "fsync", disk_is_full)
    with pytest.raises(OSError, match="No space"):
        files.write_atomically(path, "new")
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("file", "old")]
