"""A small network on scikit-learn's 8x8 handwritten digits, with parts that a study can remove."""

from typing import Any

import torch
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch import nn

import studies


def build_model(config: dict[str, Any]) -> nn.Module:
    width = config["width"]
    return nn.Sequential(
        nn.Linear(64, width),
        nn.BatchNorm1d(width) if config["batch_norm"] else nn.Identity(),
        nn.ReLU() if config["activation"] else nn.Identity(),
        nn.Dropout(config["dropout"]),
        nn.Linear(width, 10),
    )


def train(config: dict[str, Any], run: studies.Run) -> dict[str, float]:
    images, labels = load_digits(return_X_y=True)
    parts = train_test_split(images.astype("float32") / 16, labels, test_size=0.3, random_state=0)
    x_train, x_valid, y_train, y_valid = (torch.tensor(part, device=run.device) for part in parts)
    model = build_model(config).to(run.device)
    optimiser = torch.optim.SGD(model.parameters(), lr=config["lr"], momentum=config["momentum"])

    saved, state = run.dir / "state.pt", {"epoch": 0, "metrics": {}}
    if saved.exists():
        state = torch.load(saved, weights_only=True)
        model.load_state_dict(state["model"])
        optimiser.load_state_dict(state["optimiser"])

    metrics = state["metrics"]
    for epoch in range(state["epoch"] + 1, config["epochs"] + 1):
        # A stream for each epoch, so that a resumed run draws what an uninterrupted one does.
        torch.manual_seed(run.seed * 10_000 + epoch)
        model.train()
        for rows in torch.randperm(len(x_train)).split(64):
            optimiser.zero_grad()
            nn.functional.cross_entropy(model(x_train[rows]), y_train[rows]).backward()
            optimiser.step()

        model.eval()
        with torch.no_grad():
            logits = model(x_valid)
        metrics = {
            "loss": nn.functional.cross_entropy(logits, y_valid).item(),
            "accuracy": (logits.argmax(1) == y_valid).float().mean().item(),
        }
        run.log(epoch, **metrics)
        if run.wants_checkpoint:
            weights = {"model": model.state_dict(), "optimiser": optimiser.state_dict()}
            torch.save({"epoch": epoch, "metrics": metrics, **weights}, saved)
            run.checkpoint()
    return metrics
