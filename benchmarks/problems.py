"""Each workload's model, data and loss: as Ablata trains it, or padded and with `torch.nn`'s layers.

A baseline keeps the workload's own features, heads and losses, made on the device. So it has the same model
and data, and pays for no data loader.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal
from unittest import mock

import torch
from torch import Tensor, nn

from benchmarks.plain_layers import PaddedLayout, make_plain
from core.integration import training as integration
from core.integration.batches import Expressions, Packed, Pairs
from core.integration.columns import load_pairs
from core.integration.encodings.table import ENCODINGS
from core.integration.loss import batch_loss
from core.integration.settings import StageSettings
from core.layers.layout import Layout
from core.sequences import train as sequences
from core.sequences.data.arrays import load_splits
from core.sequences.sampling import Sampler
from core.sequences.settings import TrainingSettings
from core.training.order import Buckets
from core.training.settings import OptimSettings, TrainSettings
from core.training.step import Loss

Padding = Literal["none", "longest", "eights", "paper"]
"""`none` is Ablata's way. `eights` rounds the batch's longest up, so that a few graphs cover all batches."""


@dataclass(frozen=True)
class Problem:
    model: nn.Module
    loss: Loss
    valid_loss: Callable[[], float]
    examples: int
    optim: OptimSettings
    train: TrainSettings
    buckets: Buckets | None = None


def sequence_problem(
    config: Mapping[str, Any], corpus: Path, seed: int, device: str, padding: Padding
) -> Problem:
    """Nearly every batch has a sequence of 50 terms, so all ways of padding are one."""
    settings = TrainingSettings.model_validate(config)
    model = sequences.build_model(settings, seed)
    if padding != "none":
        make_plain(model)
        model.encoder.forward = mock.patch("core.sequences.encoder.Layout", PaddedLayout)(
            model.encoder.forward
        )  # type: ignore[method-assign]
    model.to(device)
    sampler = Sampler(corpus, settings, seed, device)
    validate = sequences.validation_losses(model, load_splits(corpus), settings, total=True)
    loss = sequences.training_loss(model, sampler, settings)
    return Problem(
        model, loss, lambda: validate()["valid/loss"], len(sampler.corpus), settings.optim, settings.train
    )


def integration_problem(
    config: Mapping[str, Any], corpus: Path, seed: int, device: str, padding: Padding
) -> Problem:
    settings = StageSettings.model_validate(config)
    train, valid = (
        load_pairs(corpus, split, ENCODINGS[settings.encoding], device) for split in ("train", "valid")
    )
    model = integration.build_model(settings, [train, valid], seed)
    if padding != "none":
        make_plain(model)
        train, valid = (_PaddedPairs.of(pairs, model.blueprint.length, padding) for pairs in (train, valid))
    model.to(device)

    def loss(rows: Tensor, bucket: Any) -> dict[str, Tensor]:
        return batch_loss(model, train, rows, bucket)

    def valid_loss() -> float:
        rows = torch.arange(len(valid))
        return batch_loss(model, valid, rows.to(device), valid.buckets(rows[None])[0])["loss"].item()

    return Problem(model, loss, valid_loss, len(train), settings.optim, settings.train, train.buckets)


PROBLEMS = {"sequences": sequence_problem, "integration": integration_problem}


class _PaddedExpressions:
    """Stands in for `Expressions`. A bucket's capacity is here the length to pad to."""

    def __init__(self, expressions: Expressions, length: int, padding: Padding) -> None:
        self.tokens, self.lengths = expressions.tokens, expressions.lengths
        self._length, self._padding = length, padding
        device = self.tokens.ids.device
        self._lengths = self.lengths.to(device)
        starts = self._lengths.cumsum(0) - self._lengths + 1
        self._places = (starts[:, None] + torch.arange(length, device=device)).clamp(
            max=len(self.tokens.ids) - 1
        )
        # On a CPU it pays to keep padding out of the embeddings and the output layer, as an expert would.
        self._layout = Layout if device.type == "cpu" and padding != "paper" else PaddedLayout

    def __len__(self) -> int:
        return len(self.lengths)

    def padded_lengths(self, rows: Tensor) -> list[int]:
        unit = {"longest": 1, "eights": 8, "paper": self._length}[self._padding]
        return (-(-self.lengths[rows].amax(1) // unit) * unit).clamp(max=self._length).tolist()

    def pack(self, rows: Tensor, length: int) -> Packed:
        layout = self._layout(self._lengths[rows], length)
        return Packed(layout, layout.pack(self._places[rows, :length]))


@dataclass(frozen=True)
class _PaddedPairs(Pairs):
    integrands: Any
    antiderivatives: Any

    @classmethod
    def of(cls, pairs: Pairs, length: int, padding: Padding) -> Pairs:
        return cls(
            *(_PaddedExpressions(side, length, padding) for side in (pairs.integrands, pairs.antiderivatives))
        )

    def buckets(self, rows: Tensor) -> list[tuple[int, ...]]:
        return list(
            zip(self.integrands.padded_lengths(rows), self.antiderivatives.padded_lengths(rows), strict=True)
        )
