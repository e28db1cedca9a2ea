"""Several runs in one process, side by side on one device.

Each run has its own random state and, on a GPU, its own stream, so that the small kernels of different
runs overlap. A run can't tell which others are in its pack.
"""

import gc
import os
import random
import traceback
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import torch

from core.gpu_probe import TRUST_GPUS
from core.training.host import fast_host
from core.training.randomness import seed_everything
from core.workload import Metrics, Steps

STEPS_IN_A_TURN = 8
"""Swapping random states takes longer than launching a step, so a turn covers several."""
MOST_STREAMS = 32
"""PyTorch has no more. Runs can't share one: destroying a graph frees its stream's cuBLAS workspace."""
TURNS_AHEAD = 2
"""Enough to keep a stream busy, and few enough that progress and requests to stop stay up to date."""


def train_pack(
    starts: Sequence[Callable[[], Steps]], runs: Sequence[Any]
) -> Iterator[tuple[int, Metrics | BaseException]]:
    torch.set_num_threads(runs[0].threads)
    # A node may declare GPUs that it doesn't have, to try out a cluster's set-up.
    device = "cpu" if os.environ.get(TRUST_GPUS) and not torch.cuda.is_available() else runs[0].device
    for run in runs:
        run.device = device
    return side_by_side(starts, [run.seed for run in runs], device)


def side_by_side(
    starts: Sequence[Callable[[], Steps]], seeds: Sequence[int], device: str
) -> Iterator[tuple[int, Metrics | BaseException]]:
    """Advance the runs in turn. Yields each one's index with its metrics or its exception, as it ends."""
    place = torch.device(device)
    if place.type == "cuda" and len(starts) > MOST_STREAMS:
        raise ValueError(f"a pack on a GPU holds at most {MOST_STREAMS} runs, not {len(starts)}")
    lane = _CudaLane if place.type == "cuda" else _Lane
    lanes = dict(enumerate(lane(start, seed, place) for start, seed in zip(starts, seeds, strict=True)))
    try:
        with fast_host():
            while lanes:
                for index in list(lanes):
                    if lanes[index].ready() and (outcome := lanes[index].take_turn()) is not None:
                        lanes.pop(index).close()
                        if isinstance(outcome, torch.OutOfMemoryError):
                            _free_memory(place)
                        yield index, outcome
    finally:
        while lanes:
            lanes.popitem()[1].close()
        _free_memory(place)


def _free_memory(device: torch.device) -> None:
    """It stalls the whole device, so it isn't done each time a run ends."""
    if device.type == "cuda":
        gc.collect()
        with suppress(torch.AcceleratorError):
            torch.cuda.empty_cache()


class _Lane:
    """One run, and its share of the process's random state."""

    def __init__(self, start: Callable[[], Steps], seed: int, device: torch.device) -> None:
        self._steps = self._seeded(start, seed, device)
        self._put_random_state_aside()

    @staticmethod
    def _seeded(start: Callable[[], Steps], seed: int, device: torch.device) -> Steps:
        seed_everything(seed, device)
        return (yield from start())

    def ready(self) -> bool:
        return True

    def take_turn(self) -> Metrics | BaseException | None:
        """Advance a few steps. Gives the outcome if the run ended."""
        try:
            with self._turn():
                for _ in range(STEPS_IN_A_TURN):
                    next(self._steps)
        except StopIteration as end:
            return end.value or {}
        except (KeyboardInterrupt, SystemExit):
            raise
        except BaseException as error:
            # The frames hold the run's tensors, which the others may need the memory of.
            traceback.clear_frames(error.__traceback__)
            return error
        return None

    def close(self) -> None:
        self._steps.close()

    @contextmanager
    def _turn(self) -> Iterator[None]:
        random.setstate(self._python_state)
        np.random.set_state(self._numpy_state)
        torch.set_rng_state(self._torch_state)
        yield
        self._put_random_state_aside()

    def _put_random_state_aside(self) -> None:
        self._python_state = random.getstate()
        self._numpy_state = np.random.get_state()
        self._torch_state = torch.get_rng_state()


class _CudaLane(_Lane):
    """A lane with its own stream and its own state in the GPU's generator."""

    def __init__(self, start: Callable[[], Steps], seed: int, device: torch.device) -> None:
        super().__init__(start, seed, device)
        self._stream = torch.cuda.Stream(device)
        self._generator = torch.cuda.default_generators[self._stream.device.index]
        self._generator_state = self._generator.clone_state()
        self._unfinished_turns: deque[torch.cuda.Event] = deque()

    def ready(self) -> bool:
        try:
            while self._unfinished_turns and self._unfinished_turns[0].query():
                self._unfinished_turns.popleft()
        except torch.AcceleratorError:
            return True
        return len(self._unfinished_turns) < TURNS_AHEAD

    def close(self) -> None:
        super().close()
        with suppress(torch.AcceleratorError):  # A kernel's fault reaches each run through its own turn.
            self._stream.synchronize()

    @contextmanager
    def _turn(self) -> Iterator[None]:
        # Dropout takes no generator, and a graph keeps the state that it was captured with: so the
        # state is swapped by reference, not by value.
        outer_state = self._generator.graphsafe_get_state()
        self._generator.graphsafe_set_state(self._generator_state)
        try:
            with super()._turn(), torch.cuda.stream(self._stream):
                yield
            self._unfinished_turns.append(self._stream.record_event())
        finally:
            self._generator.graphsafe_set_state(outer_state)
