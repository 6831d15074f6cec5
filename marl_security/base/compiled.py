"""Numba decorators, with a disk cache that follows the sources."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable
from platformdirs import user_cache_path

Function = TypeVar("Function", bound=Callable[..., Any])

_CONFIG: Any = numba.config
# Nothing compiled here allocates, so reference counting (`_nrt`) is off.
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy"}


@cache
def _cache_folder() -> Path:
    """Numba misses edits to a called function in another file, so key on all compiled sources."""
    digest = hashlib.sha256(Path(__file__).read_bytes())
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        source = path.read_bytes()
        if b"base.compiled import" in source:
            digest.update(source)
    root = _CONFIG.CACHE_DIR or user_cache_path("marl-security")
    return Path(root) / "numba" / digest.hexdigest()[:16]


def rule(function: Function) -> Function:
    """A plain function that kernels may call."""
    return cast(Function, register_jitable(forceinline=True, **_OPTIONS)(function))


def kernel(function: Function, nogil: bool = True) -> Function:
    """A compiled loop that lets other threads run meanwhile. It may not allocate."""
    users_folder = _CONFIG.CACHE_DIR
    _CONFIG.CACHE_DIR = str(_cache_folder())
    try:
        compile_ = numba.njit(cache=True, nogil=nogil, fastmath={"contract"}, **_OPTIONS)
        return cast(Function, compile_(function))
    finally:
        _CONFIG.CACHE_DIR = users_folder


def short_kernel(function: Function) -> Function:
    """A kernel that ends sooner than a waiting thread would wake, and so keeps the lock."""
    return kernel(function, nogil=False)
