"""What a run keeps in its folder: the weights, and apart from them the state that training needs.

The schedule, the place in the data and the random streams are all functions of the seed and the step, so
the step stands for them in a checkpoint.
"""

from collections.abc import Mapping
from pathlib import Path

from safetensors.torch import load_file, save_file
from torch import Tensor, nn

WEIGHTS = "model.safetensors"
TRAINING_STATE = "training-state.safetensors"


def save_tensors(tensors: Mapping[str, Tensor], path: Path) -> None:
    # Copies, since safetensors refuses tensors that share memory.
    copies = {name: tensor.detach().to("cpu", copy=True).contiguous() for name, tensor in tensors.items()}
    partial = path.with_suffix(".partial")
    save_file(copies, partial)
    partial.replace(path)


def save_weights(model: nn.Module, folder: Path) -> None:
    save_tensors(model.state_dict(), folder / WEIGHTS)


def load_weights(model: nn.Module, folder: Path, prefix: str = "") -> None:
    """Fill `model` from a run's folder. With a prefix such as `encoder.`, fill it from that part alone."""
    saved = load_file(folder / WEIGHTS)
    model.load_state_dict({name.removeprefix(prefix): saved[name] for name in saved if name.startswith(prefix)})
