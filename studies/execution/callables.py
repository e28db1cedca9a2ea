"""Gives names to the functions and classes in a study that is written as a dict."""

import contextlib
import inspect
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from studies.plan import pickling


@contextlib.contextmanager
def with_names(study: Any) -> Iterator[Any]:
    """The same study, with a text for each workload."""
    with contextlib.ExitStack() as stack:

        def named(keys: Any) -> Any:
            if not isinstance(keys, Mapping) or not callable(workload := keys.get("workload")):
                return keys
            name = _in_its_file(workload) or stack.enter_context(pickling.named(workload))
            return {**_resources(workload), **keys, "workload": name}

        study = named(study)
        if isinstance(study, Mapping) and isinstance(study.get("stages"), list | tuple):
            study = {**study, "stages": [named(stage) for stage in study["stages"]]}
        yield study


def _in_its_file(workload: Any) -> str | None:
    """Where a run can import it from."""
    module, name = sys.modules.get(getattr(workload, "__module__", "")), getattr(workload, "__qualname__", "")
    file = Path(getattr(module, "__file__", None) or "").resolve()
    if file.suffix != ".py" or not file.is_file() or id(getattr(module, name, None)) != id(workload):
        return None
    try:
        is_indented = inspect.getsource(workload)[0].isspace()
    except (OSError, TypeError):
        return None
    if is_indented and workload.__module__ == "__main__":
        return None  # Under the script's guard, which an import passes over.
    return f"{file.relative_to(Path.cwd()) if file.is_relative_to(Path.cwd()) else file}:{name}"


def _resources(workload: Any) -> dict[str, Any]:
    """What it asks of Ray Tune, unless that depends on its settings."""
    if hasattr(workload, "_resources") or hasattr(workload, "default_resource_request"):
        from cluster.tune_class import requested_resources

        with contextlib.suppress(KeyError):
            if wanted := requested_resources(workload, {}):
                return {"resources": wanted}
    return {}
