"""What `doctor` checks on one machine. Whatever could hang or crash gets a process of its own."""

import contextlib
import json
import os
import platform
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata
from pathlib import Path
from typing import Literal, NamedTuple

import psutil
from rich.filesize import decimal

from cluster import machine
from cluster.work import Resources, last_line
from core.errors import InputError
from core.gpu_probe import BUSY, CPU_BUILD
from core.training.settings import FAST_PATH, FAST_PATH_FAULT, PLAIN
from studies.execution import gpus
from studies.reads.libraries import installed
from studies.reads.project import HOME
from studies.sandbox.syscalls import filter_program
from studies.store.files import Files
from studies.store.store import Store

CHECK_SECONDS = 45
"""For all of a machine's checks, which run side by side."""
LIBRARIES = ("ray", "torch", "triton", "pyarrow", "duckdb", "optuna")
LEAST_SCRATCH_BYTES = 10**9
SLOW_REQUEST_SECONDS = 0.2
WRONG_CLOCK_SECONDS = 60
START_RAY = "from cluster.local import local_cluster\nwith local_cluster(): pass"
TRY_STORE = "import sys; from studies.execution.checks import print_store; print_store(*sys.argv[1:])"


class Finding(NamedTuple):
    state: Literal["ok", "note", "fault"]
    """With a note, studies still run."""
    topic: str
    text: str
    remedy: str = ""


class CheckError(Exception):
    """A check's process gave no answer."""


def of_machine(store: str, sign: str | None, share: Resources) -> list[Finding]:
    """The versions come first. `sign` is a file that the store must hold."""
    with ThreadPoolExecutor(max_workers=2 + int(share.gpus)) as pool:
        devices = [pool.submit(_gpu, gpu_id) for gpu_id in gpus.visible(int(share.gpus))] or [
            pool.submit(_cpu)
        ]
        slow = [*devices, pool.submit(_store, store, sign)]
        quick = [_versions(), _cores(share), _scratch(), _isolation()]
        return quick + [finding for future in slow for finding in future.result()]


def _versions() -> Finding:
    found = {name: version for name in LIBRARIES if (version := installed(name))}
    text = ", ".join(
        f"{name} {version}" for name, version in {"Python": platform.python_version(), **found}.items()
    )
    if wanted := list(_unmet_requirements()):
        return Finding("fault", "versions", text, "pip install " + " ".join(f"'{line}'" for line in wanted))
    return Finding("ok", "versions", text)


def _unmet_requirements() -> Iterator[str]:
    from packaging.requirements import Requirement

    for ablata in metadata.distributions(name="ablata"):
        for wanted in (Requirement(line) for line in ablata.requires or () if ";" not in line):
            version = installed(wanted.name)
            if version is None or not wanted.specifier.contains(version, prereleases=True):
                yield str(wanted)
        if ablata.requires:
            return


def _cores(share: Resources) -> Finding:
    allowed, memory = machine.cores(), decimal(psutil.virtual_memory().total)
    text = (
        f"{share.cpus:g} of {os.cpu_count()}, with {memory} of memory and a load of {os.getloadavg()[0]:.1f}"
    )
    if share.cpus > allowed:
        return Finding(
            "note", "cores", f"{text}; Ray may use only {allowed}", f"start it with --num-cpus={allowed}"
        )
    return Finding("ok", "cores", text)


def _scratch() -> Finding:
    folder = tempfile.gettempdir()
    free = shutil.disk_usage(folder).free
    text = f"{decimal(free)} free in {folder}"
    if free < LEAST_SCRATCH_BYTES:
        return Finding("note", "scratch", text, "runs keep their files there; set TMPDIR to a larger disk")
    return Finding("ok", "scratch", text)


def _isolation() -> Finding:
    if filter_program() is None:
        text = "without seccomp, runs get copies and links, and some reads can't be seen"
        return Finding("note", "isolation", text, "use Linux 5.14 or later, or list such files in `inputs`")
    return Finding("ok", "isolation", "seccomp")


def _gpu(gpu_id: str) -> list[Finding]:
    began, gpu = time.monotonic(), gpus.probe(gpu_id, "torch", CHECK_SECONDS)
    topic = f"GPU {gpu_id}"[:11]
    if gpu.kind:
        text = ": ".join(filter(None, [gpu.name, gpu.cause]))
        return [Finding("note" if gpu.kind in (BUSY, CPU_BUILD) else "fault", topic, text, gpu.remedy)]
    works = Finding("ok", topic, f"{gpu.name}, {decimal(gpu.memory)}; a kernel has run on it")
    return [works, _fast_path("cuda", gpus.only(gpu_id), CHECK_SECONDS - (time.monotonic() - began))]


