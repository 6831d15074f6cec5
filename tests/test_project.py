import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "marl_security"
LAYERS = re.findall(r"^\| `(\w+)` \|", (ROOT / "docs/architecture.md").read_text(), re.MULTILINE)


@pytest.mark.parametrize("folder", sorted({path.parent.name for path in PACKAGE.glob("*/*.py")}))
def test_a_folder_imports_only_from_those_above_it(folder):
    imported = {
        node.module.split(".")[1]
        for path in (PACKAGE / folder).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("marl_security.")
    }
    assert imported <= ({folder} if folder == "solvers" else {*LAYERS[: LAYERS.index(folder) + 1]})
