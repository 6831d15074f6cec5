import csv
import json
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.special import softmax

from marl_security import solvers
from marl_security.cli.main import main
from marl_security.solvers.logit_path import qre

HEADER = "target,defender_covered,defender_uncovered,attacker_covered,attacker_uncovered\n"
FILES = {
    "targets.csv": HEADER + "=A1,4,-8,-2,10\nb,3,-6,-2,8\nc,2,-3,-1,5\nd,1,-1,-1,1\n",
    "twice.csv": HEADER + "a,4,-8,-2,10\nA,3,-6,-2,8\n",
    "sexes.csv": ",football,film\nfootball,(2,1),(0,0)\nfilm,(0,0),(1,2)\n",
    "attacks.csv": "target,utility,attacks\na,3,70\nb,1,25\nc,-2,5\n",
    "systems.csv": "system,value,configuration,cost,score\n"
    "a,10,x,0,3\na,10,y,3,2\nb,9,y,0,2\nb,9,z,2,1\nc,6,x,2,3\nc,6,z,0,1\nd,4,x,1,3\n"
    "d,4,y,2,2\nd,4,z,0,1\ne,2,y,3,2\ne,2,z,0,1\nf,1,x,2,3\nf,1,z,0,1\n",
    "drivers.csv": "place,count\nC,2\nB,1\n",
    "riders.csv": "origin,destination,time,value\nC,B,0,20\nC,B,0,30\nB,C,0,10\nB,A,0,20\n"
    "B,B,1,20\nC,B,1,100\nC,A,1,100\nC,A,1,90\nC,A,1,80\n",
    "roads.csv": "origin,destination,distance\nA,C,2\n",
}
PRICE = "price drivers.csv riders.csv --distances roads.csv --cost 10 --exit-cost 5"
BAD_COMMANDS = {
    "solve absent.csv": "absent.csv: No such file",
    "solve targets.csv": "Say how many --resources",
    "solve targets.csv --resources -1": "--resources: give a number of 0 or more",
    "solve targets.csv --resources 1 --concept nash": "takes stackelberg or qre",
    "solve targets.csv --resources 1 --out sexes.csv": "already exists",
    "solve targets.csv --resources 1 --attacker sexes.csv": "line 1: not JSON",
    "solve twice.csv --resources 1": "line 3, target: 'A' is listed twice",
    "solve sexes.csv --concept stackleberg": "Did you mean 'stackelberg'?",
    "solve sexes.csv --days 3": "--days does not apply to a matrix or tree",
    "solve sexes.csv --concept qre --all": "--all does not apply",
    "fit attacks.csv --model suqr": "There is no column 'coverage'",
    "fit attacks.csv --game targets.csv": "line 2, target: 'a' is not in targets.csv",
    "fit attacks.csv --resources 1": "Name it with --game",
    "deceive systems.csv --method rule": "The rule is for a naive attacker",
    "deceive targets.csv": "no line near the top names the columns system",
    PRICE: "there is no distance from 'C' to 'B'",
    PRICE + " --distance 1 --periods 99999": "The limits are",
}


