"""Softmax regression in the manner of nanoGPT: globals set by `--key=value`, and plain prints."""

import sys
from ast import literal_eval

import numpy as np
from sklearn.datasets import load_digits

learning_rate = 0.5
max_iters = 200
seed = 1337
for argument in sys.argv[1:]:
    key, value = argument.removeprefix("--").split("=")
    globals()[key] = literal_eval(value)

images, labels = load_digits(return_X_y=True)
images, chance = images / 16, np.random.default_rng(seed)
weights = chance.normal(size=(64, 10)) / 8


def probabilities(rows: np.ndarray | slice) -> np.ndarray:
    scores = np.exp(images[rows] @ weights)
    return scores / scores.sum(1, keepdims=True)


def loss(rows: slice) -> float:
    return -np.log(np.take_along_axis(probabilities(rows), labels[rows, None], 1)).mean()


print(f"number of parameters: {weights.size}")
for step in range(max_iters + 1):
    if step % 50 == 0:
        print(f"step {step}: train loss {loss(slice(1400)):.4f}, val loss {loss(slice(1400, None)):.4f}")
    batch = chance.integers(1400, size=32)
    weights -= learning_rate * images[batch].T @ (probabilities(batch) - np.eye(10)[labels[batch]]) / 32
