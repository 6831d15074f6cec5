"""A run's checkpoint: one safetensors file, replaced atomically.

It is a policy file that holds every policy in the job's state, with the rest of that state as more
arrays and as JSON in the header.
"""

import json
import threading
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from marl_security.agents.mixtures import Mixture
from marl_security.agents.policy_file import PolicyFile, encode_policies
from marl_security.base.errors import InputError
from marl_security.base.files import write_atomically
from marl_security.tracking.snapshots import Snapshot

CHECKPOINT_FILE = "checkpoint.safetensors"
CHECKPOINT_VERSION = 3
HEADER_KEY = "checkpoint"


class Checkpoints:
    """Saves the objects that it follows, every `period` seconds and when `stop` is set."""

    def __init__(self, run: Path, period: float, stop: threading.Event) -> None:
        self.path, self.period, self.stop = run / CHECKPOINT_FILE, period, stop
        self._followed: dict[str, Any] = {}
        self._saved, self._snapshot = self._read() if self.path.exists() else ({}, Snapshot())
        self._last = time.monotonic()

    def follow(self, name: str, part: Any) -> None:
        """If the file holds a part of this name, `part` takes its state."""
        if name in self._saved:
            try:
                self._snapshot.restore(self._saved.pop(name), part)
            except InputError:
                raise
            except (AttributeError, LookupError, RuntimeError, TypeError, ValueError) as error:
                raise self._unusable(f"its {name} does not fit this job ({error})") from error
        if not self._saved:
            self._snapshot = Snapshot()
        self._followed[name] = part

    @contextmanager
    def following(self, name: str, part: Any) -> Iterator[None]:
        self.follow(name, part)
        yield
        del self._followed[name]

    def offer(self, now: bool = False) -> None:
        """Call it where the state is whole. After a stop it saves and raises KeyboardInterrupt."""
        is_stopping = self.stop.is_set()
        if now or is_stopping or time.monotonic() - self._last >= self.period:
            self._write()
            self._last = time.monotonic()
        if is_stopping:
            raise KeyboardInterrupt

    def _write(self) -> None:
        snapshot = Snapshot()
        parts = {name: snapshot.capture(part) for name, part in self._followed.items()}
        roles = [policy.role for policy in snapshot.policies]
        teams = [[p for p in snapshot.policies if p.role == role] for role in sorted({*roles})]
        mixtures = [Mixture(team[0].game, team, np.ones(len(team))) for team in teams]
        tensors, header = encode_policies(mixtures[0].game, mixtures) if mixtures else ({}, {})
        tensors |= {f"state/{place}": array for place, array in enumerate(snapshot.arrays)}
        content = {"parts": parts, "roles": roles, "arrays": len(snapshot.arrays)}
        header[HEADER_KEY] = json.dumps({"version": CHECKPOINT_VERSION, **content})
        header["checksum"] = _checksum(header[HEADER_KEY], tensors)
        write_atomically(self.path, save(tensors, header))

    def _read(self) -> tuple[dict[str, Any], Snapshot]:
        try:
            with safe_open(self.path, "numpy") as file:
                header, names = file.metadata(), file.keys()
                tensors = {name: file.get_tensor(name) for name in names}
            content = json.loads(header[HEADER_KEY])
            if content["version"] not in range(1, CHECKPOINT_VERSION + 1):
                raise self._unusable("a later release wrote it, so upgrade marl-security")
            if header["checksum"] != _checksum(header[HEADER_KEY], tensors):
                raise self._unusable("it is damaged")
            if content["version"] < 3:
                _from_earlier_panel(content["parts"])
            arrays = [tensors[f"state/{place}"] for place in range(content["arrays"])]
            roles = content["roles"]
            members = {r: iter(PolicyFile(self.path).policy(r).members) for r in {*roles}}
            return content["parts"], Snapshot(arrays, [next(members[role]) for role in roles])
        except InputError:
            raise
        except (SafetensorError, LookupError, TypeError, ValueError, RecursionError):
            raise self._unusable("it is damaged") from None

    def _unusable(self, reason: str) -> InputError:
        run = self.path.parent
        return InputError(f"{self.path}: {reason}. Or begin a new run with start_from={run}.")


def _from_earlier_panel(parts: dict[str, Any]) -> None:
    """It had other members, so it keeps what they found and begins its stage again."""
    if "panel" in parts:
        parts["panel"][-2:] = 0, ["list"]  # `part` and `searches`


def _checksum(text: str, tensors: dict[str, np.ndarray]) -> str:
    total = zlib.crc32(text.encode())
    for name in sorted(tensors):
        total = zlib.crc32(tensors[name].reshape(-1).view(np.uint8).data, total)
    return str(total)
