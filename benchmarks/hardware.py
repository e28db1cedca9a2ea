"""What the timings ran on, and the most that it can do."""

import platform
import re
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

import psutil
import torch
from torch.utils.benchmark import Timer

from core.layers.products import product


def cores() -> int:
    process = psutil.Process()
    return len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else psutil.cpu_count()


def describe_hardware() -> str:
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    parts = [f"{cores()} cores of {named[1] if named else platform.machine()}"]
    if torch.cuda.is_available():
        parts.append(torch.cuda.get_device_name())
    return ", ".join([*parts, f"torch {torch.__version__}", f"ray {version('ray')}"])


def measure_peaks(device: str) -> tuple[float, float]:
    """Operations a second in a large matrix product, and bytes a second in a large copy.

    On a GPU the product is in bf16. On a CPU both are for one core.
    """
    size, dtype = (8192, torch.bfloat16) if device == "cuda" else (1024, torch.float32)
    matrix = torch.randn(size, size, device=device, dtype=dtype)
    source = torch.ones(2**26, device=device)
    target = torch.empty_like(source)
    return (
        2 * size**3 / _least_seconds(lambda: product(matrix, matrix)),
        2 * source.nbytes / _least_seconds(lambda: target.copy_(source)),
    )


def _least_seconds(call: Callable[[], object]) -> float:
    timer = Timer("call()", globals={"call": call})
    return min(timer.timeit(3).mean for _ in range(3))
