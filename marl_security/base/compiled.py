"""Numba decorators, with a disk cache that follows the sources."""

import hashlib
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, cast

import numba
from numba.extending import register_jitable
from platformdirs import user_cache_path

_CONFIG: Any = numba.config
# Nothing compiled here allocates, so reference counting (`_nrt`) is off.
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy"}
_IMPORT = re.compile(rb"^from marl_security\.([\w.]+) import", re.MULTILINE)


@cache
def _cache_folder(module: Path) -> Path:
    """Numba misses edits to a called function in another file, so key on those it may call."""
    package, sources, waiting = Path(__file__).parents[1], {}, [module, Path(__file__)]
    while waiting:
        if (path := waiting.pop()) in sources or not path.is_file():
            continue
        sources[path] = path.read_bytes()
        if b"base.compiled import" in sources[path]:
            for name in _IMPORT.findall(sources[path]):
                home = package.joinpath(*name.decode().split("."))
                waiting += [home.with_suffix(".py"), *home.glob("*.py")]
    digest = hashlib.sha256(b"".join(sorted(sources.values())))
    root = _CONFIG.CACHE_DIR or user_cache_path("marl-security")
    return Path(root) / "numba" / digest.hexdigest()[:16]


def rule[Function: Callable[..., Any]](function: Function) -> Function:
    """A plain function that kernels may call."""
    return cast(Function, register_jitable(forceinline=True, **_OPTIONS)(function))


def kernel[Function: Callable[..., Any]](function: Function, nogil: bool = True) -> Function:
    """A compiled loop that lets other threads run meanwhile. It may not allocate."""
    users_folder = _CONFIG.CACHE_DIR
    _CONFIG.CACHE_DIR = str(_cache_folder(Path(function.__code__.co_filename)))
    try:
        compile_ = numba.njit(cache=True, nogil=nogil, fastmath={"contract"}, **_OPTIONS)
        return cast(Function, compile_(function))
    finally:
        _CONFIG.CACHE_DIR = users_folder


def short_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """A kernel that ends sooner than a waiting thread would wake, and so keeps the lock."""
    return kernel(function, nogil=False)
