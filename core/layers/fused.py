"""When the layers use their Triton kernels."""

import os
import shutil
from functools import cache
from importlib.util import find_spec

import torch
from torch import Tensor


def applies(x: Tensor) -> bool:
    return x.is_cuda and torch.is_autocast_enabled("cuda") and _has_triton()


@cache
def _has_triton() -> bool:
    # Triton builds its launchers with the machine's C compiler.
    compiler = os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang")
    return find_spec("triton") is not None and compiler is not None
