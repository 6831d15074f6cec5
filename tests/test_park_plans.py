"""`park predict` and `park plan`."""

import itertools
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import gpxpy
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from pyproj import Transformer
from scipy import sparse
from scipy.optimize import linprog
from scipy.special import expit
from sklearn.linear_model import PoissonRegressor
from sklearn.metrics import roc_auc_score
from typer.testing import CliRunner

import marl_security as ms
from marl_security.agents.scripted import Plan
from marl_security.base.seeds import Seed
from marl_security.cli.main import app
from marl_security.envs.catalogue import make_game
from marl_security.evaluation.matchups import match
from marl_security.jobs.park_import import park_example, park_import
from marl_security.jobs.park_plan import park_plan
from marl_security.jobs.park_predict import park_clusters, park_predict
from marl_security.parks import trees
from marl_security.parks.entropy import MaxEntropyRoutes
from marl_security.parks.experts import with_expert_labels
from marl_security.parks.flow import NO_WAY, best_efforts
from marl_security.parks.gaussian_process import GaussianProcess, poisson_weights
from marl_security.parks.hidden_attacks import HiddenAttacks, posterior, smooth
from marl_security.parks.history import History
from marl_security.parks.later_periods import auc, findings_per_km
from marl_security.parks.park import OPEN, Park
from marl_security.parks.raids import Raids, unopposed
from marl_security.parks.schedule import SchedulePolicy
from marl_security.parks.streets import relative_speed
from marl_security.parks.worth import Worth

ROOT = Path(__file__).parents[1]
KAGWENE = ROOT.parent / "shared/data/parks/kagwene"
LINE = np.array([[0, NO_WAY, 1], [1, 0, 2], [2, 1, NO_WAY]])  # stay, left, right
FAST = {"effort": "raid", "days": 4}


@pytest.fixture(scope="module")
def park(tmp_path_factory):
    """The example in large cells, with much steep ground."""
    folder = tmp_path_factory.mktemp("park")
    park_example(out=folder / "files")
    changes = {"cell": 700, "steps": 14, "max_slope": 16, "name": "<b>$A$ & B"}
    park_import(folder / "files/park.yaml", changes, out=folder / "park")
    return folder / "park"


