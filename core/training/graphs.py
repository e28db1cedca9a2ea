"""Replay a step as a CUDA graph, so that its cost on the host is one launch."""

import gc
from collections.abc import Callable, Hashable
from typing import Protocol

import torch
from torch import Tensor

from core.training.proof import FastPathError, Tensors, cause_of, difference

Action = Callable[[], None]


class Replayable(Protocol):
    """A step, which must work only through tensors that outlive it."""

    def train(self, bucket: Hashable) -> None: ...

    def seed(self) -> None:
        """Put the random state back to where the step began."""

    def changing(self) -> dict[str, Tensor]:
        """All that the step changes."""

    def outcome(self, before: Tensors) -> list[Tensors]:
        """What the step has made of `before`, in groups of like size."""


def suits(device: torch.device) -> bool:
    return device.type == "cuda"


class Graphs:
    """A graph for each bucket, trusted once its replay has equalled an eager step.

    A bucket's first step runs eagerly, and counts: it compiles kernels and sets up libraries, so there is no
    warm-up to undo. Then it is captured. The second step runs both ways, on another batch than the captured
    one, which shows up whatever the capture has frozen.
    """

    def __init__(self) -> None:
        self._capture = Capture()
        self._unproved: dict[Hashable, Action] = {}
        self._proved: dict[Hashable, Action] = {}

    def run(self, step: Replayable, bucket: Hashable) -> None:
        """A `FastPathError` leaves the step done, eagerly."""
        if bucket in self._proved:
            self._proved[bucket]()
            return
        before = _copy(step.changing()) if bucket in self._unproved else {}
        step.train(bucket)
        try:
            if bucket not in self._unproved:
                self._unproved[bucket] = self._capture(lambda: step.train(bucket))
                return
            fault = _replay_differs(step, self._unproved[bucket], before)
        except Exception as error:
            raise FastPathError(f"the step can't run as a CUDA graph ({cause_of(error)})") from None
        if fault:
            raise FastPathError(f"the CUDA graph differs from an eager step: {fault}")
        self._proved[bucket] = self._unproved.pop(bucket)


def _replay_differs(step: Replayable, replay: Action, before: Tensors) -> str | None:
    """Either way, what the eager step made stays."""
    expected, after = step.outcome(before), _copy(step.changing())
    try:
        _put_back(step.changing(), before)
        step.seed()
        replay()
        return next(filter(None, map(difference, step.outcome(before), expected)), None)
    finally:
        _put_back(step.changing(), after)


def _copy(tensors: Tensors) -> dict[str, Tensor]:
    return {name: tensor.detach().clone() for name, tensor in tensors.items()}


@torch.no_grad()
def _put_back(tensors: Tensors, saved: Tensors) -> None:
    for name, tensor in tensors.items():
        tensor.copy_(saved[name])


class Capture:
    """Its graphs never run at once and keep nothing from one step to the next, so they share their memory."""

    def __init__(self) -> None:
        self._pool = torch.cuda.graph_pool_handle()
        # cuBLAS has one workspace for each stream, and a graph keeps the one that it was captured with.
        # Graphs that run side by side must so be captured on their own streams; never on the default one.
        current = torch.cuda.current_stream()
        self._stream = torch.cuda.Stream() if current == torch.cuda.default_stream() else current

    def __call__(self, step: Action) -> Action:
        # `torch.cuda.graph` would first wait for the whole device and empty the cache, stalling the pack.
        graph = torch.cuda.CUDAGraph()
        outer = torch.cuda.current_stream()
        self._stream.wait_stream(outer)
        collecting = gc.isenabled()
        gc.disable()  # Collecting another run's graph would spoil the capture.
        try:
            with torch.cuda.stream(self._stream):
                graph.capture_begin(self._pool, capture_error_mode="thread_local")
                try:
                    step()
                finally:
                    graph.capture_end()
        finally:
            if collecting:
                gc.enable()
        outer.wait_stream(self._stream)
        return graph.replay
