"""Settings of the process that make training on a CPU fast."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import torch

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4


@contextmanager
def fast_host() -> Iterator[None]:
    """Keep freed memory for the next step, and treat denormal numbers as zero.

    By default glibc hands large blocks back to the kernel, which must then fault in and clear every page
    of every activation at each step. Denormals, which decaying weights and Adam's averages reach, are many
    times slower to multiply.
    """
    libc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
    if libc:
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, 2**31 - 1)
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
        if libc:
            libc.malloc_trim(0)
