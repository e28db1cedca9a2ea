"""A linear regression with parts that a study can remove. Put your own training in its place."""

from typing import Any

import numpy as np

import studies


def train(config: dict[str, Any], run: studies.Run) -> dict[str, float]:
    # `random`, NumPy and PyTorch are already seeded with `run.seed`.
    parts = config["parts"]
    inputs = np.random.randn(400, 4) * [1.0, 1.0, 0.1, 0.1]
    targets = inputs @ [1.0, -2.0, 10.0, 5.0] + 0.5 + 0.3 * np.random.randn(400)
    if "scaling" in parts:
        inputs = inputs / inputs[:300].std(axis=0)
    if "bias" in parts:
        inputs = np.column_stack([inputs, np.ones(400)])

    weights, velocity = np.zeros(inputs.shape[1]), np.zeros(inputs.shape[1])
    for step in range(1, config["steps"] + 1):
        rows = np.random.randint(300, size=32)
        gradient = inputs[rows].T @ (inputs[rows] @ weights - targets[rows]) / len(rows)
        velocity = 0.5 * velocity + gradient if "momentum" in parts else gradient
        weights -= config["lr"] * velocity
        loss = float(np.mean((inputs[300:] @ weights - targets[300:]) ** 2))
        if step % 10 == 0:
            run.log(step, loss=loss)
    return {"loss": loss}
