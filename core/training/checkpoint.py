"""What a run keeps in its folder: the model, and apart from it the state that only training needs."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from core.errors import InputError

WEIGHTS = "model.safetensors"
CONFIG = "config.json"
TRAINING_STATE = "training-state.safetensors"
FORMAT = 1


def save_weights(model: nn.Module, folder: Path) -> None:
    _save(model.state_dict(), folder / WEIGHTS)


def load_weights(model: nn.Module, folder: Path, prefix: str = "") -> None:
    """Fill `model` from a run's folder. With a prefix such as `encoder.`, fill it from that part alone."""
    try:
        saved = load_file(folder / WEIGHTS)
    except (OSError, SafetensorError) as error:
        raise InputError(f"can't read the weights in {folder}: {error}") from error
    part = {name.removeprefix(prefix): saved[name] for name in saved if name.startswith(prefix)}
    try:
        model.load_state_dict(part)
    except RuntimeError as error:
        raise InputError(f"the weights in {folder} don't fit the model that its settings describe") from error


def save_config(folder: Path, workload: str, config: Mapping[str, Any]) -> None:
    """Write the settings that the model beside them is rebuilt from."""
    content = {"format": FORMAT, "workload": workload, "config": config}
    (folder / CONFIG).write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")


def load_config(folder: Path, workload: str) -> dict[str, Any]:
    try:
        content = json.loads((folder / CONFIG).read_bytes())
        version, found, config = content["format"], content["workload"], content["config"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{folder} holds no model: its {CONFIG} is missing or damaged") from error
    if version != FORMAT:
        raise InputError(f"the model in {folder} has format {version}, and this Ablata reads format {FORMAT}")
    if found != workload:
        raise InputError(f"the model in {folder} is for {found}, not {workload}")
    return config


def save_training_state(folder: Path, tensors: Mapping[str, Tensor], facts: Mapping[str, Any]) -> None:
    _save(tensors, folder / TRAINING_STATE, {"facts": json.dumps(facts)})


def load_training_state(folder: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    with safe_open(folder / TRAINING_STATE, "pt") as file:
        facts = json.loads(file.metadata()["facts"])
    return load_file(folder / TRAINING_STATE), facts


def _save(tensors: Mapping[str, Tensor], path: Path, metadata: dict[str, str] | None = None) -> None:
    # Copies, since safetensors refuses tensors that share memory.
    copies = {name: tensor.detach().to("cpu", copy=True).contiguous() for name, tensor in tensors.items()}
    # A new file, since the old one may still be mapped, or linked to an earlier checkpoint.
    path.unlink(missing_ok=True)
    save_file(copies, path, metadata)