@pytest.fixture(scope="module")
def prediction(park):
    park_clusters(park, out=park.parent / "clusters")
    form = park.parent / "clusters/scores.csv"
    with pytest.raises(ms.InputError, match="line 2, score: missing"):
        park_predict(park, {"scores": form}, out=park.parent / "risk")
    table = pd.read_csv(form)
    table.assign(score=table.cluster % 8).to_csv(form, index=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(trees, "TREES", 30)
        return park_predict(park, {"scores": form}, out=park.parent / "risk")


def test_nothing_seen_lowers_the_prior_as_published():
    assert posterior(np.array(0.4), np.array(0.5), np.array(False)) == pytest.approx(0.25)


def test_beliefs_match_a_sum_over_all_histories():
    random = np.random.default_rng(0)
    chances, detection = random.random((2, 3, 1)), random.random((3, 1))
    found, first = np.array([[False], [True], [False]]), chances[:, 0, 0]
    start, total, both = first[0] / (1 - first[1] + first[0]), 0, np.zeros(3)
    for path in map(np.array, itertools.product([0, 1], repeat=4)):
        attack = np.append(start, chances[path[:-1], range(3), 0])
        seen = path[1:] * detection[:, 0]
        weight = (
            np.where(path, attack, 1 - attack).prod() * np.where(found.T, seen, 1 - seen).prod()
        )
        total, both = total + weight, both + weight * path[:-1] * path[1:]
    assert smooth(chances, detection, found).pairs[1, :, 0] == pytest.approx(both / total)


def test_capture_recovers_attacks_and_detection_where_effort_misleads():
    random = np.random.default_rng(0)
    features = random.normal(size=(1500, 2))
    chance = expit(features[:, 0] - 1)
    effort = random.exponential(np.exp(features[:, 1] - features[:, 0]), (8, 1500))
    found = random.random(effort.shape) < chance * -np.expm1(-0.8 * effort)
    history = History(features, effort, found, sparse.eye_array(1500), np.zeros(1500, int), None)
    model = HiddenAttacks(history)
    assert model.rate == pytest.approx(0.8, rel=0.2)
    assert abs(model.scores(history) - chance).mean() < 0.04


def test_poisson_weights_equal_scikit_learns():
    random = np.random.default_rng(0)
    bases, expected = random.normal(size=(300, 4)), random.exponential(size=300)
    counts = random.poisson(expected * np.exp(bases @ [1, -0.5, 0, 0.2]))
    theirs = PoissonRegressor(alpha=1 / expected.sum(), fit_intercept=False, tol=1e-9)
    theirs.fit(bases, counts / expected, expected)
    assert poisson_weights(bases, counts, expected)[0] == pytest.approx(theirs.coef_, abs=1e-4)


def test_the_gaussian_process_finds_a_curve_and_a_haunt_that_no_feature_shows():
    random, places = np.random.default_rng(0), 250.0 * np.indices((30, 30)).reshape(2, -1).T
    features = np.column_stack([random.normal(size=(900, 2)), np.zeros(900)])
    haunt = np.exp(-((places - 2000) ** 2).sum(axis=1) / 2e6)
    chance = 0.05 + 0.2 * np.exp(-(features[:, 0] ** 2)) + 0.4 * haunt
    effort = random.exponential(np.exp(features[:, 1]), (12, 900))
    found = random.random(effort.shape) < chance * -np.expm1(-effort)
    history = History(features, effort, found, None, None, places)
    model = GaussianProcess(history, -np.expm1(-effort), Seed("0"))
    assert abs(model.scores(history) - chance).mean() < abs(chance - chance.mean()).mean() / 2.5


def test_expert_labels_go_to_unpatrolled_cells():
    effort, found = np.array([[1.0, 1, 0, 0, 0]]), np.array([[True] + [False] * 4])
    history = History(np.arange(5.0)[:, None], effort, found, None, None, None)
    examples = with_expert_labels(history, np.array([9, 9, 6, 5, 0]), Seed("0"))
    assert examples.positives[:, 0].tolist() == [0, 2]
    assert examples.negatives[0, 0] == 1 < examples.negatives[1, 0]
    assert len(examples.negatives) == 2


def test_auc_and_findings_per_km():
    random = np.random.default_rng(0)
    scores, labels = random.integers(5, size=200), random.random(200) < 0.3
    assert auc(scores, labels, np.arange(200)).mean == pytest.approx(roc_auc_score(labels, scores))
    rates = findings_per_km(*np.array([[[1, 2, 3]], [[5, 5, 2]], [[1, 0, 3]]]))
    assert (rates["high"].mean, rates["low"].mean) == (1.5, 0.1)


def test_every_predictor_learns_and_the_risk_map_serves_as_density(park, prediction):
    assert max(prediction["fitted_periods"]) < min(prediction["tested_periods"])
    assert len(prediction["models"]) == 10
    for name, model in prediction["models"].items():
        assert model["auc"]["mean"] > 0.55, name
    rates = prediction["models"][prediction["model"]]["findings_per_km"]
    assert rates["high"]["mean"] > 1.5 * rates["low"]["mean"]
    game = make_game(park / "game.yaml", {"density": prediction["risk"]})
    with rasterio.open(prediction["risk"]) as file:
        assert np.array_equal(game.settings.density, np.nan_to_num(file.read(1)))


def test_the_published_maximum_entropy_routes():
    routes = MaxEntropyRoutes(LINE, np.array([0]), 4, np.array([2.5, 2, 0.5]))

    def chance(path):
        steps = enumerate(itertools.pairwise(map(int, path)))
        ranger = np.array([0])
        return np.prod(
            [routes.chances(t, ranger, np.array([a]))[0, LINE[a] == b] for t, (a, b) in steps]
        )

    assert [*map(chance, ("01210", "01110", "00000"))] == pytest.approx(
        [1 / 2, 4 / 27, 1 / 54], 1e-3
    )
    assert routes.entropy == pytest.approx(1.647918, abs=1e-4)


@pytest.mark.parametrize(("top", "best"), [(0.6, 0.65), (0.9, 0.9)])
def test_the_published_flow_plans(top, best):
    worth = Worth(np.array([0.4, 0.8]), np.array([[0, 0.3, 0.5], [0, 0, 0], [0, 0.35, top]]))
    plan = best_efforts(LINE, np.array([1]), 2, worth, gap=0)
    assert (plan.value, plan.effort.sum()) == pytest.approx((best, 3))


@settings(max_examples=10)
@given(st.integers(0, 10**6), st.integers(2, 5))
def test_the_flow_plan_matches_a_search_over_routes_and_levels(seed, steps):
    worth = Worth(np.array([0.45, 1.3]), np.random.default_rng(seed).random((3, 3)))
    paths = [(0, *p, 0) for p in itertools.product(range(3), repeat=steps - 1)]
    visits = np.array([np.bincount(p, minlength=3) for p in paths if abs(np.diff(p)).max() < 2]).T
    lows, highs = np.append(0, worth.thresholds * 1.02), np.append(worth.thresholds * 0.98, 9)
    best = max(
        worth.values[range(3), levels].sum()
        for levels in map(list, itertools.product(range(3), repeat=3))
        if linprog(
            0 * visits[0], [*visits, *-visits], [*highs[levels], *-lows[levels]], [visits[0] > 0], 1
        ).success
    )
    plan = best_efforts(LINE, np.array([0]), steps, worth, gap=0)
    assert plan.value == pytest.approx(best)
    routes = MaxEntropyRoutes(LINE, np.array([0]), steps, plan.effort)
    assert routes.effort == pytest.approx(plan.effort, abs=2e-3)


def test_a_raid_is_scored_as_the_game_plays_it_and_none_is_better(backend):
    density = [[0.2, 0.9, 0.4], [0.7, 0.1, 1.0]]
    definition = {"density": density, "post": [1, 1], "entries": [0, 0], "horizon": 4, "snares": 2}
    game = make_game(definition | {"trigger_scale": 0.5})
    moves = np.array([[[1, 3, 2, 4]], [[4, 1, 3, 2]], [[3, 4, 0, 0]]])
    raids = Raids(game.board, np.array([[[4, 1, 0, 3, 4]], [[4, 5, 2, 1, 4]], [[4, 3, 4, 4, 4]]]))
    figure, (actions,) = raids.best()
    players = SchedulePolicy(game, 0, moves), Plan(game, 1, actions)
    played = match(game, players, 20_000, Seed("0"), backend)
    assert played.mean == pytest.approx(figure.mean, abs=4 * played.stderr)
    plans = [
        p for p in itertools.product([0, 2, 4, 5, 7, 9], repeat=4) if sum(a > 4 for a in p) < 3
    ]
    assert figure.mean == pytest.approx(min(raids.value(0, plan) for plan in plans))
    assert unopposed(game.board).mean == pytest.approx(-2 * (2 - 0.55**3 - 0.55**2))


def check_routes(folder, plan, hours):
    """From the GPX file alone, read by another library, and timed again."""
    park = Park.load(folder)
    to_metres = Transformer.from_crs(4326, park.grid.crs, always_xy=True).transform
    tracks = gpxpy.parse((plan / "routes.gpx").read_text()).tracks
    features = json.loads((plan / "routes.geojson").read_text())["features"]
    for track, feature in zip(tracks, features, strict=True):
        degrees = [[point.longitude, point.latitude] for point in track.segments[0].points]
        assert degrees == feature["geometry"]["coordinates"]
        line = shapely.LineString(np.column_stack(to_metres(*np.transpose(degrees))))
        post = park.posts[(feature["properties"]["ranger"] - 1) % len(park.posts)]
        assert np.allclose([line.coords[0], line.coords[-1]], post, rtol=0, atol=0.1)
        assert park.boundary.contains(line)
        dense = shapely.get_coordinates(line.segmentize(3)).T
        assert (park.ground.flat[park.grid.cell_at(*dense)] == OPEN).all()
        assert (park.pixels.flat[park.fine.cell_at(*dense)] == OPEN).all()
        path = shapely.get_coordinates(line.segmentize(1.42 * park.fine.cell))[1:-1]
        metres = np.hypot(*np.diff(path, axis=0).T) + 1e-9
        rise = np.diff(park.elevation.flat[park.fine.cell_at(*path.T)])
        at_best = (metres / 1000 / park.speed / relative_speed(rise / metres)).sum()
        assert 0.9 * at_best <= feature["properties"]["hours"] <= hours
    return [feature["properties"] for feature in features]


@pytest.mark.parametrize(
    ("policy", "changes"),
    [
        (None, {"hours": 3}),
        ("hotspot", {"hours": 4}),
        ("walk", {"env.return_to_post": False, "env.attacker_chooses_entry": True, "hours": 2}),
    ],
)
def test_routes_stay_on_open_ground_and_are_home_in_time(park, tmp_path, policy, changes):
    report = park_plan(park, FAST | changes, out=tmp_path, policy=policy, seed=1)
    routes = check_routes(park, tmp_path, changes["hours"])
    assert len(routes) == 16
    assert report["mean_km"] > 1
    assert report["worst_case"]["mean"] >= report["unopposed"]["mean"] - 1e-4
    page = (tmp_path / "map.html").read_text()
    assert "&lt;b&gt;$A$ &amp; B" in page
    assert not re.search(r"https?:|src=", page)


def test_a_long_day_is_split_into_loops_from_the_post(park, tmp_path):
    changes = FAST | {"steps": 9, "loops": 2, "hours": 24}
    report = park_plan(park, changes, out=tmp_path, seed=0)
    table = pd.read_csv(tmp_path / "routes.csv").query("ranger == 1")
    away = (table[["row", "column"]] != table[["row", "column"]].iloc[0]).any(axis=1)
    assert set(table.step[away]) == {1, 2, 3, 5, 6, 7}
    assert report["turned_back"] == 0


def test_schedules_repeat_only_with_a_seed(park, tmp_path):
    def routes(name, seed):
        park_plan(park, FAST, out=tmp_path / name, policy="uniform", seed=seed)
        return (tmp_path / name / "routes.csv").read_text()

    assert routes("a", 5) == routes("b", 5)
    assert routes("c", None) != routes("d", None)


def test_the_flow_plan_follows_any_predictor(park, prediction, tmp_path):
    loaded = Park.load(park)
    post = np.array(divmod(loaded.post_cells[0], loaded.grid.columns))
    wanted = (abs(np.indices(loaded.grid.shape).T - post).sum(axis=2).T == 2) & (
        loaded.ground == OPEN
    )
    changes = FAST | {"steps": 4, "days": 60}
    park_plan(park, changes, out=tmp_path / "a", risk=lambda km: wanted * (km > 1), seed=0)
    table = pd.read_csv(tmp_path / "a/routes.csv").query("ranger == 1 and step == 2")
    assert wanted[table.row, table.column].mean() > 0.4
    for name, risk in (("b", prediction["folder"]), ("c", prediction["risk"])):
        flow = park_plan(park, changes, out=tmp_path / name, risk=risk, seed=0)["flow"]
        assert flow["gap"] <= 0.01
        assert flow["value_as_drawn"]["mean"] > 0.75 * flow["value"]["mean"]


def test_a_policy_for_another_map_is_refused(park, tmp_path):
    with pytest.raises(ms.InputError, match="not this park's"):
        park_plan(park, FAST, out=tmp_path, policy="patrol-5x5")


def test_a_missing_extra_says_how_to_install_it(tmp_path):
    program = "import sys; sys.modules['rasterio'] = None; import marl_security.__main__"
    words = ["park", "example", "--out", tmp_path]
    done = subprocess.run([sys.executable, "-c", program, *words], capture_output=True, text=True)
    assert done.returncode == 2
    assert "pip install '.[parks]'" in done.stderr


@pytest.mark.skipif(not KAGWENE.is_dir(), reason="the real files are not here")
def test_kagwene_goes_from_its_files_to_gpx(tmp_path, monkeypatch):
    monkeypatch.chdir(KAGWENE)
    for line in (
        "import boundary_utm32n.geojson elevation=elevation.tif rasters=waterdist.tif cell=250 "
        f"classes=vegetation.asc sightings=gorilla_nests_utm32n.csv crs=32632 --out {tmp_path}/a",
        f"plan {tmp_path}/a steps=16 --effort raid --days 10 --seed 0 --out {tmp_path}/b",
    ):
        result = CliRunner().invoke(app, ["park", *line.split()], catch_exceptions=False)
        assert "Wrote" in result.stdout
    assert min(route["km"] for route in check_routes(tmp_path / "a", tmp_path / "b", 8)) > 1


@pytest.mark.slow
def test_a_trained_teams_exported_routes_meet_the_panel(park, tmp_path, tiny_effort):
    changes = {"env": park / "game.yaml", "method.steps": 20_000, "evaluation": None}
    ms.train("patrol-park", changes, out=tmp_path / "run")
    report = park_plan(park, out=tmp_path / "plan", policy=tmp_path / "run", seed=0)
    check_routes(park, tmp_path / "plan", 8)
    assert report["worst_case"]["mean"] <= report["attack"]["raid"]["mean"]


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="it needs Chromium")
def test_the_map_page_works_in_a_browser(park, tmp_path):
    park_plan(park, FAST, out=tmp_path / "plan", policy="hotspot")
    flags = "--headless --no-sandbox --disable-background-networking --dump-dom".split()  # noqa: SIM905
    offline = ["--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={tmp_path}/profile"]
    line = ["chromium", *flags, *offline, (tmp_path / "plan/map.html").as_uri()]
    page = subprocess.run(line, capture_output=True, text=True, check=True).stdout
    assert (page.count('class="route"'), page.count('class="route off"')) == (4, 12)
