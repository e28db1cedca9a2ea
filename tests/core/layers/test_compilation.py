"""Triton's interpreter accepts code that its compiler refuses, so the kernels are also built for an H100."""

import os
import subprocess
import sys
from importlib.util import find_spec

import pytest
import torch

from core.layers import fused
from core.layers.layout import Layout
from core.layers.transformer import Decoder, Encoder

pytestmark = pytest.mark.skipif(not find_spec("triton"), reason="needs Triton")


def compile_a_step():
    """Print the name of each kernel that a bf16 step launches. Nothing runs, so no GPU is needed."""
    import triton
    from triton.backends.compiler import GPUTarget

    class Driver:
        def get_current_device(self):
            return 0

        def get_current_stream(self, device):
            return 0

        def get_current_target(self):
            return GPUTarget("cuda", 90, 32)

    def only_compile(kernel, *arguments, warmup, **options):
        assert launch(kernel, *arguments, warmup=True, **options).asm["cubin"]
        print(f"{kernel.fn.__module__.rpartition('.')[2]}.{kernel.fn.__name__}")

    triton.runtime.driver.set_active(Driver())
    launch, triton.JITFunction.run = triton.JITFunction.run, only_compile
    fused.applies = lambda x: True
    sizes = {"width": 96, "heads": 4, "ff": 2000, "layers": 1, "dropout": 0.1}
    layout, x = Layout(torch.tensor([3, 5]), 5), torch.zeros(8, 96)
    with torch.autocast("cpu", torch.bfloat16):
        output = Decoder(**sizes)(x, layout, Encoder(**sizes)(x, layout), layout)
    output.sum().backward()


def test_every_kernel_compiles_for_an_h100():
    # A process of its own, since Triton chooses its interpreter on import.
    command, environment = [sys.executable, __file__], os.environ | {"TRITON_INTERPRET": "0"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    kernels = ("attention", "feedforward", "join")
    assert set(done.stdout.split()) == {
        f"{name}._{way}" for name in kernels for way in ("forward", "backward")
    }


def test_without_pythons_headers_the_layers_do_without_triton(monkeypatch, tmp_path):
    monkeypatch.setenv("CC", "cc")
    monkeypatch.setattr(fused.sysconfig, "get_path", lambda *_: tmp_path)
    assert "Python's headers" in fused.lack.__wrapped__()
    (tmp_path / "Python.h").touch()
    assert fused.lack.__wrapped__() is None


if __name__ == "__main__":
    compile_a_step()
