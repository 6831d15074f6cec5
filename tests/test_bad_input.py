"""Every reader meets spoilt files. Each is read, or refused with an `InputError`."""

import itertools
import json
import shutil
from pathlib import Path
from random import Random

import pytest
import yaml
from damage import capped, ruined, spoilt
from samples import park_files, tables, write_all

import marl_security as ms
from marl_security.base.bundled import bundled
from marl_security.base.seeds import Seed
from marl_security.cli import text
from marl_security.jobs.park_import import park_import
from marl_security.jobs.park_plan import park_plan
from marl_security.jobs.park_predict import park_clusters, park_predict
from marl_security.jobs.train import load_job
from marl_security.rollouts.episodes import play

STORED = Path(__file__).parent / "data/format-1"
_names = itertools.count()


def new(suffix=""):
    return f"out/{next(_names)}{suffix}"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = shutil.copytree(STORED, tmp_path_factory.mktemp("spoilt") / "files")
    games = {f"{name}.yaml": bundled("envs")[name].read_text() for name in GAMES}
    configs = {f"{name}.config.yaml": settings_of(name) for name in CONFIGS}
    write_all(folder, tables() | park_files() | games | configs)
    (folder / "patrol.yaml").write_text(
        yaml.safe_dump(ms.load_policy(STORED / "finished").game.definition())
    )
    park_import(folder / "park.yaml", {"tracks": []}, out=folder / "park")
    ms.sweep(STORED / "audit/config.yaml", seeds=1, out=folder / "sweep")
    return folder


def settings_of(config):
    return yaml.safe_dump(load_job(config, {}).settings.model_dump(mode="json"))


def stepped(*words, **keywords):
    env = ms.make(*words, **keywords)
    env.reset(seed=0)
    return env.step({agent: env.action_space(agent).sample() for agent in env.agents})[1]


def played(path):
    policies = [ms.load_policy(path, role) for role in ("defender", "attacker")]
    return play(policies[0].game, policies, Seed("0").keys(20)).returns.tolist()


def on_a_copy(name, job):
    return lambda: job(shutil.copytree(name, new(), symlinks=True))


def imported():
    return park_import("park.yaml", out=new())


def priced():
    return ms.price("drivers.csv", "riders.csv", distances="roads.csv", cost=1)


def planned(**keywords):
    return park_plan("park", {"days": 2, "effort": "raid"}, out=new(), seed=0, **keywords)


def sensed():
    few = {"positions": "cameras.csv", "radius": 150, "max_cycles": 2}
    return stepped("sensors", **few)


GAMES = ("audit-reputation", "audit-budgeted", "audit-colour")
CONFIGS = ("patrol-5x5", "demo", "forest-1v1", "audit-regret", "sensors", "collusion")
READERS = {
    **{
        n: lambda n=n: stepped("patrol-3x3-random", density=n)
        for n in ("map.csv", "map.npy", "map.tif")
    },
    **{n: lambda n=n: stepped("forest-arc", trees=n) for n in ("trees.csv", "trees.png")},
    **{f"{n}.yaml": lambda n=n: stepped(f"{n}.yaml") for n in ("patrol", *GAMES)},
    **{f"{n}.config.yaml": lambda n=n: bool(load_job(f"{n}.config.yaml", {})) for n in CONFIGS},
    "formula.cnf": lambda: stepped("audit-hardness", formula="formula.cnf"),
    **{n: lambda n=n: ms.solve(n) for n in ("matrix.csv", "pairs.csv", "game.nfg", "game.efg")},
    "targets.csv": lambda: ms.solve("targets.csv", resources=1),
    "attacks.csv": lambda: ms.fit("attacks.csv", game="targets.csv", model="qr"),
    "poacher.json": lambda: ms.solve("targets.csv", resources=1, attacker="poacher.json"),
    **dict.fromkeys(
        ("plays.csv", "unknowns.csv"), lambda: ms.fit("plays.csv", game="unknowns.csv")
    ),
    "systems.csv": lambda: ms.deceive("systems.csv", budget=3),
    **dict.fromkeys(("drivers.csv", "riders.csv", "roads.csv"), priced),
    "cameras.csv": sensed,
    **dict.fromkeys(
        ("findings.csv", "audit/learner.safetensors"),
        on_a_copy("audit", lambda run: ms.audit(run, "findings.csv", seed=0)),
    ),
    **{
        n: lambda n=n: played(n)
        for n in ("finished/policy.safetensors", "local.safetensors", "forest.safetensors")
    },
    **dict.fromkeys(
        ("stopped/checkpoint.safetensors", "stopped/config.yaml", "stopped/metrics.jsonl"),
        on_a_copy("stopped", ms.resume),
    ),
    "finished/evaluation.json": lambda: text.report(ms.resume("finished")),
    **dict.fromkeys(
        ("audit/evaluation.json", "audit/metrics.jsonl", "audit/config.yaml"),
        lambda: ms.report("audit", out=new(".html")),
    ),
    "sweep/sweep.json": lambda: text.sweep(ms.resume("sweep")),
    "sweep/001-seed-0/evaluation.json": lambda: text.sweep(ms.resume("sweep")),
    **dict.fromkeys(set(park_files()) - {"risk.tif"}, imported),
    "risk.tif": lambda: planned(risk="risk.tif"),
    "park/game.yaml": planned,
    "park/park.safetensors": lambda: (
        planned(),
        park_predict("park", out=new()),
        park_clusters("park", out=new()),
    ),
}


def faults(name, versions):
    """What went wrong, other than a refusal, with each of these versions of the file."""
    path, found = Path(name), []
    whole = path.read_bytes()
    Path("out").mkdir(exist_ok=True)
    try:
        for content, change in versions:
            path.write_bytes(content)
            try:
                with capped():
                    json.dumps(READERS[name](), allow_nan=False)
            except ms.InputError as error:
                found += [f"{change}: a message of {len(str(error))}"] * (len(str(error)) > 1500)
            except Exception as error:
                found.append(f"{change}: {error!r:.200}")
    finally:
        path.write_bytes(whole)
        shutil.rmtree("out")
    return found


@pytest.mark.parametrize("count", [4, pytest.param(60, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", sorted(READERS))
def test_a_spoilt_file_is_read_or_refused(name, count, folder, monkeypatch):
    monkeypatch.chdir(folder)
    whole, random = Path(name).read_bytes(), Random(name)
    versions = [(content, f"ruin {number}") for number, content in enumerate(ruined(whole))]
    versions += [spoilt(name, whole, random) for _ in range(count)]
    assert faults(name, versions) == []
