"""Turns the state of a running job into JSON, arrays and policies, and back.

A class names in `STATE` the attributes that change as it works. Restoring sets them, in that order,
on an object built afresh from the config. A snapshot can name no class but those in `RECORDS`.
"""

from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
import torch

from marl_security.agents.policy import Policy
from marl_security.base.figures import Figure
from marl_security.envs.game import State
from marl_security.envs.one_shot import Spread
from marl_security.envs.patrol.plans import Route, Stop
from marl_security.learners.critic import Assessment
from marl_security.learners.plan_search import Trial
from marl_security.learners.ppo import Lesson
from marl_security.meta.panel import Candidate
from marl_security.rollouts.decisions import Decisions
from marl_security.rollouts.tape import Episodes, Tape
from marl_security.solvers.sequence_form import Iterate

_PLAYED = Assessment, Decisions, Episodes, Lesson, State, Tape
_FOUND = Candidate, Figure, Iterate, Route, Spread, Stop, Trial
RECORDS: dict[str, Any] = {kind.__name__: kind for kind in (*_PLAYED, *_FOUND)}
_TORCH_STATES = torch.nn.Module, torch.optim.Optimizer


@dataclass
class Snapshot:
    """The JSON refers to arrays and policies by their place in these lists."""

    arrays: list[np.ndarray] = field(default_factory=list)
    policies: list[Policy] = field(default_factory=list)

    def capture(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            return ["scalar", value.dtype.name, value.item()]
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, np.ndarray):
            self.arrays.append(value if value.flags.c_contiguous else value.copy())
            return ["array", len(self.arrays) - 1]
        if isinstance(value, Policy):
            if value not in self.policies:
                self.policies.append(value)
            return ["policy", self.policies.index(value)]
        kind, parts = _taken_apart(value)
        return [kind, *map(self.capture, parts)]

    def restore(self, saved: Any, fresh: Any = None) -> Any:
        """`fresh` is changed in place where others may hold it too."""
        if not isinstance(saved, list):
            return saved
        kind, *parts = saved
        if kind == "scalar":
            return np.dtype(parts[0]).type(parts[1])
        if kind in ("array", "policy"):
            return (self.arrays if kind == "array" else self.policies)[parts[0]]
        if kind == "object":
            for name, part in zip(fresh.STATE, parts, strict=True):
                if (value := self.restore(part, old := getattr(fresh, name))) is not old:
                    setattr(fresh, name, value)
            return fresh
        if kind == "dict":
            pairs = zip(map(self.restore, parts[::2]), parts[1::2], strict=True)
            return {key: self.restore(part, (fresh or {}).get(key)) for key, part in pairs}
        olds = list(fresh) if kind in ("list", "tuple") and isinstance(fresh, list | tuple) else []
        values = list(map(self.restore, parts, olds + [None] * len(parts)))
        return _put_together(kind, values, fresh)


def _taken_apart(value: Any) -> tuple[str, list[Any]]:
    name = type(value).__name__
    if hasattr(value, "STATE"):
        return "object", [getattr(value, attribute) for attribute in value.STATE]
    if RECORDS.get(name) is type(value):
        is_tuple = isinstance(value, tuple)
        return name, list(value) if is_tuple else [getattr(value, f.name) for f in fields(value)]
    if type(value) in (list, tuple):
        return name, list(value)
    if isinstance(value, dict):
        return "dict", [part for pair in value.items() for part in pair]
    if isinstance(value, bytes):
        return "bytes", [value.hex()]
    if isinstance(value, np.random.Generator):
        return "generator", [value.bit_generator.state]
    if isinstance(value, torch.Tensor):
        return "tensor", [value.detach().cpu().numpy()]
    if isinstance(value, torch.Generator):
        return "torch generator", [value.get_state()]
    if isinstance(value, _TORCH_STATES):
        return "torch state", [value.state_dict()]
    raise TypeError(f"A {name} cannot go into a checkpoint. Give its class a STATE.")


def _put_together(kind: str, values: list[Any], fresh: Any) -> Any:
    if kind in ("list", "tuple"):
        return values if kind == "list" else tuple(values)
    if kind == "bytes":
        return bytes.fromhex(values[0])
    if kind == "generator":
        fresh = fresh or np.random.default_rng()
        fresh.bit_generator.state = values[0]
    elif kind == "tensor":
        tensor = torch.from_numpy(values[0])
        if not isinstance(fresh, torch.Tensor):
            return tensor
        fresh.data = tensor.to(fresh.device)
    elif kind == "torch generator":
        fresh.set_state(values[0])
    elif kind == "torch state":
        fresh.load_state_dict(values[0])
    else:
        return RECORDS[kind](*values)
    return fresh
