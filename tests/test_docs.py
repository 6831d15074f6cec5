"""The manual's examples, in order. Only their budgets are cut."""

import json
import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest
from conftest import TINY_RUN
from samples import UTM, park_files, tables, write_all

from marl_security.cli.main import main

ROOT = Path(__file__).parents[1]
PAGES = {path.stem: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
ELSEWHERE = "gpu", "rllib"  # they need a card or their own environment, and have their own tests
FEW = {"method.rounds": 6, "method.fineness": 1, "evaluation.effort": "quick"}
BUDGETS = {
    "demo": {key: value for key, value in TINY_RUN.items() if key != "env"},
    "audit-regret": {"method.rounds": 1000, "method.seeds": 2},
    "audit-budgeted": {"method.rounds": 10, "method.seeds": 2},
    "sensors": {"method.rounds": 6, "method.recovery": 6, "method.sweeps": 5},
    "collusion": {"method.seeds": 2, "method.periods": 2000},
    "forest-1v1": FEW,
    "patrol-park": {"method.steps": 20_000, "evaluation": None},
    "examples/inspection.yaml": {"method.steps": 5000},
}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[page].read_text(), re.DOTALL)


def commands(page):
    lines = (
        "".join(blocks(page, "sh"))
        .replace("\\\n", "")
        .replace("make demo", "marl-security train demo")
    )
    lines = [shlex.split(line, comments=True) for line in lines.splitlines()]
    return [words for words in lines if words[:1] == ["marl-security"]]


def files_for(page):
    """The files that a page tells of, with its own examples where it shows them."""
    files, park, shown = tables(), park_files(), iter(blocks(page, "text"))
    files |= {"plot.csv": files["trees.csv"], "boundary.geojson": park["park.geojson"]}
    files |= {"dem.tif": park["dem.tif"], "nests.csv": park["posts.csv"]}
    del files["poacher.json"]  # a page makes its own
    files["map.csv"] = "0.1,0.4,0.9,0.3,0.2\n" * 5
    files["poker.efg"] = files["game.efg"]
    files["plays.csv"] = "row,column,rain,price,count\n" + "".join(
        f"{row},{column},{n % 3},{n % 5},{1 + n % 7}\n"
        for n, (row, column) in enumerate(
            [(r, c) for r in ("north", "south") for c in ("north", "south")] * 8
        )
    )
    names = {
        "solvers": ["game.csv", "targets.csv"],
        "fitting": ["game.csv"],
        "deception": ["systems.csv"],
    }
    return files | dict(zip(names.get(page, []), shown, strict=False))


@pytest.mark.parametrize(
    "page", [p for p in PAGES if p not in ELSEWHERE and (commands(p) or blocks(p, "python"))]
)
def test_a_pages_examples_run(page, tmp_path, monkeypatch, tiny_effort, capsys):
    monkeypatch.chdir(tmp_path)
    write_all(tmp_path, files_for(page))
    shutil.copytree(ROOT / "examples", "examples")
    monkeypatch.syspath_prepend(tmp_path)
    for words in commands(page):
        budget = BUDGETS.get(words[2], {}) if words[1] == "train" else {}
        words = [word.replace("EPSG:32632", UTM) for word in words]
        budget = {"days": 2} if words[1:3] == ["park", "plan"] else budget
        cuts = [f"{key}={json.dumps(value)}" for key, value in budget.items()]
        monkeypatch.setattr(sys, "argv", words + cuts)
        with pytest.raises(SystemExit) as stop:
            main()
        assert not stop.value.code, (words, capsys.readouterr().err)
    names = {}
    for block in blocks(page, "python"):
        exec(block, names)


@pytest.mark.parametrize("page", PAGES)
def test_a_pages_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([\w./-]*)#?([\w-]*)\)", PAGES[page].read_text()):
        target = PAGES[page].parent / file if file else PAGES[page]
        assert target.exists(), file
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_games_pages_share_their_headings():
    shared = ["Settings", "Rules", "Observations", "Scripted players", "Methods", "Evaluation"]
    for page in ("patrol", "forest", "audit"):
        assert re.findall(r"^## (.*)", PAGES[page].read_text(), re.MULTILINE)[:6] == shared
