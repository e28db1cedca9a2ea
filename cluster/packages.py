"""A study's own packages, installed once on each machine, in a layer over the environment that is there.

Ray would copy the whole environment, PyTorch included, for each new cluster, and give up after ten minutes.
"""

import contextlib
import functools
import hashlib
import json
import os
import shutil
import site
import subprocess
import sys
import sysconfig
import time
from collections.abc import Sequence
from pathlib import Path

from cluster.work import ClusterError, last_line

VARIABLE = "ABLATA_PACKAGES"
"""Tells each process of the cluster which ones, as JSON."""
COMPLETE = "complete"
KEPT_SECONDS = 30 * 24 * 3600


@functools.cache
def activate() -> None:
    """From now on, this process and those that it starts find the study's packages first."""
    if requirements := json.loads(os.environ.get(VARIABLE, "[]")):
        layer = installed_layer(requirements)
        sys.path.insert(0, str(_libraries(layer)))
        for name, first in (("PYTHONPATH", _libraries(layer)), ("PATH", layer / "bin")):
            os.environ[name] = os.pathsep.join(filter(None, [str(first), os.environ.get(name)]))


def installed_layer(requirements: Sequence[str]) -> Path:
    import fcntl

    below = [folder for folder in sys.path if folder in (*site.getsitepackages(), site.getusersitepackages())]
    # The layer holds only what the environment lacks, so it fits no other.
    present = sorted(str(path) for folder in below for path in Path(folder).glob("*-info"))
    name = hashlib.sha256(json.dumps([requirements, sys.version, present]).encode()).hexdigest()[:16]
    layers = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "ablata", "packages")
    layers.mkdir(parents=True, exist_ok=True)
    with (layers / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (layers / name / COMPLETE).exists():
            _drop_unused(layers)
            _install(layers / name, below, requirements)
        (layers / name / COMPLETE).touch()
    return layers / name


def _install(layer: Path, below: list[str], requirements: Sequence[str]) -> None:
    try:
        _call(
            sys.executable,
            "-m",
            "virtualenv",
            "--clear",
            "--no-periodic-update",
            "--no-setuptools",
            str(layer),
        )
        (_libraries(layer) / "below.pth").write_text("\n".join(below))
        _call(str(layer / "bin/python"), "-m", "pip", "install", "--no-input", *requirements)
    except ClusterError:
        shutil.rmtree(layer, ignore_errors=True)
        raise


def _call(*command: str) -> None:
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode:
        errors = [line for line in done.stderr.splitlines() if line.startswith("ERROR:")]
        cause = last_line(errors[-1] if errors else done.stderr or done.stdout)
        raise ClusterError(f"the study's packages can't be installed: {cause}")


def _libraries(layer: Path) -> Path:
    return Path(sysconfig.get_path("purelib", "venv", {"base": str(layer)}))


def _drop_unused(layers: Path) -> None:
    for sign in layers.glob(f"*/{COMPLETE}"):
        with contextlib.suppress(FileNotFoundError):
            if time.time() - sign.stat().st_mtime > KEPT_SECONDS:
                sign.unlink()
                shutil.rmtree(sign.parent, ignore_errors=True)
