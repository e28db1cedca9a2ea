"""`new` and `schema`: what it takes to start writing a study."""

import json
import shlex
from importlib import resources
from pathlib import Path
from typing import Annotated

import typer

from core.errors import InputError


def new(name: Annotated[Path, typer.Argument(help="The folder to make; its name is the study's.")]) -> None:
    """Start a study of your own code, from a small one that runs."""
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
