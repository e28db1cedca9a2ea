"""Gives a user's function a process that looks new, and puts back what it changed."""

import contextlib
import functools
import gc
import logging
import os
import random
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from studies.execution.importing import once_imported

THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
TORCH_BACKEND_FLAGS = ("benchmark", "deterministic", "enabled", "allow_tf32")


def seed_libraries(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
    if torch := sys.modules.get("torch"):
        torch.manual_seed(seed)


def run_environment(seed: int, threads: int) -> dict[str, str]:
    return {"ABLATA_SEED": str(seed)} | dict.fromkeys(THREAD_VARIABLES, str(threads))


@contextlib.contextmanager
def fresh_process(seed: int, threads: int, folder: Path, script: Path) -> Iterator[None]:
    def prepare_torch() -> None:
        _torch_defaults()
        sys.modules["torch"].set_num_threads(threads)
        sys.modules["torch"].manual_seed(seed)

    root = logging.getLogger()
    with (
        mock.patch.dict(os.environ, run_environment(seed, threads)),
        mock.patch.multiple(sys, argv=[str(script)], stdout=sys.stdout, stderr=sys.stderr),
        mock.patch.multiple(root, handlers=[], level=logging.WARNING),
        contextlib.chdir(folder),
        warnings.catch_warnings(),
        np.errstate(**np.geterr()),
        once_imported("torch", prepare_torch),
    ):
        seed_libraries(seed)
        try:
            yield
        finally:
            if "torch" in sys.modules:
                _torch_defaults()()


@functools.cache
def _torch_defaults() -> Callable[[], None]:
    """A function that sets PyTorch's global switches back to what they are at this first call."""
    torch: Any = sys.modules["torch"]
    cudnn = {flag: getattr(torch.backends.cudnn, flag) for flag in TORCH_BACKEND_FLAGS}
    precision = torch.get_float32_matmul_precision()

    def restore() -> None:
        torch.set_default_dtype(torch.float32)
        torch.set_default_device(None)
        torch.set_grad_enabled(True)
        torch.set_anomaly_enabled(False)
        torch.set_flush_denormal(False)
        torch.set_float32_matmul_precision(precision)
        # Asked first, since setting it imports the compiler.
        if torch.are_deterministic_algorithms_enabled():
            torch.use_deterministic_algorithms(False)
        for flag, value in cudnn.items():
            setattr(torch.backends.cudnn, flag, value)

    return restore


def gpu_in_use() -> str | None:
    torch: Any = sys.modules.get("torch")
    return torch.cuda.get_device_name() if torch and torch.cuda.is_initialized() else None


def left_clean(threads_before: set[threading.Thread]) -> bool:
    """Frees GPU memory. False where the run left something that only a new process is rid of."""
    torch: Any = sys.modules.get("torch")
    if torch and torch.cuda.is_initialized():
        gc.collect()
        torch._C._cuda_clearCublasWorkspaces()
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
        if torch.cuda.memory_allocated():
            return False
    if torch and torch.distributed.is_available() and torch.distributed.is_initialized():
        return False
    # These two hold on to the whole GPU, and to seeds and flags of their own.
    if "jax" in sys.modules or "tensorflow" in sys.modules:
        return False
    return all(thread.daemon for thread in set(threading.enumerate()) - threads_before)


@contextlib.contextmanager
def output_to(path: Path) -> Iterator[None]:
    """All that this process and its children print."""
    _flush()
    saved = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    with path.open("a", buffering=1, errors="backslashreplace") as file:
        for descriptor in saved:
            os.dup2(file.fileno(), descriptor)
    # Not closed, since a library may keep it for a log handler: it then follows the descriptor.
    stream = open(1, "w", buffering=1, errors="backslashreplace", closefd=False)  # noqa: SIM115
    try:
        with mock.patch.multiple(sys, stdout=stream, stderr=stream):
            yield
    finally:
        _flush(stream)
        for descriptor, original in saved.items():
            os.dup2(original, descriptor)
            os.close(original)


def _flush(*streams: Any) -> None:
    for stream in (*streams, sys.stdout, sys.stderr):
        with contextlib.suppress(ValueError, OSError):
            stream.flush()
