"""Trained models: found in a store, exported to a folder, and found there again."""

import json
import shutil
import tempfile
from pathlib import Path
from typing import NamedTuple

from core.errors import InputError

FORMAT = 1
CONTENTS = "ablata-model.json"
TRAINING_STATE = "training-state.safetensors"


class Model(NamedTuple):
    workload: str
    stages: dict[str, Path]
    origin: dict[str, object]
    """The study, arm, seed and runs that it came from."""


def locate(reference: str, store: str, workload: str) -> dict[str, Path]:
    """The folder of each of a model's training stages."""
    model = find(reference, store)
    if model.workload != workload:
        raise InputError(f"{reference} is a model of {model.workload}, and this needs one of {workload}")
    return model.stages


def find(reference: str, store: str, seed: int | None = None) -> Model:
    """`reference` is an exported folder, or STUDY[/ARM]."""
    if (Path(reference) / CONTENTS).is_file():
        return _exported(Path(reference))
    if Path(reference).is_absolute() or reference.startswith("."):
        raise InputError(f"{reference} is not an exported model: it has no {CONTENTS}")
    from studies.store.models import stored_model

    return Model(*stored_model(reference, store, seed))


def export(model: Model, target: Path, with_training_state: bool = False) -> None:
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise InputError(f"{target} exists already; name a new or an empty folder")
    target.parent.mkdir(parents=True, exist_ok=True)
    left_out = shutil.ignore_patterns(*() if with_training_state else [TRAINING_STATE])
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        partial = Path(scratch) / "model"
        for stage, folder in model.stages.items():
            shutil.copytree(folder, partial / stage, ignore=left_out)
        contents = {"format": FORMAT, "workload": model.workload, "stages": list(model.stages)}
        (partial / CONTENTS).write_text(json.dumps(contents | {"origin": model.origin}, indent=2) + "\n")
        shutil.copytree(partial, target, dirs_exist_ok=True, copy_function=shutil.move)


def _exported(folder: Path) -> Model:
    try:
        contents = json.loads((folder / CONTENTS).read_bytes())
        if contents["format"] != FORMAT:
            raise InputError(f"{folder} has format {contents['format']}; this Ablata reads format {FORMAT}")
        return Model(
            contents["workload"], {name: folder / name for name in contents["stages"]}, contents["origin"]
        )
    except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError):
        raise InputError(f"{folder / CONTENTS} is damaged") from None
