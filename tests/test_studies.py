import itertools
import json
import pickle

import pytest
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import marl_security as ms
from marl_security.base.seeds import Seed
from marl_security.dynamics.catalogue import STUDIES
from marl_security.jobs.train import load_job
from marl_security.rollouts.backend import LocalBackend
from marl_security.tracking.snapshots import Snapshot

SMALL = {
    "fictitious-play": {"rounds": 30, "game.name": "random-teams", "game.players": 4},
    "sensors": {"sensors": 8, "rounds": 6, "recovery": 8, "sweeps": 5},
    "two-player": {"rounds": 8, "networks": {"hidden": [4, 4], "steps": 2, "members": 2}},
    "mean-field": {"rounds": 12},
    "collusion": {"periods": 20_000},
    "collusion-estimates": {"rounds": 12},
    "gan": {"rounds": 4, "losses": ["minimax"], "training": {"steps": 3, "hidden": [8]}},
}


def small(name, **more):
    return {f"method.{key}": value for key, value in (SMALL[name] | {"seeds": 2} | more).items()}


def build(name, backend, **more):
    return load_job(name, small(name, **more)).settings.method.build(Seed("0"), backend)


def restored(study, fresh):
    snapshot = Snapshot()
    saved = json.loads(json.dumps(snapshot.capture(study)))
    return Snapshot([array.copy() for array in snapshot.arrays]).restore(saved, fresh)


class Elsewhere:
    """Works on copies, as another process would."""

    def run(self, tasks):
        return [pickle.loads(pickle.dumps(task))() for task in tasks]


@pytest.mark.parametrize("name", STUDIES)
def test_a_study_leaves_curves_a_picture_and_figures_with_their_kind(name, tmp_path):
    report = ms.train(name, small(name), out=tmp_path / "run")
    figures = {key: value for key, value in report.items() if isinstance(value, dict)}
    assert {tuple(figure) for figure in figures.values()} == {("mean", "stderr", "kind")}
    assert ("profit_gain" in figures) == name.startswith("collusion")
    json.dumps(report, allow_nan=False)
    assert EventAccumulator(str(tmp_path / "run/tensorboard")).Reload().Tags()["scalars"]
    with Image.open(tmp_path / "run/result.png") as picture:
        assert picture.width >= 600


@pytest.mark.parametrize("name", STUDIES)
def test_a_study_resumed_in_other_processes_ends_as_an_unbroken_one(name):
    whole, broken = build(name, LocalBackend(2)), build(name, LocalBackend(1))
    expected = list(whole.run())
    records = list(itertools.islice(broken.run(), len(expected) * 2 // 3))
    assert broken.report()
    resumed = restored(broken, build(name, Elsewhere()))
    assert records + list(resumed.run()) == expected
    assert resumed.report() == whole.report()


def test_sensors_refuse_to_resume_on_changed_positions(tmp_path):
    (path := tmp_path / "a.csv").write_text("x,y\n0,0\n1,0\n")
    study = build("sensors", LocalBackend(), positions=path, radius=1)
    next(study.run())
    path.write_text("x,y\n0,0\n1,0\n1,1\n")
    with pytest.raises(ms.InputError, match="changed since this run began"):
        next(restored(study, build("sensors", LocalBackend(), positions=path, radius=1)).run())


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("two-player", {"c": [1, 2]}, "as many values"),
        ("two-player", {"rounds": 10**7, "seeds": 100}, "past the limit"),
        ("collusion", {"market.prices": 100, "seeds": 1000}, "past the limit"),
        ("mean-field", {"c": 0}, "method.c"),
        ("gan", {"seeds": 1}, "method.seeds"),
        ("fictitious-play", dict.fromkeys(["classic", "weakened", "q_learned"]), "every form"),
    ],
)
def test_bad_settings_are_refused(name, settings, message):
    with pytest.raises(ms.InputError, match=message):
        build(name, LocalBackend(), **settings)
