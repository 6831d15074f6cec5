"""The wheel alone, away from the checkout, and without the extras' libraries."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
EXTRAS = "geopandas", "pandas", "pyproj", "pyspiel", "rasterio", "shapely", "sklearn", "numba_cuda"


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """Runs code that can import the installed wheel, and our dependencies."""
    folder = tmp_path_factory.mktemp("wheel")
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run(
        [*pip, "wheel", "--no-deps", "--no-build-isolation", ROOT], cwd=folder, check=True
    )
    wheel = next(folder.glob("*.whl"))
    subprocess.run([*pip, "install", "--no-deps", "--target", folder / "site", wheel], check=True)
    start = (
        f"import sys; sys.path.insert(0, 'site'); sys.modules |= dict.fromkeys({EXTRAS});"
        f"import marl_security as ms; assert ms.__file__.startswith({str(folder)!r})\n"
    )

    def run(code):
        line = [sys.executable, "-I", "-c", start + code]
        return subprocess.run(line, cwd=folder, capture_output=True, text=True)

    return run


def command(python, line):
    return python(f"from marl_security.cli.main import main; sys.argv[1:] = {line.split()}; main()")


def test_it_trains_reports_and_plays_a_bundled_agent(python):
    finished = python(
        "ms.train('patrol-5x5', {'method.steps': 5000, 'method.hunts': None, 'evaluation': None});"
        "ms.report('runs');"
        "print(ms.evaluate('patrol-7x7', against='walk', episodes=500)['utility']['mean'])"
    )
    assert finished.returncode == 0, finished.stderr
    assert float(finished.stdout) > 2


def test_it_holds_every_bundled_name(python):
    listed = json.loads(command(python, "list --json").stdout)
    for shelf, suffix in (("envs", "yaml"), ("configs", "yaml"), ("agents", "safetensors")):
        assert set(listed[shelf]) >= {path.stem for path in ROOT.glob(f"{shelf}/*.{suffix}")}


@pytest.mark.parametrize(
    ("line", "extra"),
    [
        ("park example --out files", "parks"),
        ("train leduc", "openspiel"),
        ("train patrol-3x3 --device cuda", "cuda"),
    ],
)
def test_a_missing_extra_says_how_to_install_it(python, line, extra):
    finished = command(python, line)
    assert finished.returncode == 2
    assert f"pip install '.[{extra}]'" in finished.stderr
