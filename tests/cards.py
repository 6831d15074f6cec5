"""Stand-ins for a card, which run its code on tensors in the CPU's memory."""

from functools import cache

import numba
import numpy as np
import torch
from torch.utils._pytree import tree_leaves

from marl_security.base.card import Card


class Remote(torch.Tensor):
    """Like a tensor on a card, it mixes with nothing in the CPU's memory until `cpu` is called."""

    is_cpu = False

    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        if function is torch.Tensor.cpu:
            return args[0].as_subclass(torch.Tensor).clone()
        assert function not in (torch.Tensor.numpy, torch.Tensor.__array__), "read from the card"
        for value in tree_leaves((args, kwargs)):
            is_local = isinstance(value, np.ndarray) or type(value) is torch.Tensor
            assert not (is_local and value.ndim), f"{function} mixes the card with the CPU"
        return super().__torch_function__(function, types, args, kwargs)


class Bound(np.ndarray):
    """Marks an array as one that a kernel may take."""


class PythonCard(Card):
    """Runs the rows one by one, last first, with nothing new to compile."""

    def __init__(self):
        self.device = torch.device("cpu")

    def empty(self, *shape, dtype=torch.float32):
        junk = 77 if dtype != torch.float32 else torch.nan
        return torch.full(shape, junk, dtype=dtype).as_subclass(Remote)

    def _upload(self, array):
        return super()._upload(array).as_subclass(Remote)

    def _array(self, tensor):
        assert isinstance(tensor, Remote), "a kernel was given a tensor in the CPU's memory"
        assert tensor.is_contiguous(), "another layout would compile the kernel again"
        return tensor.as_subclass(torch.Tensor).numpy().view(Bound)

    def _launch(self, row_rule, rows, arguments):
        with np.errstate(over="ignore"):
            self._run(row_rule, rows, _plain(arguments))

    def _run(self, row_rule, rows, arguments):
        for row in reversed(range(rows)):
            row_rule(row, *arguments)


class CompiledCard(PythonCard):
    """Quick enough to learn on."""

    def _run(self, row_rule, rows, arguments):
        _loop(row_rule)(rows, arguments)


class SimulatedCard(PythonCard):
    """Launches the real kernels, under NUMBA_ENABLE_CUDASIM=1."""

    _run = Card._launch

    def _stream(self):
        return 0


@cache
def _loop(row_rule):
    @numba.njit(_nrt=False, error_model="numpy")
    def loop(rows, arguments):
        for row in range(rows):
            row_rule(row, *arguments)

    return loop


def _plain(value):
    if isinstance(value, tuple):
        parts = map(_plain, value)
        return type(value)(*parts) if hasattr(value, "_fields") else tuple(parts)
    assert type(value) is not np.ndarray, "a kernel was given an array in the CPU's memory"
    return np.asarray(value) if isinstance(value, Bound) else value
