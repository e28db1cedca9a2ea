"""A study's own functions and commands, as a workload like any other."""

import ast
import contextlib
import functools
import itertools
import math
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from core.errors import InputError
from core.workload import ResourceSpec, Stage, Workload
from studies.logs.patterns import compiled
from studies.plan import pickling
from studies.plan.designs import label
from studies.plan.guessing import imported_names
from studies.plan.placeholders import RUN_PLACEHOLDERS, fill_placeholders, passes_all, placeholders
from studies.reads.project import Project
from studies.spec import keys
from studies.spec.model import StageSpec, StudySpec
from studies.spec.validation import nearest
from studies.workloads import registry


def stage_specs(spec: StudySpec) -> list[StageSpec]:
    return spec.stages or [StageSpec(name="train", workload=spec.workload or "")]


def workload_name(spec: StudySpec) -> str:
    return ", ".join(
        stage.workload if isinstance(stage.workload, str) else " ".join(map(label, stage.workload))
        for stage in stage_specs(spec)
    )


def least_runs(spec: StudySpec) -> int:
    """Of one arm and seed."""
    fan_outs = (math.prod(map(len, stage.each.values())) for stage in stage_specs(spec))
    return sum(itertools.accumulate(fan_outs, lambda a, b: a * b))


def user_workload(spec: StudySpec, project: Project) -> Workload:
    files = {path: path for path in spec.inputs if isinstance(path, str)}
    specs = stage_specs(spec)
    compiled(spec.read)
    for pattern in spec.checkpoints:
        if not pattern.removeprefix("{dir}/").strip("./") or pattern.startswith(("/", "~")):
            raise InputError(f"checkpoints: {pattern!r} should name files by a relative path, as out/*.ckpt")
    patterns = []
    for stage in specs:
        entry = _entry(stage, project)
        patterns.append(
            replace(
                entry,
                files=files,
                shown_as=stage.name,
                resources=stage.resources or spec.resources or entry.resources,
                stop=tuple(
                    (name, spec.directions.get(name, "max"), at) for name, at in sorted(spec.stop.items())
                ),
                checkpoints=tuple(pattern.removeprefix("{dir}/") for pattern in spec.checkpoints),
                read=tuple(spec.read),
                must_report=stage is specs[-1],
            )
        )
    return Workload(
        settings=None, stages=functools.partial(_stages, specs, patterns, _run_placeholders(spec))
    )


def _run_placeholders(spec: StudySpec) -> list[str]:
    return [*RUN_PLACEHOLDERS, "fold"] if spec.folds else list(RUN_PLACEHOLDERS)


def _stages(
    specs: list[StageSpec], patterns: list[Stage], of_the_run: list[str], config: Mapping[str, Any]
) -> list[Stage]:
    """Each stage follows every run of the stage before it."""
    stages: list[Stage] = []
    parents: list[Stage | None] = [None]
    for spec, pattern in zip(specs, patterns, strict=True):
        seen = _only(config, spec.uses)
        layer = []
        for parent, values in itertools.product(parents, itertools.product(*spec.each.values())):
            prefix = (parent.prefix if parent else "") + "".join(f"{label(value)}/" for value in values)
            settings = keys.overridden(seen, dict(zip(spec.each, values, strict=True)))
            fill_placeholders(pattern.command, settings, dict.fromkeys(of_the_run, ""))
            needs = (parent.name,) if parent else ()
            layer.append(
                replace(pattern, name=prefix + spec.name, config=settings, needs=needs, prefix=prefix)
            )
        if len({stage.name for stage in layer}) < len(layer):
            raise InputError(f"`each` of the stage {spec.name!r} lists a value twice")
        stages += layer
        parents = [*layer]
    return stages


def _only(config: Mapping[str, Any], uses: list[str] | None) -> dict[str, Any]:
    if uses is None:
        return dict(config)
    seen: dict[str, Any] = {}
    for key in uses:
        if (value := keys.lookup(config, key)) is not keys.MISSING:
            seen = keys.replaced(seen, keys.split(config, key), value)
    return seen


