"""The settings of the training loop: `config.optim` and `config.train`. Imports no PyTorch."""

import math
from typing import Annotated, Literal

from pydantic import Field

from core.workload import Settings

Beta = Annotated[float, Field(ge=0, lt=1)]
Precision = Literal["auto", "bf16", "float32"]

PACK = "core.training.pack:train_pack"
"""For `Stage.pack`, where the stage's function is a generator of `Steps`."""
FAST_PATH, FAST_PATH_FAULT = "fast_path", "fast_path_fault"
"""Among a GPU run's versions: `kernels`, `graphs`, both or PLAIN; and why not all that the GPU could do."""
PLAIN = "none"
NO_FAST_PATH = "ABLATA_NO_FAST_PATH"
"""Where this variable is set, a GPU runs PyTorch's own operations, one at a time. Its value is the reason."""


class OptimSettings(Settings):
    """Adam, and the schedule of its learning rate."""

    lr: float = Field(default=1e-4, gt=0)
    betas: tuple[Beta, Beta] = (0.9, 0.999)
    eps: float = Field(default=1e-8, gt=0)
    weight_decay: float = Field(default=0.0, ge=0)
    decoupled: bool = False
    """Shrink the weights directly, as AdamW does. Otherwise the decay is an L2 term in the gradient."""
    schedule: Literal["constant", "exponential", "cosine"] = "constant"
    lr_decay: float = Field(default=0.99, gt=0, le=1)
    """The exponential schedule's factor for each epoch."""
    warmup: int = Field(default=0, ge=0)
    """Steps over which the rate rises to `lr`."""
    clip: float | None = Field(default=None, gt=0)
    """The largest norm of the whole gradient."""

    def rate(self, step: int, steps: int, steps_per_epoch: int) -> float:
        """The learning rate of `step`, counted from 0, in a run of `steps`."""
        rate = self.lr * min(1.0, (step + 1) / max(self.warmup, 1))
        if self.schedule == "exponential":
            return rate * self.lr_decay ** (step // steps_per_epoch)
        if self.schedule == "cosine" and step > self.warmup:
            return rate * (1 + math.cos(math.pi * (step - self.warmup) / (steps - self.warmup))) / 2
        return rate


class TrainSettings(Settings):
    """How long a run trains, and in what arithmetic."""

    steps: int = Field(default=1000, ge=0)
    batch: int = Field(default=32, ge=1)
    eval_every: int = Field(default=500, ge=1)
    """Steps between validations. The last step is always validated."""
    log_every: int = Field(default=50, ge=1)
    """Steps that one point of a training curve averages over."""
    precision: Precision = "auto"
    """`auto` is bf16 on a GPU that has it, and float32 elsewhere. Weights and Adam are always float32."""
