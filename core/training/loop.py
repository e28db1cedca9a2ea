"""The one training loop."""

from collections.abc import Callable, Hashable, Mapping

import torch
from torch import Tensor, nn

from core.training.checkpoint import save_weights
from core.training.order import Buckets, DataOrder
from core.training.settings import OptimSettings, TrainSettings
from core.workload import Metrics, Run, Steps


def fit(
    run: Run,
    model: nn.Module,
    loss: Callable[[Tensor, Hashable], Mapping[str, Tensor]],
    validate: Callable[[], Metrics],
    *,
    examples: int,
    optim: OptimSettings,
    train: TrainSettings,
    buckets: Buckets | None = None,
) -> Steps:
    order = DataOrder(examples, train.batch, run.seed, torch.device(run.device), buckets)
    adam = torch.optim.Adam([p for p in model.parameters() if p.requires_grad], fused=True)
    for step in range(train.steps):
        model.train()
        adam.param_groups[0]["lr"] = optim.rate(step, train.steps, order.steps_per_epoch)
        adam.zero_grad()
        values = loss(*order.at(step))
        values["loss"].backward()
        adam.step()
        run.log(step + 1, **{f"train/{name}": value.item() for name, value in values.items()})
        yield
    model.eval()
    with torch.no_grad():
        metrics = validate()
    run.log(train.steps, **metrics)
    save_weights(model, run.dir)
    return metrics