def _cpu() -> list[Finding]:
    none = Finding("ok", "GPUs", "none")
    if Path("/dev/nvidiactl").exists():
        remedy = "if it should have one, see to CUDA_VISIBLE_DEVICES, the job's GPUs, and `nvidia-smi`"
        none = Finding("note", "GPUs", "none, though the machine has NVIDIA's driver", remedy)
    return [none, _fast_path("cpu", os.environ, CHECK_SECONDS)]


def _fast_path(device: str, environment: Mapping[str, str], seconds: float) -> Finding:
    try:
        path = json.loads(_python(["-m", "core.training.self_check", device], environment, seconds))
    except CheckError as error:
        remedy = (
            "run `doctor` again, since kernels are built only once; if this stays, set ABLATA_NO_FAST_PATH=1"
        )
        return Finding("fault", "fast path", f"its check {error}", remedy)
    if fault := path.get(FAST_PATH_FAULT):
        remedy = "built-in runs are right without it, only slower; " + (
            "install what Triton needs" if "Triton" in fault else "try the PyTorch of constraints.txt"
        )
        return Finding("note", "fast path", f"{path[FAST_PATH]}: {fault}", remedy)
    if path[FAST_PATH] == PLAIN:
        return Finding("ok", "fast path", "this device has none, and the plain path trains")
    return Finding("ok", "fast path", f"{path[FAST_PATH]}, equal to the plain path")


def ray_starts() -> Finding:
    began = time.monotonic()
    try:
        _python(["-c", START_RAY], os.environ, CHECK_SECONDS)
    except CheckError as error:
        return Finding("fault", "Ray", f"its start {error}", "try when the machine is idle, with RAY_* unset")
    return Finding("ok", "Ray", f"starts and ends in {time.monotonic() - began:.0f} s")


def _store(store: str, sign: str | None) -> list[Finding]:
    try:
        printed = _python(["-c", TRY_STORE, store, sign or ""], os.environ, CHECK_SECONDS)
    except CheckError as error:
        return [
            Finding("fault", "store", f"{store}: its check {error}", "see to its address and the network")
        ]
    return [Finding(*fields) for fields in json.loads(printed)]


def print_store(store: str, sign: str) -> None:
    try:
        with leaving_no_folder(store):
            findings = list(_try_store(Store(store).disk, store, sign))
    except (OSError, InputError) as error:
        remedy = (
            "see to its address, and to this machine's keys" if "://" in store else "give --store another"
        )
        findings = [Finding("fault", "store", f"{store}: {last_line(error)}", remedy)]
    print(json.dumps(findings))


def _try_store(files: Files, store: str, sign: str) -> Iterator[Finding]:
    if sign and not files.exists(sign):
        remedy = "give --store a bucket, or a folder that all nodes mount at one path"
        yield Finding("fault", "store", f"{store} isn't shared with this node", remedy)
        return
    files.probe()
    seconds = []
    for _ in range(5):
        began = time.perf_counter()
        files.list("running", recursive=False)
        seconds.append(time.perf_counter() - began)
    latency = statistics.median(seconds)
    text = f"{store} can be written; a request takes {1000 * latency:.2f} ms"
    is_slow = latency > SLOW_REQUEST_SECONDS
    yield (
        Finding("note", "store", text, "keep it nearer to the nodes")
        if is_slow
        else Finding("ok", "store", text)
    )
    if abs(lead := files.clock_lead()) > WRONG_CLOCK_SECONDS:
        text = f"{abs(lead) / 60:.0f} min {'behind' if lead > 0 else 'ahead of'} the store's"
        yield Finding("note", "clock", text, "turn on NTP; S3 refuses requests from 15 min on")


@contextlib.contextmanager
def leaving_no_folder(store: str) -> Iterator[None]:
    """Trying a store makes its folder."""
    folder = Path(store).expanduser()
    new = [] if "://" in store else [path for path in (folder, *folder.parents) if not path.exists()]
    try:
        yield
    finally:
        for path in new:
            with contextlib.suppress(OSError):
                path.rmdir()


def _python(arguments: list[str], environment: Mapping[str, str], seconds: float) -> str:
    """The last line that it prints."""
    import_path = os.pathsep.join(filter(None, [str(HOME), environment.get("PYTHONPATH")]))
    command, environment = [sys.executable, "-P", *arguments], {**environment, "PYTHONPATH": import_path}
    try:
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=seconds)
    except subprocess.TimeoutExpired:
        raise CheckError(f"didn't end within {seconds:.0f} s") from None
    if done.returncode:
        raise CheckError(f"failed: {last_line(done.stderr or f'status {done.returncode}')}")
    return done.stdout.strip().rpartition("\n")[2]