def _entry(spec: StageSpec, project: Project) -> Stage:
    folder = Path(project.original(project.folder))
    if not isinstance(spec.workload, str):
        return _command(spec.name, _words(spec), folder)
    if pickled := pickling.known.get(spec.workload):
        return Stage(spec.name, spec.workload, {}, libraries=pickled.libraries, pickled=pickled.data)
    if spec.workload.startswith(pickling.PREFIX):
        raise InputError(
            f"the workload {spec.workload} was defined in Python; pass it to `studies.run` again"
        )
    file, _, function = spec.workload.rpartition(":")
    if not file.endswith(".py") or not function.isidentifier():
        hint = nearest(spec.workload, list(registry()))
        raise InputError(f"the workload {spec.workload!r} is neither `file.py:function` nor built in; {hint}")
    path = (folder / file).resolve()
    script = os.path.relpath(path, folder)
    source = Path(project.locate(script))
    if not source.is_file():
        raise InputError(f"there is no file {path} for the workload")
    if "." in path.stem:
        raise InputError(f"Python can't import {path.name}, since its name holds a dot")
    if (path.with_suffix("") / "__init__.py").is_file():
        raise InputError(f"the package {path.with_suffix('')} hides {path.name}; rename one")
    tree = parsed(source)
    names = _top_level_names(tree)
    if names is not None and function not in names:
        raise InputError(f"{file} has no function {function!r}; {nearest(function, sorted(names))}")
    root, parts = path.parent, [path.stem]
    while (root / "__init__.py").is_file():
        root, parts = root.parent, [root.name, *parts]
    libraries = tuple(sorted(imported_names(path, [root, folder])))
    name, resources = f"{'.'.join(parts)}:{function}", _tune_resources(tree, function)
    return Stage(spec.name, name, {}, script=script, libraries=libraries, resources=resources)


def _tune_resources(tree: ast.Module, function: str) -> ResourceSpec | None:
    """From `train = tune.with_resources(f, {"cpu": 2})`. A run reports any that are stated in another way."""
    for node in tree.body:
        match node:
            case ast.Assign([ast.Name(name)], ast.Call(called, arguments, keywords)) if name == function:
                if ast.unparse(called).endswith("with_resources"):
                    with contextlib.suppress(ValueError, AttributeError, TypeError):
                        stated = ast.literal_eval([*arguments, *(word.value for word in keywords)][-1])
                        amounts = {key.lower(): amount for key, amount in stated.items()}
                        return ResourceSpec(cpus=amounts.get("cpu") or 1, gpus=amounts.get("gpu", 0))
    return None


def _command(name: str, arguments: list[str], folder: Path) -> Stage:
    libraries: set[str] = set()
    # Only here is it sure to be a script: a later `.py` may be an output, or the end of a line for a shell.
    for word in (word for word in arguments[:2] if word.endswith(".py") and not placeholders([word])):
        if (folder / word).is_file():
            libraries |= imported_names(folder / word, [folder])
        elif not word.startswith(("/", "-")):
            raise InputError(f"there is no file {folder / word} for the command")
    return Stage(name, "", {}, command=tuple(arguments), libraries=tuple(sorted(libraries)))


def parsed(file: Path) -> ast.Module:
    try:
        return ast.parse(file.read_bytes(), file)
    except SyntaxError as error:
        raise InputError(f"{file}, line {error.lineno}: {error.msg}") from None


def _top_level_names(tree: ast.Module) -> set[str] | None:
    """What a module defines, or None where only running it would tell."""
    names = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            names.add(node.name)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.add(node.id)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name)
    return None if names & {"*", "__getattr__", "exec", "globals"} else names


def check_used(spec: StudySpec, varied: set[str]) -> None:
    """A varied setting that no stage sees would give equal arms under different names."""
    known = set(spec.config) | {key.partition(".")[0] for key in varied} | varied
    for stage in spec.stages:
        for key in stage.uses or ():
            if key not in known and key.partition(".")[0] not in known and key not in stage.each:
                raise InputError(f"the stage {stage.name!r} uses {key!r}; {nearest(key, sorted(known))}")
    commands = [_words(stage) for stage in stage_specs(spec)]
    named = {key for words in commands for key in placeholders(words)}
    for key in sorted(varied.intersection(named, _run_placeholders(spec))):
        remedy = "list them under `seeds`" if key == "seed" else "call the setting something else"
        raise InputError(f"the study varies {key!r}, but {{{key}}} is always the run's own; {remedy}")
    if spec.folds and all(commands) and "fold" not in named:
        raise InputError("`folds` needs {fold} in the command")
    for key in sorted(varied):
        if not any(_sees(stage, key, spec.config | dict.fromkeys(varied)) for stage in stage_specs(spec)):
            raise InputError(f"the study varies {key!r}, but no stage uses it")


def _words(stage: StageSpec) -> list[str]:
    """Of its command."""
    return [] if isinstance(stage.workload, str) else [label(argument) for argument in stage.workload]


def _sees(stage: StageSpec, key: str, config: Mapping[str, Any]) -> bool:
    def overlaps(other: str) -> bool:
        return f"{key}.".startswith(f"{other}.") or other.startswith(f"{key}.")

    words = _words(stage)
    if words and not passes_all(words, config) and not any(map(overlaps, placeholders(words))):
        return False
    return stage.uses is None or any(map(overlaps, stage.uses))
