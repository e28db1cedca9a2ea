"""Random streams that depend on a seed and a name, and on nothing that was drawn before.

That is what lets arms with the same seed be compared pair by pair, and a resumed run end like an
uninterrupted one.
"""

import hashlib
import random

import numpy as np
import torch
from torch import nn


def derive_seed(seed: int, *names: object) -> int:
    """A 63-bit seed of its own for each combination of a seed and names."""
    digest = hashlib.blake2b(repr((seed, *names)).encode(), digest_size=8).digest()
    return int.from_bytes(digest) >> 1


def seed_torch(seed: int, device: torch.device) -> None:
    """Seed the generators that tensor operations on the host and on `device` draw from."""
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.manual_seed(seed)


def seed_everything(seed: int, device: torch.device) -> None:
    random.seed(seed)
    np.random.seed(seed % 2**32)
    seed_torch(seed, device)


def initialise(model: nn.Module, seed: int) -> None:
    """Draw each part's weights from the seed and the part's name, whatever other parts the model has.

    Call it while the model is on the host. A part draws its weights in `reset_parameters`; children go
    first, so that a parent can overrule them.
    """
    with torch.random.fork_rng(devices=[]):
        for name, module in reversed(list(model.named_modules())):
            reset = getattr(module, "reset_parameters", None)
            if reset is not None:
                torch.default_generator.manual_seed(derive_seed(seed, "weights", name))
                reset()
            elif list(module.parameters(recurse=False)):
                raise TypeError(f"{type(module).__name__} has parameters but no reset_parameters method")
