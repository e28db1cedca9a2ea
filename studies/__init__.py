"""Ablata: what to run and what came of it. `run` computes a study, and `open` reads a store."""

import importlib
import importlib.util
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from studies.api import InputError, Run, open, run

__all__ = ["InputError", "Run", "open", "run"]


def __getattr__(name: str) -> Any:
    # On first use, so that the command line starts quickly.
    if name not in __all__:
        raise AttributeError(f"module 'studies' has no attribute {name!r}")
    return getattr(importlib.import_module("studies.api"), name)


def _refuse_hidden_packages() -> None:
    for name in ("core", "cluster"):
        found = importlib.util.find_spec(name)
        if found and found.origin and Path(found.origin).parent.parent != Path(__file__).parent.parent:
            raise ImportError(
                f"{found.origin} hides Ablata's own package {name!r}. Rename it, or start the study with"
                " `ablata run`, where your code can keep the name."
            )


_refuse_hidden_packages()
