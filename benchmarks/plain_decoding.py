"""Beam search as the paper runs it: one integrand at a time, on `torch.nn`'s layers, with no cache.

It is the baseline for speed, and what the tests hold the batched search to.

Shapes: R sequences of one integrand, L their tokens so far, V the vocabulary.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.plain_layers import PlainStack
from core.integration.batches import Expressions, Tokens
from core.integration.decoding import Candidate
from core.integration.encodings.base import END
from core.integration.expressions.tree import Token
from core.integration.model import Integrator


class Written(NamedTuple):
    score: float = 0.0
    ids: tuple[int, ...] = (END,)
    values: tuple[float, ...] = (0.0,)

    @property
    def finished(self) -> bool:
        return len(self.ids) > 1 and self.ids[-1] == END


class PlainSearch:
    def __init__(self, model: Integrator, padded_to: int = 0) -> None:
        """The paper pads every integrand to 80 tokens."""
        self.model, self.padded_to = model, padded_to
        self.encoder, self.decoder = (
            PlainStack(stack).to(model.device).eval() for stack in (model.encoder, model.decoder)
        )

    @torch.inference_mode()
    def read(self, integrand: Sequence[Token]) -> None:
        encoded = Expressions.encode([integrand], self.model.encoding, self.model.device)
        positions = torch.arange(encoded.longest, device=self.model.device)
        x = self.model.source(encoded.tokens.at(positions + 1), positions)
        x = F.pad(x, (0, 0, 0, max(0, self.padded_to - len(x))))
        self.padding = torch.arange(len(x), device=x.device)[None] >= encoded.longest
        self.memory = self.encoder.encode(x[None], self.padding)

    @torch.inference_mode()
    def following(self, sequences: Sequence[Written]) -> tuple[Tensor, Tensor | None]:
        """The next token's log-probabilities [R, V] and value [R], from the whole of each sequence."""
        model, count = self.model, len(sequences)
        ids = torch.tensor([sequence.ids for sequence in sequences], device=model.device)
        values = torch.tensor([sequence.values for sequence in sequences], device=model.device)
        tokens = Tokens(ids.flatten(), values.flatten() if model.encoding.has_values else None)
        x = model.target(tokens, torch.arange(ids.shape[1], device=model.device).repeat(count))
        memory, padding = self.memory.expand(count, -1, -1), self.padding.expand(count, -1)
        return model.predict(self.decoder.decode(x.unflatten(0, ids.shape), memory, padding)[:, -1])

    def continuations(self, sequences: Sequence[Written], most: int) -> list[Written]:
        """The `most` likeliest of each sequence. At the model's last place, a sequence can only end."""
        log_probabilities, values = self.following(sequences)
        if len(sequences[0].ids) == self.model.blueprint.length:
            log_probabilities = log_probabilities[:, : END + 1]
        gains, ids = log_probabilities.topk(min(most, log_probabilities.shape[1]))
        numbers = [0.0] * len(sequences) if values is None else values.tolist()
        head = self.model.encoding.first_head
        return [
            Written(old.score + gain, (*old.ids, new), (*old.values, number * (new == head)))
            for old, number, *choices in zip(sequences, numbers, gains.tolist(), ids.tolist(), strict=True)
            for gain, new in zip(*choices, strict=True)
        ]

    def search(self, integrand: Sequence[Token], beam: int) -> list[Candidate]:
        self.read(integrand)
        kept = [Written()]
        while live := [sequence for sequence in kept if not sequence.finished]:
            finished = [sequence for sequence in kept if sequence.finished]
            kept = sorted(finished + self.continuations(live, beam), reverse=True)[:beam]
        return [self.candidate(sequence) for sequence in kept]

    def candidate(self, sequence: Written) -> Candidate:
        return Candidate(self.model.encoding.decode(sequence.ids[1:], sequence.values[1:]), sequence.score)
