"""What is recorded about the software behind a study."""

import contextlib
import functools
import platform
import subprocess
from importlib import metadata
from pathlib import Path

LIBRARIES = ("ablata", "ray", "optuna", "numpy", "torch", "sympy", "jax", "tensorflow", "transformers")


@functools.cache
def library_versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for name in LIBRARIES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


def git_state(folder: Path) -> tuple[str | None, bool]:
    """The commit that a folder is at, and whether tracked files differ from it."""
    command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    try:
        described = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        return None, False
    return described.strip().removesuffix("-dirty"), "-dirty" in described
