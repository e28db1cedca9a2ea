"""The integrator: an encoder-decoder transformer from an integrand's tokens to its antiderivative's.

Shapes: T packed tokens, R sequences being decoded, D the width, V the vocabulary.
"""

from pathlib import Path
from typing import Self

import torch
from pydantic import ValidationError
from torch import Tensor, nn

from core.errors import InputError
from core.integration.batches import Expressions, Packed, Tokens
from core.integration.encodings.table import ENCODINGS
from core.integration.landmarks import Landmarks
from core.integration.settings import Blueprint
from core.integration.values import SCALES, ValueHead
from core.layers.cache import Cache
from core.layers.dropout import Dropout
from core.layers.linear import Linear
from core.layers.positions import Sinusoids
from core.layers.transformer import Decoder, Encoder
from core.training.checkpoint import CONFIG, load_config, load_weights, save_config

WORKLOAD_NAME = "integration"


class Embedding(nn.Module):
    """A token's vector plus its position's. Where the encoding has values, the last place holds the value."""

    def __init__(self, blueprint: Blueprint, looks_ahead: bool) -> None:
        super().__init__()
        encoding = ENCODINGS[blueprint.encoding]
        width = blueprint.model.width - encoding.has_values
        self.table = nn.Parameter(torch.empty(encoding.size, width))
        self.positions: Sinusoids | Landmarks = (
            Sinusoids(blueprint.length, width)
            if blueprint.model.positions == "sinusoids"
            else Landmarks(encoding, width, looks_ahead)
        )
        self.dropout = Dropout(blueprint.model.dropout)
        self.scale = SCALES[blueprint.value.scale]
        self.gain = width**0.5

    def reset_parameters(self) -> None:
        nn.init.normal_(self.table, std=1 / self.gain)

    def forward(self, tokens: Tokens, positions: Tensor) -> Tensor:
        """[T, D], from packed tokens and their places in their sequences."""
        if isinstance(self.positions, Sinusoids):
            return self._join(tokens, self.positions(positions))
        return self._join(tokens, self.positions(tokens.ids, positions))

    def last(self, written: Tokens) -> Tensor:
        """[R, D], for the last of the tokens [R, L] written so far."""
        positions = torch.arange(written.ids.shape[1], device=written.ids.device)
        if isinstance(self.positions, Sinusoids):
            return self._join(written.at((..., -1)), self.positions(positions[-1:]))
        return self._join(written.at((..., -1)), self.positions(written.ids, positions, last=True))

    def _join(self, tokens: Tokens, positions: Tensor) -> Tensor:
        x = self.dropout(positions.add(nn.functional.embedding(tokens.ids, self.table), alpha=self.gain))
        if tokens.values is None:
            return x
        # Joined after dropout, which would otherwise erase one number in ten.
        return torch.cat([x, self.scale.squash(tokens.values)[:, None]], dim=1)


class Integrator(nn.Module):
    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        self.blueprint = blueprint
        self.encoding = encoding = ENCODINGS[blueprint.encoding]
        width = blueprint.model.width
        self.source = Embedding(blueprint, looks_ahead=True)
        self.target = Embedding(blueprint, looks_ahead=False)
        stack = blueprint.model.model_dump(exclude={"positions"})
        self.encoder = Encoder(**stack)
        self.decoder = Decoder(**stack)
        self.token_head = Linear(width, encoding.size)
        scale = SCALES[blueprint.value.scale]
        self.value_head = ValueHead(width, scale, encoding.largest) if encoding.has_values else None

    @classmethod
    def load(cls, folder: Path) -> Self:
        try:
            model = cls(Blueprint.model_validate(load_config(folder, WORKLOAD_NAME)))
        except ValidationError as error:
            raise InputError(f"{folder / CONFIG} is damaged: {error.errors()[0]['msg']}") from error
        load_weights(model, folder)
        return model.eval()

    def save_blueprint(self, folder: Path) -> None:
        save_config(folder, WORKLOAD_NAME, self.blueprint.model_dump(mode="json"))

    @property
    def device(self) -> torch.device:
        return self.source.table.device

    def encode(self, integrands: Expressions, batch: Packed) -> Tensor:
        """[T, D]."""
        tokens = integrands.tokens.at(batch.places)
        return self.encoder(self.source(tokens, batch.layout.positions), batch.layout)

    def forward(
        self, integrands: Expressions, source: Packed, answers: Expressions, target: Packed
    ) -> Tensor:
        """[T, D]: the state that predicts each token of the answers, given the true ones before it."""
        previous = self.target(answers.tokens.at(target.places - 1), target.layout.positions)
        return self.decoder(previous, target.layout, self.encode(integrands, source), source.layout)

    def start(self, integrands: Expressions, rows: Tensor) -> Cache:
        batch = integrands.pack(rows)
        return self.decoder.start(self.encode(integrands, batch), batch.layout)

    def step(self, written: Tokens, cache: Cache) -> tuple[Tensor, Tensor | None]:
        """Each next token's log-probability [R, V], and its value [R] should it be a number."""
        return self.predict(self.decoder.step(self.target.last(written), cache))

    def predict(self, hidden: Tensor) -> tuple[Tensor, Tensor | None]:
        values = None if self.value_head is None else self.value_head.numbers(hidden)
        return self.token_head(hidden).float().log_softmax(-1), values
