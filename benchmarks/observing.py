"""What it costs that a run has its own folder, and that its reads are recorded.

python -m benchmarks.observing [--files 50000] [--gigabytes 3] [--repeats 5]

A run's overhead is all that a worker spends on it, from being given it to having stored it, less the
time that the same function takes in a plain Python.
"""

import argparse
import io
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
from PIL import Image

from benchmarks.hardware import describe_hardware
from cluster.work import Resources
from studies.execution.dispatch import Dispatcher
from studies.execution.session import Session
from studies.spec.loading import load_study
from studies.store.store import Store

ABLATA = str(Path(sys.executable).with_name("ablata"))
CLASSES = 100
WORKLOAD = '''
import glob, os, sys, time
import numpy, torch
from PIL import Image

def idle(config, run):
    pass

def sample(config, run):
    """Lists every file, and reads a batch."""
    for file in sorted(glob.glob("data/*/*"))[:64]:
        open(file, "rb").read()

def everything(config, run):
    """Opens every file, and does nothing else."""
    for file in glob.glob("data/*/*"):
        open(file, "rb").read()

def training(config, run):
    """One epoch of a two-layer convolutional network, with each image decoded from its file."""
    nn, files = torch.nn, sorted(glob.glob("data/*/*"))
    model = nn.Sequential(nn.Conv2d(3, 16, 3, 2), nn.ReLU(), nn.Conv2d(16, 32, 3, 2), nn.ReLU(), nn.Flatten())
    model.append(nn.LazyLinear(100))(torch.zeros(1, 3, 64, 64))
    optimiser = torch.optim.SGD(model.parameters(), 0.01)
    for start in range(0, len(files), 64):
        batch = files[start : start + 64]
        images = torch.from_numpy(numpy.stack([Image.open(file) for file in batch])).permute(0, 3, 1, 2) / 255
        labels = torch.tensor([int(file.split("/")[1]) for file in batch])
        optimiser.zero_grad()
        nn.functional.cross_entropy(model(images), labels).backward()
        optimiser.step()

def large(config, run):
    """Reads one file whole."""
    with open("large.bin", "rb") as stream:
        while stream.read(1 << 22):
            pass

if __name__ == "__main__":
    import torch._dynamo
    began = time.perf_counter()
    globals()[sys.argv[1]]({}, None)
    print(time.perf_counter() - began)
'''


def write_project(folder: Path, files: int, gigabytes: float) -> None:
    (folder / "work.py").write_text(WORKLOAD)
    random = np.random.default_rng(0)
    for number in range(files):
        if number < CLASSES:
            (folder / f"data/{number}").mkdir(parents=True)
        image = io.BytesIO()
        Image.fromarray(random.integers(0, 256, (64, 64, 3), np.uint8)).save(image, "JPEG")
        (folder / f"data/{number % CLASSES}/{number}.jpg").write_bytes(image.getvalue())
    with (folder / "large.bin").open("wb") as stream:
        for _ in range(round(gigabytes * 100)):
            stream.write(random.bytes(10**7))
    os.sync()


def measure(folder: Path, function: str, inputs: list[str], repeats: int) -> str:
    """A worker and a plain Python take turns, after two runs that hash the files and preload."""
    study = {"workload": f"work.py:{function}", "inputs": inputs, "seeds": repeats + 2}
    (folder / "study.yaml").write_text(json.dumps(study))
    with tempfile.TemporaryDirectory() as store:
        session, ours, plain = Session(load_study(folder / "study.yaml"), Store(store)), [], []
        session.publish()
        with session.delivering() as (delivery, _):
            dispatcher = Dispatcher(session.schedule, [Resources(1)], delivery)
            while assignment := dispatcher.take(Resources(1), 1):
                began = time.perf_counter()
                dispatcher.complete(assignment, assignment())
                ours.append(time.perf_counter() - began)
                if len(ours) > 2:
                    command, one_thread = [sys.executable, "work.py", function], {"OMP_NUM_THREADS": "1"}
                    plain.append(
                        float(subprocess.check_output(command, cwd=folder, env=os.environ | one_thread))
                    )
        began = time.perf_counter()
        planned = subprocess.check_output(
            [ABLATA, "plan", "study.yaml", "--store", store], cwd=folder, text=True
        )
        plan_seconds = time.perf_counter() - began
    if "\n0 to run" not in planned:
        sys.exit(f"{function} isn't stored: {planned}{session.schedule.failed}")
    overhead = median(ours[2:]) - median(plain)
    share = f" ({overhead / median(plain):.1%})" if median(plain) > 1 else ""
    return (
        f"{function:10} inputs {inputs or 'none'!s:13}  plain {median(plain):6.2f} s"
        f"  overhead {overhead:.3f} s{share}  first run {ours[0]:.1f} s  plan {plan_seconds:.2f} s"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=50_000)
    parser.add_argument("--gigabytes", type=float, default=3)
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    print(describe_hardware())
    with tempfile.TemporaryDirectory() as name:
        write_project(folder := Path(name), options.files, options.gigabytes)
        for function, inputs in (
            ("idle", []),
            ("idle", ["data"]),
            ("sample", []),
            ("everything", []),
            ("everything", ["data"]),
            ("training", []),
            ("large", []),
            ("large", ["large.bin"]),
        ):
            print(measure(folder, function, inputs, options.repeats), flush=True)


if __name__ == "__main__":
    main()
