"""Parks: import, the flow plan, the predictors, and learning beside the scripted patrols."""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

import gpxpy
import numpy as np
import pandas as pd
import rasterio

import marl_security as ms
from benchmarks.timing import COMMAND, Row, shown, train
from marl_security.base.seeds import Seed
from marl_security.envs.catalogue import make_game
from marl_security.jobs.park_import import park_import
from marl_security.parks.example import TRUTH_FILE, example_files
from marl_security.parks.experts import TOP_SCORE, clusterings
from marl_security.parks.folders import write_folder
from marl_security.parks.gpx import read_gpx
from marl_security.parks.history import History
from marl_security.parks.importing import Importer
from marl_security.parks.later_periods import auc, later_risks
from marl_security.parks.predictors import Predictors
from marl_security.parks.raids import unopposed
from marl_security.parks.settings import load_settings

KAGWENE = Path(__file__).parents[2] / "shared/data/parks/kagwene"
PARK_SEEDS = range(10, 15)  # the predictors were tuned on 0 to 3
FITTED_PERIODS = 9
SMALL_PARK = "method.defender.entropy=[0.01,0.005]"
SCRIPTS = ("script:hotspot", "script:entries", "sweep", "walk")


def rows() -> Iterator[Row]:
    yield from importing()
    yield from flow()
    yield from prediction()


def importing(patrols: int = 435) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "files")
        write_folder(folder, example_files(patrols=patrols))
        tracks = pd.read_csv(folder / "tracks.csv", dtype=str)
        _write_gpx(tracks, folder / "tracks.gpx")
        for kind in ("csv", "gpx"):
            words = [f"{folder}/park.yaml", f"tracks={folder}/tracks.{kind}"]
            report, cost = _park("import", *words, "--out", f"{scratch}/{kind}")
            size = f"{report['cells']['open']:,} cells and {len(tracks):,} points of {kind.upper()}"
            yield f"Import of {size}", cost
        _write_gpx(tracks[:50_000], small := folder / "small.gpx")
        seconds = []
        for read in (lambda: read_gpx(small, "trkpt"), lambda: gpxpy.parse(small.read_text())):
            began = time.process_time()
            read()
            seconds.append(time.process_time() - began)
        yield "Reading 50,000 GPX points: ours; gpxpy", "{:.2f}; {:.2f} CPU s".format(*seconds)


def flow() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        park = _example(Path(scratch))
        yield "park predict", _park("predict", park, "--out", f"{scratch}/risk")[1]
        for name, words in (("density", []), ("prediction", ["--risk", f"{scratch}/risk"])):
            words += ["steps=12", "--effort", "raid", "--out", f"{scratch}/{name}"]
            report, cost = _park("plan", park, *words)
            yield (
                f"Flow plan of 12 steps against the {name}",
                f"gap {report['flow']['gap']:.2%}; {cost}",
            )


def prediction() -> Iterator[Row]:
    """AUC on the true attacks of later periods, in every cell."""
    for name, pace in (("Long patrols", 220), ("Patrols half as long", 110)):
        table = pd.DataFrame([_aucs(seed, pace) for seed in PARK_SEEDS])
        gains = table.sub(table["bagging"], axis=0)
        for model in table:
            gain = f"{gains[model].mean():+.3f} ± {gains[model].sem():.3f}"
            yield f"{name}: {model}", f"{table[model].mean():.3f}; {gain} over bagging (estimate)"


def learning(*overrides: str) -> Iterator[Row]:
    """Each script meets the learner's panel and her attackers, and she then meets its attack."""
    with tempfile.TemporaryDirectory() as scratch:
        parks = {"Example park": (_example(Path(scratch)), overrides)}
        if KAGWENE.is_dir():
            parks["Kagwene"] = _kagwene(Path(scratch)), (*overrides, SMALL_PARK)
        for name, (park, words) in parks.items():
            yield from ((f"{name}: {work}", result) for work, result in _learning(park, *words))


