"""A GPU is trusted once a small kernel has run on it. Ray counts whatever the driver lists."""

import hashlib
import json
import os
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from cluster.work import last_line
from core import gpu_probe
from core.workload import Stage
from studies.store.cache import private_folder

PROBE_SECONDS = 90
ON_TORCH = {"torch", "lightning", "pytorch_lightning", "transformers", "accelerate", "timm", "torchvision"}
ON_TORCH |= {"fastai", "sentence_transformers", "stable_baselines3", "ultralytics"}


class Gpu(NamedTuple):
    id: str
    name: str = ""
    memory: int = 0
    kind: str = ""
    """Of its fault, if it has one."""
    cause: str = ""
    remedy: str = ""

    @property
    def title(self) -> str:
        return f"GPU {self.id}" + (f" ({self.name})" if self.name else "")

    @property
    def complaint(self) -> str:
        return f"{self.title} can't be used: {self.cause}; {self.remedy}"


def library_of(stage: Stage) -> str:
    """Whose kernel is tried. A run in JAX has no need of a PyTorch that works."""
    is_amd = Path("/dev/kfd").exists()
    return "torch" if is_amd or ON_TORCH.intersection(stage.libraries) else "driver"


def visible(count: int) -> list[str]:
    """The ids of this process's first GPUs."""
    listed = os.environ.get("CUDA_VISIBLE_DEVICES")
    return listed.split(",")[:count] if listed else [str(number) for number in range(count)]


def only(gpu_id: str) -> dict[str, str]:
    """The environment of a process that sees that GPU alone."""
    return os.environ | {"CUDA_VISIBLE_DEVICES": gpu_id}


def probe(gpu_id: str, library: str, seconds: float = PROBE_SECONDS) -> Gpu:
    command = [sys.executable, "-P", gpu_probe.__file__, library]
    try:
        done = subprocess.run(command, env=only(gpu_id), capture_output=True, text=True, timeout=seconds)
    except subprocess.TimeoutExpired:
        facts = gpu_probe.fault(f"a small kernel didn't end within {seconds:g} s")
    else:
        if done.returncode:
            facts = gpu_probe.fault(f"starting CUDA crashed: {last_line(done.stderr or done.returncode)}")
        else:
            facts = json.loads(done.stdout.splitlines()[-1])
    return Gpu(gpu_id, **facts)  # type: ignore[arg-type]


def faulty(gpu_ids: Sequence[str], library: str, sign: str) -> list[Gpu]:
    """Each is tried once for a driver, whose `sign` this is. One that others keep busy isn't at fault."""

    def check(gpu_id: str) -> Gpu:
        name = hashlib.sha256(repr((sign, gpu_id, library)).encode()).hexdigest()[:16]
        passed = private_folder() / f"gpu-{name}"
        gpu = Gpu(gpu_id) if passed.exists() else probe(gpu_id, library)
        if not gpu.kind:
            passed.mkdir(exist_ok=True)
        return gpu

    with ThreadPoolExecutor() as pool:
        found = pool.map(check, () if os.environ.get(gpu_probe.TRUST_GPUS) else gpu_ids)
        return [gpu for gpu in found if gpu.kind not in ("", gpu_probe.BUSY)]
