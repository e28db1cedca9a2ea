"""The stages of one arm, whether its workload is built in or the user's."""

import itertools
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from core.errors import InputError
from core.workload import Stage
from studies.plan.designs import label
from studies.plan.programs import (
    RUN_PLACEHOLDERS,
    Program,
    built_in_program,
    fill_placeholders,
    placeholders,
    user_program,
)
from studies.spec import keys
from studies.spec.loading import Study
from studies.spec.model import ResourceSpec, StageSpec
from studies.spec.validation import nearest, validate
from studies.workloads import BUILT_IN, built_in


class Step(NamedTuple):
    stage: Stage
    """Its name is unique within the arm."""
    shown_as: str
    program: Program
    resources: ResourceSpec | None


class BuiltInStages:
    def __init__(self, study: Study, name: str) -> None:
        self.name = name
        self.least_runs = 1
        self._spec = study.spec
        self._workload = built_in(name)
        self._programs: dict[str, Program] = {}

    def resolved(self, config: Mapping[str, Any]) -> dict[str, Any]:
        """With the defaults filled in."""
        return validate(self._workload.settings, config, ["config"]).model_dump(mode="json")

    def defaults(self) -> dict[str, Any]:
        return self.resolved({})

    def of(self, config: Mapping[str, Any]) -> list[Step]:
        steps = []
        for stage in self._workload.stages(validate(self._workload.settings, config, ["config"])):
            if stage.function not in self._programs:
                self._programs[stage.function] = built_in_program(stage.function)
            resources = self._spec.resources if stage.kind == "train" else None
            steps.append(Step(stage, stage.name, self._programs[stage.function], resources))
        return steps

    def check_used(self, varied: set[str]) -> None:
        """Unknown keys were refused with the settings."""


class UserStages:
    def __init__(self, study: Study) -> None:
        spec = study.spec
        self._specs = spec.stages or [StageSpec(name="train", workload=spec.workload or "")]
        self._programs = [user_program(stage.workload, study.folder) for stage in self._specs]
        self._resources = spec.resources
        self._files = {path: path for path in spec.inputs if isinstance(path, str)}
        self._known = set(spec.config)
        self.name = ", ".join(
            stage.workload if isinstance(stage.workload, str) else " ".join(map(label, stage.workload))
            for stage in self._specs
        )
        fan_outs = (math.prod(map(len, stage.each.values())) for stage in self._specs)
        self.least_runs = sum(itertools.accumulate(fan_outs, lambda a, b: a * b))

    def resolved(self, config: Mapping[str, Any]) -> dict[str, Any]:
        return dict(config)

    def defaults(self) -> dict[str, Any]:
        return {}

    def of(self, config: Mapping[str, Any]) -> list[Step]:
        """Each stage follows every run of the stage before it."""
        steps: list[Step] = []
        parents: list[Stage | None] = [None]
        for spec, program in zip(self._specs, self._programs, strict=True):
            seen = _only(config, spec.uses)
            layer = []
            for parent, values in itertools.product(parents, itertools.product(*spec.each.values())):
                prefix = (parent.prefix if parent else "") + "".join(f"{label(value)}/" for value in values)
                settings = keys.overridden(seen, dict(zip(spec.each, values, strict=True)))
                if program.kind == "command":
                    fill_placeholders(program.entry, settings, dict.fromkeys(RUN_PLACEHOLDERS, ""))
                needs = (parent.name,) if parent else ()
                layer.append(Stage(prefix + spec.name, "", settings, "train", needs, self._files, prefix))
            if len({stage.name for stage in layer}) < len(layer):
                raise InputError(f"`each` of the stage {spec.name!r} lists a value twice")
            steps += [Step(stage, spec.name, program, spec.resources or self._resources) for stage in layer]
            parents = [*layer]
        return steps

    def check_used(self, varied: set[str]) -> None:
        """A varied setting that no stage sees would give equal arms under different names."""
        known = self._known | {key.partition(".")[0] for key in varied} | varied
        for spec in self._specs:
            for key in spec.uses or ():
                if key not in known and key.partition(".")[0] not in known and key not in spec.each:
                    raise InputError(f"the stage {spec.name!r} uses {key!r}; {nearest(key, sorted(known))}")
        for key in sorted(varied):
            if not any(
                self._sees(spec, program, key)
                for spec, program in zip(self._specs, self._programs, strict=True)
            ):
                raise InputError(f"the study varies {key!r}, but no stage uses it")

    @staticmethod
    def _sees(spec: StageSpec, program: Program, key: str) -> bool:
        def overlaps(other: str) -> bool:
            return f"{key}.".startswith(f"{other}.") or other.startswith(f"{key}.")

        if program.kind == "command" and not any(map(overlaps, placeholders(program.entry))):
            return False
        return spec.uses is None or any(map(overlaps, spec.uses))


def _only(config: Mapping[str, Any], uses: list[str] | None) -> dict[str, Any]:
    if uses is None:
        return dict(config)
    seen: dict[str, Any] = {}
    for key in uses:
        if (value := keys.lookup(config, key)) is not keys.MISSING:
            seen = keys.replaced(seen, keys.split(config, key), value)
    return seen


def stages_for(study: Study) -> BuiltInStages | UserStages:
    workload = study.spec.workload
    if isinstance(workload, str) and workload in BUILT_IN:
        return BuiltInStages(study, workload)
    return UserStages(study)
