"""A CUDA card: torch owns its arrays, and numba-cuda runs our rules on them, a thread to a row."""

from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch

from marl_security.base.errors import InputError


def why_no_card() -> str | None:
    if not find_spec("numba_cuda"):
        return "the cuda extra is not installed. In the checkout, run: pip install '.[cuda]'"
    if not torch.cuda.is_available():
        return "torch finds no CUDA card. Check the driver, and that torch is a CUDA build"
    return None


class Card:
    """Torch's current card. Every array on it comes from `put` or `empty`."""

    def __init__(self) -> None:
        if reason := why_no_card():
            raise InputError(f"device: {reason}.")
        from numba import cuda

        self.device = torch.device("cuda", torch.cuda.current_device())
        cuda.select_device(self.device.index)

    def empty(self, *shape: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
        return torch.empty(shape, dtype=dtype, device=self.device)

    def zeros(self, *shape: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
        return self.empty(*shape, dtype=dtype).zero_()

    def put(self, value: Any) -> Any:
        """A copy of an array, or of a tuple that holds some."""
        return _mapped(self._upload, np.ndarray, value)

    def bind(self, value: Any) -> Any:
        """The same memory as kernels take it. Binding once saves time at each launch."""
        return _mapped(lambda tensor: self._array(tensor.detach()), torch.Tensor, value)

    def launch(self, row_rule: Callable[..., None], rows: int, *arguments: Any) -> None:
        """Calls `row_rule(row, *arguments)` for every row at once."""
        if rows:
            self._launch(row_rule, rows, self.bind(arguments))

    def _upload(self, array: np.ndarray) -> torch.Tensor:
        return torch.tensor(np.ascontiguousarray(array), device=self.device)

    def _array(self, tensor: torch.Tensor) -> Any:
        from numba import cuda

        return cuda.as_cuda_array(tensor, sync=False)

    def _stream(self) -> Any:
        """Torch's, so that kernels and torch's own work keep their order."""
        from numba import cuda

        handle = torch.cuda.current_stream(self.device).cuda_stream
        return cuda.external_stream(handle) if handle else 0

    def _launch(self, row_rule: Callable[..., None], rows: int, arguments: tuple[Any, ...]) -> None:
        from marl_security.base.cuda_kernels import launch

        launch(row_rule, rows, arguments, self._stream())


def on_host(tensor: torch.Tensor) -> np.ndarray:
    return tensor.detach().cpu().numpy()


def _mapped(change: Callable[[Any], Any], kind: type, value: Any) -> Any:
    if not isinstance(value, tuple):
        return change(value) if isinstance(value, kind) else value
    parts = [_mapped(change, kind, part) for part in value]
    return type(value)(*parts) if hasattr(value, "_fields") else tuple(parts)
