"""When the layers use their Triton kernels."""

import os
import shutil
import sysconfig
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import torch
from torch import Tensor


def applies(x: Tensor) -> bool:
    return x.is_cuda and torch.is_autocast_enabled("cuda") and _has_triton()


@cache
def _has_triton() -> bool:
    # Triton builds its launchers with the machine's C compiler, against Python's headers.
    compiler = os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang")
    header = Path(sysconfig.get_path("include", "posix_prefix"), "Python.h")
    return find_spec("triton") is not None and compiler is not None and header.exists()
