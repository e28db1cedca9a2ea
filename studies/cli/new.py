"""`new` and `schema`: what it takes to start writing a study."""

import json
import shlex
from importlib import resources
from pathlib import Path
from typing import Annotated

import typer

from core.errors import InputError

YAML = (".yaml", ".yml")


def new(
    name: Annotated[Path, typer.Argument(help="The folder to make; with --from, the study file.")],
    source: Annotated[
        Path | None, typer.Option("--from", metavar="FILE", help="A training script, or a W&B sweep.")
    ] = None,
) -> None:
    """Start a study of your own code: from a small one that runs, or for a script that you have."""
    if source is None:
        _from_template(name)
    else:
        _from_source(name if name.suffix in YAML else name.with_name(f"{name.name}.yaml"), source)


def _from_source(file: Path, source: Path) -> None:
    from studies.drafting.scripts import from_script
    from studies.drafting.sweeps import from_sweep

    if not source.is_file():
        raise InputError(f"there is no file {source}")
    if source.suffix not in (".py", *YAML):
        raise InputError(f"--from takes a .py script or a sweep's .yaml, not {source.name}")
    if file.exists():
        raise InputError(f"{file} exists already")
    draft = (from_script if source.suffix == ".py" else from_sweep)(source, file.parent)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(draft.text(), encoding="utf-8")
    if draft.left_out:
        print("Not carried over:", *draft.left_out, sep="\n  - ")
    print(f"Made {file}. Try one run with: ablata debug {shlex.quote(str(file))}")


def _from_template(name: Path) -> None:
    templates = resources.files("studies.templates")
    hint, _, keys = (templates / "study.yaml").read_text().partition("\n")
    files = {
        "study.yaml": f"{hint}\nname: {json.dumps(name.resolve().name, ensure_ascii=False)}\n{keys}",
        "train.py": (templates / "train.py").read_text(),
        "study.schema.json": _schema_text(),
    }
    if taken := [name / file for file in files if (name / file).exists()]:
        raise InputError(f"{taken[0]} exists already")
    name.mkdir(parents=True, exist_ok=True)
    for file, text in files.items():
        (name / file).write_text(text, encoding="utf-8")
    print(f"Made {name}. Run it with: ablata run {shlex.quote(str(name / 'study.yaml'))}")


def schema() -> None:
    """The JSON Schema of study files, which gives editors completion."""
    print(_schema_text(), end="")


def _schema_text() -> str:
    from studies.spec.schema import study_schema

    return json.dumps(study_schema(), indent=2) + "\n"
