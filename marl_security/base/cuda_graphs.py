"""Records a stretch of work on a card, so that repeating it costs one launch."""

import threading
from collections.abc import Callable, Sequence
from functools import cache

import torch

Work = Callable[[], None]
BRANCHES = 12
_RECORDING = threading.Lock()


class Recorder:
    """Its recordings share their scratch memory, so they must run one after another."""

    def __init__(self, device: torch.device) -> None:
        self._stream, *self._branches = (torch.cuda.Stream(device) for _ in range(1 + BRANCHES))
        self._last: torch.cuda.CUDAGraph | None = None  # keeps that memory for the next

    def record(self, jobs: Sequence[Work], then: Work) -> Work:
        """The jobs will run side by side, before `then`. Nothing runs until it is replayed."""
        graph, branches = torch.cuda.CUDAGraph(), self._branches[: len(jobs)]
        pool = self._last.pool() if self._last else None
        with _RECORDING, torch.cuda.stream(self._stream):
            graph.capture_begin(pool, capture_error_mode="thread_local")
            try:
                for first, branch in enumerate(branches):
                    branch.wait_stream(self._stream)
                    with torch.cuda.stream(branch):
                        for job in jobs[first::BRANCHES]:
                            job()
                for branch in branches:
                    self._stream.wait_stream(branch)
                then()
            finally:
                graph.capture_end()
        self._last = graph
        return graph.replay


@cache
def recorder(stream: torch.cuda.Stream) -> Recorder:
    """For work that is replayed on this stream."""
    return Recorder(stream.device)