def _learning(park: str, *overrides: str) -> Iterator[Row]:
    env = f"{park}/game.yaml"
    alone = unopposed(make_game(env).board)
    yield "no patrols", shown(asdict(alone))
    report, seconds, _ = train("patrol-park", f"env={env}", *overrides, folder=park)
    run, worst = report["run"], report["worst_case"]
    yield f"{report['steps']:,} steps", f"{shown(worst)}, {seconds:.0f} s"
    for number, script in enumerate(SCRIPTS):
        attack, options = f"{park}/{number}.safetensors", {"attackers": [run], "effort": "quick"}
        figure = ms.evaluate(script, options, env=env, save_attack=attack)["worst_case"]
        hers = ms.evaluate(run, against=attack, episodes=5000)["utility"]
        lead = (figure["mean"] - min(worst["mean"], hers["mean"])) / alone.mean
        yield script, f"{shown(figure)}; she gets {hers['mean']:.2f} there, and leads by {lead:.0%}"


def _park(*words: str) -> tuple[dict, str]:
    """A whole command's report, and its cost."""
    began = time.perf_counter()
    line = [*COMMAND, "park", *words, "--json"]
    process = subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    report, usage = json.loads(process.stdout.read()), os.wait4(process.pid, 0)[2]
    cpu, wall = usage.ru_utime + usage.ru_stime, time.perf_counter() - began
    return report, f"{cpu:.1f} CPU s, {wall:.1f} s, {usage.ru_maxrss / 1e6:.2f} GB"


def _example(folder: Path) -> str:
    write_folder(folder / "files", example_files())
    return park_import(folder / "files/park.yaml", out=folder / "example")["folder"]


def _kagwene(folder: Path) -> str:
    files = {"elevation": "elevation.tif", "sightings": "gorilla_nests_utm32n.csv"}
    settings = {name: KAGWENE / file for name, file in files.items()}
    settings |= {"crs": "EPSG:32632", "cell": 250, "rangers": 2, "steps": 60}
    boundary = KAGWENE / "boundary_utm32n.geojson"
    return park_import(boundary, settings, out=folder / "kagwene")["folder"]


def _write_gpx(tracks: pd.DataFrame, path: Path) -> None:
    points = '<trkpt lat="' + tracks.latitude + '" lon="' + tracks.longitude + '"><ele>900</ele>'
    points += "<time>" + tracks.fixtime + "</time></trkpt>\n"
    segments = "</trkseg><trkseg>".join(points.groupby(tracks.patrol_id).agg("".join))
    path.write_text(f'<gpx version="1.1"><trk><trkseg>{segments}</trkseg></trk></gpx>')


def _aucs(seed: int, pace: float) -> dict[str, float]:
    """The experts' scores are simulated: each cluster's rank by true attacks, give or take 2."""
    with tempfile.TemporaryDirectory() as scratch:
        write_folder(Path(scratch), example_files(seed, pace=pace))
        park = Importer(load_settings(Path(scratch, "park.yaml"), {})).park()
        with rasterio.open(Path(scratch, TRUTH_FILE)) as file:
            truth = file.read().reshape(file.count, -1)[:, park.inside] > 0
    random, scores = np.random.default_rng(seed), []
    for clusters in clusterings(park):
        ranks = (
            pd.Series(truth[:FITTED_PERIODS].mean(axis=0)).groupby(clusters).mean().rank(pct=True)
        )
        scores.append((TOP_SCORE * ranks + random.normal(0, 2, len(ranks)))[clusters].to_numpy())
    history, later = History.of(park), truth[FITTED_PERIODS:]
    predictors = Predictors(history.before(FITTED_PERIODS), np.min(scores, axis=0), Seed(str(seed)))
    cells = np.indices(later.shape)[1].ravel()
    risks = later_risks(predictors, history)
    return {name: auc(risk.ravel(), later.ravel(), cells).mean for name, risk in risks.items()}
