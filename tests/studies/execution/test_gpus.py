"""A GPU is tried before it is trusted. Ray and PyTorch's CPU build are real, and the driver is faked."""

import re
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch

from cluster.work import Resources, UnfitError
from core import gpu_probe
from studies.execution import gpus, worker
from studies.execution.dispatch import Dispatcher
from studies.shipping.bundle import Delivery

ONE_GPU = {"RAY_OVERRIDE_RESOURCES": '{"GPU": 1}'}
FAKE_TORCH = """
import os, types
__version__ = "2"
def fail(*_, **__):
    raise RuntimeError(os.environ["CUDA_SAYS"])
card = types.SimpleNamespace(name="Tesla V100", total_memory=1)
backends = types.SimpleNamespace(cuda=types.SimpleNamespace(is_built=lambda: True))
cuda = types.SimpleNamespace(init=lambda: None, get_device_properties=lambda number: card)
full = fail
"""


@pytest.fixture
def driver(tmp_path_factory, monkeypatch):
    if sys.platform != "linux" or not shutil.which("gcc"):
        pytest.skip("needs Linux and gcc")
    folder, source = tmp_path_factory.mktemp("driver"), Path(__file__).parents[2] / "fake_cuda.c"
    subprocess.run(["gcc", "-shared", "-fPIC", "-o", folder / "libcuda.so.1", source], check=True)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(folder))
    return lambda failure: monkeypatch.setenv("FAKE_CUDA_FAILS", failure)


@pytest.mark.parametrize(
    ("failure", "complaint"),
    [
        ("", None),
        ("context", None),
        ("cuInit", "cuInit gave CUDA_ERROR_INSUFFICIENT_DRIVER (35); update the NVIDIA driver"),
        ("answer", "GPU 3 (Fake 100) can't be used: a kernel gave 41 in place of 42"),
        ("crash", "starting CUDA crashed"),
    ],
)
def test_the_driver_must_run_a_kernel_and_a_busy_gpu_is_not_at_fault(driver, tmp_path, failure, complaint):
    driver(failure)
    found = [gpu.complaint for gpu in gpus.faulty(["3"], "driver", str(tmp_path))]
    assert complaint in found[0] if complaint else not found


@pytest.mark.skipif(not find_spec("triton"), reason="needs the assembler that Triton brings")
@pytest.mark.parametrize("card", ["sm_70", "sm_90"])
def test_the_probes_kernel_assembles(tmp_path, card):
    ptxas = Path(find_spec("triton").origin).with_name("backends") / "nvidia/bin/ptxas"
    (tmp_path / "kernel.ptx").write_text(gpu_probe.KERNEL)
    subprocess.run([ptxas, f"-arch={card}", "kernel.ptx"], cwd=tmp_path, check=True)


@pytest.mark.parametrize(
    ("says", "remedy"),
    [
        (
            "CUDA error: no kernel image is available for execution on the device\nCUDA kernel errors",
            "V100 or",
        ),
        ("The NVIDIA driver on your system is too old (found version 11040). Please update", "update the NV"),
        ("Found no NVIDIA driver on your system. Please check", "LD_LIBRARY_PATH"),
    ],
)
def test_what_pytorch_says_gets_its_remedy(tmp_path, monkeypatch, says, remedy):
    (tmp_path / "torch.py").write_text(FAKE_TORCH)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("CUDA_SAYS", says)
    gpu = gpus.probe("0", "torch")
    assert says.startswith(gpu.cause)
    assert remedy in gpu.remedy
    assert "\n" not in gpu.complaint


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("library", ["torch", "driver"])
def test_a_real_gpu_passes(library):
    assert gpus.probe(gpus.visible(1)[0], library).cause == ""


def test_a_gpu_that_fails_stops_the_study_before_any_training(lab, driver):
    driver("cuInit")
    lab.write("train.sh", 'echo 1 >> "$ABLATA_LAB_CALLS"')
    lab.study(workload=["sh", "train.sh"])
    lab.environment |= ONE_GPU
    errors = lab.ablata("run", "study.yaml", status=2).err
    assert re.fullmatch(r"error: GPU \S+ can't be used: .*update the NVIDIA driver.*gpus: 0.*\n", errors)
    assert not lab.calls()


@pytest.mark.skipif(torch.backends.cuda.is_built(), reason="needs PyTorch's CPU build")
def test_with_pytorchs_cpu_build_the_runs_get_the_cores_and_are_told_so(lab):
    lab.write(
        "train.py", "def train(config, run): return {'v': run.device == 'cpu'}\ndef other():\n import torch"
    )
    lab.study(seeds=1)
    lab.environment |= ONE_GPU
    errors = lab.ablata("run", "study.yaml").err
    assert errors.count("is built without CUDA; install a CUDA build") == 1
    assert lab.values() == [1]


def test_a_worker_on_a_node_that_joined_later_tries_its_gpu(lab, driver):
    driver("answer")
    lab.write("train.py", "import jax\ndef train(config, run): pass")
    lab.study()
    session = lab.session()
    session.plan.store.disk.write(sign := f"present/drivers/{lab.folder.name}", b".")
    dispatcher = Dispatcher(session.schedule, [Resources(1, 1)], Delivery(None, {}), sign=sign)
    with pytest.raises(UnfitError, match="a kernel gave 41"):
        worker.execute(dispatcher.take(Resources(1, 1), 1))


def test_code_without_a_known_library_is_told_that_it_sees_no_gpu(lab, caplog):
    lab.write("train.py", "import xgboost\ndef train(config, run): pass")
    lab.study()
    Dispatcher(lab.session().schedule, [Resources(1, 1)], Delivery(None, {}))
    assert caplog.text.count("resources: {gpus: 1}") == 1


def test_a_device_side_assert_fails_its_run_once_with_its_traceback(lab):
    code = """
    import sys, types
    from lab_notes import note
    def spoiled(*_):
        raise RuntimeError("CUDA error: device-side assert triggered")
    def train(config, run):
        note()
        sys.modules["torch.cuda"] = cuda = types.ModuleType("cuda")
        cuda.is_initialized = lambda: True
        cuda.__getattr__ = lambda name: spoiled if "__" not in name else None
        spoiled()
    """
    lab.write("train.py", code)
    lab.study(seeds=1, resources={"gpus": 1})
    assert lab.run(node=Resources(1, 1)).failed
    ((error,),) = lab.sql("SELECT error FROM runs")
    assert error.startswith("RuntimeError: CUDA error: device-side assert triggered")
    assert 'train.py", line 11, in train' in error
    assert lab.calls().total() == 1