@pytest.fixture
def command(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        Path(name).write_text(text)

    def run(line, status=0):
        monkeypatch.setattr(sys, "argv", ["marl-security", *line.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        out, error = capsys.readouterr()
        assert stop.value.code == status, error
        return json.loads(out) if "--json" in line else out + error

    return run


def rows_of(name):
    return list(csv.DictReader(Path(name).read_text().splitlines()))


@pytest.mark.parametrize(("line", "message"), BAD_COMMANDS.items())
def test_bad_input_gets_one_plain_message(line, message, command):
    assert message in command(line, status=2)


def test_each_concept_of_a_matrix(command):
    answer = command("solve sexes.csv --all --json")
    assert [found["value"] for found in answer["equilibria"]] == pytest.approx([2, 1, 2 / 3])
    assert (answer["value"], answer["strategies"], answer["regret"]) == (2, [[1, 0], [1, 0]], 0)
    for options, words in {
        "--all": "plays football (0.6667), film (0.3333)",
        "--concept pure": "Pure equilibria: 2",
        "--concept dominance": "No action is dominated",
        "--concept minimax": "Row player gets 0.666667 (exact)",
        "--concept correlated": "Chance",
        "--concept stackelberg": "Row player gets 2 (exact)",
        "--lambda 0": "Row player gets 0.75 (exact)",
    }.items():
        assert words in command(f"solve sexes.csv {options}")


def test_coverage_and_days_are_written_with_names_as_text(command):
    answer = command("solve targets.csv --resources 2 --out coverage.csv --json")
    assert (answer["value"], answer["method"]) == (pytest.approx(2 / 3), "greedy")
    assert rows_of("coverage.csv")[0]["target"] == "'=A1"
    command("solve targets.csv --resources 2 --days 30 --out days.csv")
    assert [row["resource"] for row in rows_of("days.csv")] == ["1", "2"] * 30
    draws = [
        command(f"solve targets.csv --resources 2 --days 60 --json {seed}")["assignments"]
        for seed in ("", "", "--seed 1", "--seed 1")
    ]
    assert draws[0] != draws[1] != draws[2] == draws[3]


def test_targets_as_people_save_them(command):
    text = FILES["targets.csv"].replace(",", ";").replace("_", " ").replace("-8", "-8,0")
    Path("saved.csv").write_text("Our targets\n\n" + text.upper().replace("\n", ";\r\n"))
    clean, saved = (command(f"solve {n}.csv --resources 1 --json") for n in ("targets", "saved"))
    assert saved["strategies"] == clean["strategies"]


def test_an_attacker_is_fitted_and_then_met(command):
    rationality = command("fit attacks.csv --json")["parameters"]["rationality"]
    assert rationality["mean"] == pytest.approx(0.523057, abs=1e-6)
    generator, lines = np.random.default_rng(0), ["round,target,coverage,attacks"]
    appeal = 0.37 * np.array([10, 8, 5, 1]) + 0.15 * np.array([-2, -2, -1, -1])
    for number, coverage in enumerate(generator.random((40, 4)) / 2):
        attacks = generator.multinomial(500, softmax(appeal - 9.85 * coverage))
        rows = zip(("=A1", "b", "c", "d"), coverage, attacks, strict=True)
        lines += [f"{number},{name},{share},{count}" for name, share, count in rows]
    Path("records.csv").write_text("\n".join(lines))
    assert "SUQR has the lower AIC" in command("fit records.csv --game targets.csv --out him.json")
    fitted = command("fit records.csv --game targets.csv --resources 1 --json")
    means = [own["mean"] for own in fitted["parameters"].values()]
    assert means == pytest.approx([-9.85, 0.37, 0.15], rel=0.05, abs=0.1)
    met = command("solve targets.csv --resources 1 --attacker him.json --json")
    assert met == fitted["solution"]
    coverage, attack = map(np.array, met["strategies"])
    assert attack == pytest.approx(softmax(appeal - 9.85 * coverage), abs=0.02)


def test_payoffs_are_learned_from_plays_with_and_without_features(command):
    Path("game.csv").write_text(",north,south\nnorth,0,-b\nsouth,-a,0\n")
    generator, lines = np.random.default_rng(0), ["defender,attacker,rain,count"]
    for rain in (0, 10, 20, 30):
        row, column = qre([[0, -1 - 0.05 * rain], [-3, 0]]).strategies
        counts = generator.multinomial(100_000, np.outer(row, column).ravel())
        pairs = ("north,north", "north,south", "South,north", "south,south")
        lines += [f"{pair},{rain},{count}" for pair, count in zip(pairs, counts, strict=True)]
    Path("plays.csv").write_text("\n".join(lines))
    Path("dry.csv").write_text("\n".join(lines[:5]))
    found = command("fit plays.csv --game game.csv --features rain --json")["parameters"]
    for name, truth in {"a": 3, "a*rain": 0, "b": 1, "b*rain": 0.05}.items():
        assert abs(found[name]["mean"] - truth) < 3.5 * found[name]["stderr"] < 0.15
    dry = command("fit dry.csv --game game.csv --json")
    assert np.array(dry["payoffs"]) == pytest.approx(np.array([[0, -1], [-3, 0]]), abs=0.1)
    blank = command("fit dry.csv --json")
    assert [own["interval"] for own in blank["parameters"].values()] == [None] * 4
    assert np.array(blank["strategies"]) == pytest.approx(np.array(dry["strategies"]), abs=1e-4)
    assert "cannot settle the open ones" in command("fit dry.csv")


def test_systems_are_disguised(command):
    assert "gets 7 (exact)" in command("deceive systems.csv --budget 3 --out shown.csv")
    assert sum(float(row["cost"]) for row in rows_of("shown.csv")) <= 3
    assert command("deceive systems.csv --budget 3 --attacker naive --json")["value"] == -5


def test_rides_are_priced(command):
    answer = command(PRICE + " --distance 1 --json")
    ours, myopic = answer["spatio_temporal"], answer["myopic"]
    assert ours["riders"]["price"] == [55, 55, 0, 70, 20, 75, 80, 80, 80]
    assert (ours["welfare"], myopic["welfare"]) == (215, 25)
    assert ours["drivers"]["gain"] == ours["drivers"]["replanned_gain"] == [0, 0, 0]
    assert min(myopic["drivers"]["replanned_gain"]) > 0
    assert re.search(r"Welfare +215 +25", command(PRICE + " --distance 1 --out rides"))
    assert [row["earnings"] for row in rows_of("rides/drivers.csv")[:3]] == ["50"] * 3


def test_each_exported_name_exists():
    assert all(getattr(solvers, name).__name__ == name for name in solvers.__all__)
