"""Finds the games, configs and agents that ship with the package."""

from pathlib import Path
from typing import Literal

from marl_security.base.errors import InputError, suggestion

Shelf = Literal["envs", "configs", "agents"]

_PACKAGE = Path(__file__).parents[1]
# A wheel holds the three folders inside the package; a checkout holds them beside it.
_ROOT = _PACKAGE / "bundled" if (_PACKAGE / "bundled").is_dir() else _PACKAGE.parent


def bundled(shelf: Shelf) -> dict[str, Path]:
    pattern = "*.safetensors" if shelf == "agents" else "*.yaml"
    return {path.stem: path for path in sorted((_ROOT / shelf).glob(pattern))}


def locate(shelf: Shelf, name: str | Path, folder: Path = Path()) -> Path:
    """The file with this bundled name, or at this path from `folder`."""
    known = bundled(shelf)
    if isinstance(name, str) and name in known:
        return known[name]
    path = folder / Path(name).expanduser()
    if not path.exists():
        mend = suggestion(str(name), known) if known else "Check the path."
        raise InputError(f"{name}: neither a file nor one of the bundled {shelf}. {mend}")
    return path
