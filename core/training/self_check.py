"""Takes a few steps with a small transformer, and prints as JSON how the fast path fared.

python -m core.training.self_check cuda
"""

import json
import sys
from typing import Any

import torch
from torch import Tensor, nn

from core.layers import products
from core.layers.layout import Layout
from core.layers.linear import Linear
from core.layers.transformer import Decoder, Encoder
from core.training.randomness import initialise
from core.training.settings import FAST_PATH, FAST_PATH_FAULT, PLAIN, OptimSettings
from core.training.step import Step

BATCH, LENGTH, WIDTH = 8, 40, 96
STEPS = 3
"""One that proves the kernels and is captured, one that proves the graph, and one replay."""


def check(device: torch.device) -> dict[str, str]:
    sizes: dict[str, Any] = {"width": WIDTH, "heads": 4, "ff": 384, "layers": 1}
    model = nn.ModuleList(
        [Encoder(**sizes, dropout=0.1), Decoder(**sizes, dropout=0.1), Linear(WIDTH, WIDTH)]
    )
    initialise(model, 0)
    encoder, decoder, head = model.to(device)
    inputs = torch.randn(STEPS * BATCH, LENGTH, WIDTH, device=device)
    lengths = LENGTH - torch.arange(STEPS * BATCH, device=device) * 31 % LENGTH

    def loss(rows: Tensor, _: object) -> dict[str, Tensor]:
        layout = Layout(lengths[rows], LENGTH)
        x = layout.pack(inputs[rows])
        errors = head(decoder(x, layout, encoder(x, layout), layout)) - x
        return {"loss": (errors.square().mean(1) * layout.real).sum() / layout.real.sum()}

    step = Step(model, loss, OptimSettings(lr=1e-3), "auto", device)
    for number, rows in enumerate(torch.arange(STEPS * BATCH, device=device).split(BATCH)):
        if not step(rows, None, 1e-3, number).isfinite().all():
            raise FloatingPointError(f"the loss isn't finite at step {number + 1}")
    if device.type == "cpu" and products.HAS_ONEDNN:
        fault = products.onednn_fault()
        return step.path or ({FAST_PATH: PLAIN, FAST_PATH_FAULT: fault} if fault else {FAST_PATH: "oneDNN"})
    return step.path or {FAST_PATH: PLAIN}


if __name__ == "__main__":
    print(json.dumps(check(torch.device(sys.argv[1]))))
