"""The stages of each arm. From here on, nothing asks what kind of workload they came from."""

import functools
import importlib.util
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from core.errors import InputError
from core.workload import Stage
from studies.plan.user_workload import user_workload, workload_name
from studies.reads.project import Project
from studies.spec.model import StudySpec
from studies.spec.validation import validate
from studies.workloads import is_registered, registered


class Stages:
    def __init__(self, spec: StudySpec, project: Project) -> None:
        self.name, self._resources = workload_name(spec), spec.resources
        self._timeout = spec.timeout
        for key in ("read", "checkpoints", "stop") if is_registered(spec.workload) else ():
            if getattr(spec, key):
                raise InputError(f"`{key}` is for your own code, and {self.name} has no use for it")
        self.workload = (
            registered(self.name) if is_registered(spec.workload) else user_workload(spec, project)
        )

    def _settings(self, config: Mapping[str, Any]) -> Any:
        return validate(self.workload.settings, config, ["config"]) if self.workload.settings else config

    def resolved(self, config: Mapping[str, Any]) -> dict[str, Any]:
        """With the defaults filled in."""
        return self._settings(config).model_dump(mode="json") if self.workload.settings else dict(config)

    def defaults(self) -> dict[str, Any]:
        return self.resolved({})

    def of(self, config: Mapping[str, Any]) -> list[Stage]:
        return [
            replace(
                stage,
                shown_as=stage.shown_as or stage.name,
                timeout=self._timeout if stage.kind == "train" else None,
                resources=stage.resources or (self._resources if stage.kind == "train" else None),
            )
            for stage in self.workload.stages(self._settings(config))
        ]


def package_of(stage: Stage) -> dict[str, str]:
    """The installed package that holds a stage's function, by its anchor. Empty for any other stage."""
    return {} if stage.is_users else _package_of(stage.function.partition(":")[0])


@functools.cache
def _package_of(module: str) -> dict[str, str]:
    spec = importlib.util.find_spec(module)
    if spec is None or spec.origin is None:
        raise InputError(f"the workload's module {module} isn't installed")
    origin = Path(spec.origin).resolve()
    top = (origin, *origin.parents)[module.count(".") + (origin.name == "__init__.py")]
    # A compiled package may not work from a copy, so it counts as a library does, by its version.
    return {} if any(top.rglob("*.so")) else {f"<{top.name}>": str(top)}
