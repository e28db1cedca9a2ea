"""When the layers use their Triton kernels: only within a training step that has proved them."""

import os
import shutil
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

import torch
from torch import Tensor

Way = Literal["plain", "kernels", "mirror"]
"""`mirror` is the plain way with the dropout masks that the kernels would draw, to compare the two by."""

way: Way = "plain"


@contextmanager
def using(chosen: Way) -> Iterator[None]:
    global way
    before, way = way, chosen
    try:
        yield
    finally:
        way = before


def suits(device: torch.device, bf16: bool) -> bool:
    return device.type == "cuda" and bf16


def applies(x: Tensor) -> bool:
    return way == "kernels" and suits(x.device, torch.is_autocast_enabled(x.device.type))


@cache
def lack() -> str | None:
    """Triton builds its launchers with the machine's C compiler, against Python's headers."""
    if find_spec("triton") is None:
        return "Triton isn't installed"
    if not (os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang")):
        return "Triton needs a C compiler"
    if not Path(sysconfig.get_path("include", "posix_prefix"), "Python.h").exists():
        return "Triton needs Python's headers"
    return None
