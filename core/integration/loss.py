"""Cross-entropy on tokens, plus the weighted squared error of numbers where they are regressed.

Shapes: B pairs, T packed tokens.
"""

from collections.abc import Hashable
from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor

from core.integration.batches import Pairs
from core.integration.model import Integrator

_IGNORED = -100


def batch_loss(
    model: Integrator, pairs: Pairs, rows: Tensor, bucket: Hashable = None, label_smoothing: float = 0.0
) -> dict[str, Tensor]:
    """Means over the target tokens of `rows` [B]. Given one of `pairs.buckets`, the host never waits."""
    source_capacity, target_capacity = cast(tuple[int | None, ...], bucket or (None, None))
    source = pairs.integrands.pack(rows, source_capacity)
    target = pairs.antiderivatives.pack(rows, target_capacity)
    hidden = model(pairs.integrands, source, pairs.antiderivatives, target)
    truth = pairs.antiderivatives.tokens.at(target.places)
    labels = torch.where(target.layout.real, truth.ids, _IGNORED)
    loss = F.cross_entropy(
        model.token_head(hidden), labels, ignore_index=_IGNORED, label_smoothing=label_smoothing
    )
    if model.value_head is None or truth.values is None:
        return {"loss": loss}
    errors = model.value_head.squared_errors(hidden, truth.values)
    value_loss = (errors * (labels == model.encoding.first_head)).sum() / target.layout.lengths.sum()
    return {"loss": loss + model.blueprint.value.weight * value_loss, "value_loss": value_loss}


def mean_loss(model: Integrator, pairs: Pairs) -> dict[str, float]:
    """The same means over all the pairs."""
    lengths = pairs.antiderivatives.lengths.to(model.device)
    totals: dict[str, Tensor] = {}
    for rows in pairs.antiderivatives.by_length(4096 if model.device.type == "cpu" else 32_768):
        share = lengths[rows].sum() / lengths.sum()
        for name, value in batch_loss(model, pairs, rows).items():
            totals[name] = totals.get(name, 0) + share * value
    return {name: float(total) for name, total in totals.items()}
