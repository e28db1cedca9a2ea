"""Runs one small kernel on the first visible GPU, and prints what came of it as JSON.

A script, since starting CUDA can crash or hang a process, and spoils it for forking. With the argument
`torch` the kernel is PyTorch's. With `driver` it is our own, for runs that use JAX or the like.
"""

import ctypes
import json
import re
import sys
import warnings
from typing import Any

TRUST_GPUS = "ABLATA_TRUST_GPUS"
"""Where this variable is set, no GPU is tried."""
ANSWER = 42
KERNEL = f"""
.version 6.0
.target sm_50
.address_size 64
.visible .entry answer(.param .u64 place) {{
    .reg .u64 %rd<2>;
    .reg .u32 %r<1>;
    ld.param.u64 %rd0, [place];
    cvta.to.global.u64 %rd1, %rd0;
    mov.u32 %r0, {ANSWER};
    st.global.u32 [%rd1], %r0;
    ret;
}}
"""
CPU_BUILD, BUSY = "cpu build", "busy"
FAULTS = [
    (BUSY, r"out.of.memory|busy or unavailable|DEVICE_UNAVAILABLE", "wait for it, or end what holds it"),
    (CPU_BUILD, r"built without CUDA", "install a CUDA build, as pytorch.org shows"),
    (
        "old driver",
        r"driver on your system is too old|insufficient|INSUFFICIENT_DRIVER",
        "update the NVIDIA driver, or install a PyTorch that is built for an older CUDA",
    ),
    (
        "no kernels",
        r"no kernel image|NO_BINARY_FOR_GPU|ARCH_MISMATCH",
        "install a PyTorch with kernels for this GPU: the CUDA 12.6 build for a V100 or older, the newest"
        " build for a recent card",
    ),
    (
        "no driver",
        r"no NVIDIA driver|libcuda",
        "install the NVIDIA driver; in a container, pass it in and put its folder on LD_LIBRARY_PATH",
    ),
    ("other", "", "see whether `nvidia-smi` works; after a driver's update, restart the machine"),
]
"""The kind, its words, and the remedy. The first that fits counts."""


def with_torch(facts: dict[str, Any]) -> None:
    import torch

    if not torch.backends.cuda.is_built():
        raise RuntimeError(f"PyTorch {torch.__version__} is built without CUDA")
    torch.cuda.init()  # Unlike `is_available`, it raises the cause.
    card = torch.cuda.get_device_properties(0)
    facts |= {"name": card.name, "memory": card.total_memory}
    # A kernel of PyTorch's own, and one of cuBLAS's.
    found = (torch.full((1, ANSWER), 1.0, device="cuda") @ torch.ones(ANSWER, 1, device="cuda")).item()
    _expect_answer(found)


def with_driver(facts: dict[str, Any]) -> None:
    cuda = ctypes.CDLL("libcuda.so.1")

    def call(function: str, *arguments: Any) -> None:
        if status := getattr(cuda, function)(*arguments):
            name = ctypes.c_char_p()
            cuda.cuGetErrorName(status, ctypes.byref(name))
            raise RuntimeError(f"{function} gave {(name.value or b'error').decode()} ({status})")

    device, name, memory = ctypes.c_int(), ctypes.create_string_buffer(256), ctypes.c_size_t()
    context, module, kernel = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_void_p()
    place, found = ctypes.c_uint64(), ctypes.c_uint32()
    call("cuInit", 0)
    call("cuDeviceGet", ctypes.byref(device), 0)
    call("cuDeviceGetName", name, len(name), device)
    call("cuDeviceTotalMem_v2", ctypes.byref(memory), device)
    facts |= {"name": name.value.decode(), "memory": memory.value}
    call("cuDevicePrimaryCtxRetain", ctypes.byref(context), device)
    call("cuCtxSetCurrent", context)
    call("cuModuleLoadData", ctypes.byref(module), KERNEL.encode())
    call("cuModuleGetFunction", ctypes.byref(kernel), module, b"answer")
    call("cuMemAlloc_v2", ctypes.byref(place), ctypes.c_size_t(4))
    arguments = (ctypes.c_void_p * 1)(ctypes.addressof(place))
    call("cuLaunchKernel", kernel, 1, 1, 1, 1, 1, 1, 0, None, arguments, None)
    call("cuMemcpyDtoH_v2", ctypes.byref(found), place, ctypes.c_size_t(4))
    _expect_answer(found.value)


def _expect_answer(found: float) -> None:
    if found != ANSWER:
        raise RuntimeError(f"a kernel gave {found} in place of {ANSWER}")


def fault(cause: str) -> dict[str, str]:
    kind, remedy = next((kind, remedy) for kind, words, remedy in FAULTS if re.search(words, cause, re.I))
    return {
        "kind": kind,
        "cause": cause.strip().partition("\n")[0].partition(". ")[0][:200],
        "remedy": remedy,
    }


def main(library: str) -> None:
    facts: dict[str, Any] = {}
    warnings.simplefilter("ignore")
    try:
        (with_torch if library == "torch" else with_driver)(facts)
    except Exception as error:
        facts |= fault(str(error) or repr(error))
    print(json.dumps(facts))


if __name__ == "__main__":
    main(sys.argv[1])
