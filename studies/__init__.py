"""Ablata: what to run and what came of it. `run` computes a study, and `open` reads a store."""

import importlib
import importlib.util
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from core.workload import Run
    from studies.api import InputError, RunsFailedError, open, run

__all__ = ["InputError", "Run", "RunsFailedError", "open", "run"]


def __getattr__(name: str) -> Any:
    # On first use, so that the command line starts quickly.
    if name not in __all__:
        raise AttributeError(f"module 'studies' has no attribute {name!r}")
    if name == "Run":
        return importlib.import_module("studies.process.run").RunHandle
    _refuse_hidden_packages()
    return getattr(importlib.import_module("studies.api"), name)


def _refuse_hidden_packages() -> None:
    """A project's own `core` or `cluster` folder joins ours, unless it is a package or shares a name."""
    home = Path(__file__).parent.parent
    for name in ("core", "cluster"):
        found = importlib.util.find_spec(name)
        others = [Path(folder) for folder in (found and found.submodule_search_locations) or ()]
        ours = {path.stem for path in (home / name).iterdir()} - {"__pycache__"}
        hiding = [Path(found.origin)] if found and found.origin else []
        for folder in (folder for folder in others if folder.is_dir() and not (folder / "py.typed").exists()):
            hiding += [path for path in folder.iterdir() if path.stem in ours and path.suffix in ("", ".py")]
        if hiding:
            raise ImportError(
                f"{hiding[0]} hides a part of Ablata's own package {name!r}. Rename it, or start the study"
                " with `ablata run`, where your code can keep the name."
            )
