"""Replay a step as a CUDA graph, so that its cost on the host is one launch."""

import gc
from collections.abc import Callable, Hashable

import torch


class Graphs:
    """Calls `step(bucket)`, which must work only through tensors that outlive it.

    A bucket's first step runs eagerly, and counts: it compiles kernels and sets up libraries, so there is
    no warm-up to undo. Its second is captured. The graphs never run at once and keep nothing from one
    step to the next, so they share their memory.
    """

    def __init__(self) -> None:
        self._graphs: dict[Hashable, torch.cuda.CUDAGraph | None] = {}
        self._pool = torch.cuda.graph_pool_handle()
        # cuBLAS has one workspace for each stream, and a graph keeps the one that it was captured with.
        # Graphs that run side by side must so be captured on their own streams; never on the default one.
        current = torch.cuda.current_stream()
        self._stream = torch.cuda.Stream() if current == torch.cuda.default_stream() else current

    def run(self, step: Callable[[Hashable], None], bucket: Hashable) -> None:
        if bucket not in self._graphs:
            step(bucket)
            self._graphs[bucket] = None
            return
        graph = self._graphs[bucket] = self._graphs[bucket] or self._capture(step, bucket)
        graph.replay()

    def _capture(self, step: Callable[[Hashable], None], bucket: Hashable) -> torch.cuda.CUDAGraph:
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
                    step(bucket)
                finally:
                    graph.capture_end()
        finally:
            if collecting:
                gc.enable()
        outer.wait_stream(self._stream)
        return graph
