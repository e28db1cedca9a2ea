"""Batched beam search with a key-value cache. A beam of one is greedy search.

An answer's score is the sum of its tokens' log-probabilities. A finished answer keeps its place in the beam
until likelier ones push it out, but leaves the model's batch, so no step works on finished sequences.

Shapes: N integrands, K the beam, R unfinished sequences, C choices for each, L tokens so far.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from core.integration.batches import Expressions, Tokens
from core.integration.encodings.base import END
from core.integration.expressions.tree import Token
from core.integration.grammar import Grammar
from core.integration.model import Integrator

_SOURCE_TOKENS = {"cpu": 16_384, "cuda": 65_536}
"""In one batch, over all its beams. It bounds the cache, which is largest when no answer ends early."""


class Candidate(NamedTuple):
    tokens: list[Token] | None
    """None where the model misspelt a number."""
    score: float


@torch.inference_mode()
def search(
    model: Integrator, integrands: Sequence[Sequence[Token]], beam: int, constrained: bool = False
) -> list[list[Candidate]]:
    """Up to `beam` answers for each integrand, the likeliest first. All must be readable by the model."""
    if not integrands:
        return []
    encoded = Expressions.encode(integrands, model.encoding, model.device)
    grammar = Grammar(model.encoding, model.device) if constrained else None
    found: dict[int, list[Candidate]] = {}
    for rows in encoded.by_length(_SOURCE_TOKENS[model.device.type] // beam):
        found.update(zip(rows.tolist(), _search_batch(model, encoded, rows, beam, grammar), strict=True))
    return [found[row] for row in range(len(integrands))]


def _search_batch(
    model: Integrator, integrands: Expressions, rows: Tensor, beam: int, grammar: Grammar | None
) -> list[list[Candidate]]:
    cache = model.start(integrands, rows)
    beams = _Beams(len(rows), beam, model)
    owed = torch.ones_like(rows)
    for room in range(model.blueprint.length - 2, -2, -1):
        written = beams.written()
        log_probabilities, values = model.step(written, cache)
        if grammar:
            last = written.ids[:, -1]
            owed = owed + grammar.change[last]
            log_probabilities.masked_fill_(~grammar.allowed(owed, last, room), -torch.inf)
        elif room < 0:
            log_probabilities[:, END + 1 :] = -torch.inf
        parents = beams.extend(log_probabilities, values)
        if not len(parents):
            break
        if beam > 1 or len(parents) < len(owed):
            cache.reorder(parents)
            owed = owed[parents]
    return beams.candidates()


class _Beams:
    """N * K slots. `live` [R] are those that the model is still writing, in the order of its batch."""

    def __init__(self, items: int, beam: int, model: Integrator) -> None:
        self.beam = beam
        self.encoding = model.encoding
        self.first_slots = torch.arange(items, device=model.device)[:, None] * beam
        self.live = self.first_slots[:, 0]
        self.scores = torch.full((items * beam,), -torch.inf, device=model.device).index_fill(0, self.live, 0)
        self.ids = torch.full((items * beam, 1), END, device=model.device)  # [N * K, L]
        self.values = torch.zeros_like(self.ids, dtype=torch.float32)

    def written(self) -> Tokens:
        """[R, L]."""
        return Tokens(self.ids, self.values if self.encoding.has_values else None).at(self.live)

    def extend(self, log_probabilities: Tensor, values: Tensor | None) -> Tensor:
        """Keep each item's K best continuations. Gives the batch row that each live one continues."""
        choices = min(self.beam, self.encoding.size)
        gains, ids = log_probabilities.topk(choices)  # [R, C]
        # A finished answer has one continuation: itself, at no cost.
        scores = self.scores.new_full((len(self.scores), choices), -torch.inf)
        scores[:, 0] = self.scores
        scores[self.live] = self.scores[self.live, None] + gains
        best, picks = scores.view(-1, self.beam * choices).topk(self.beam)  # [N, K]
        self.scores = best.flatten()
        slots, picks = (self.first_slots + picks // choices).flatten(), picks.flatten() % choices
        batch_rows = torch.full_like(slots, -1).index_copy(
            0, self.live, torch.arange(len(ids), device=ids.device)
        )
        parents = batch_rows[slots]
        chosen = torch.where(parents >= 0, ids[parents, picks], END)
        self.ids = torch.cat([self.ids[slots], chosen[:, None]], dim=1)
        if values is not None:
            numbers = values[parents] * (chosen == self.encoding.first_head)
            self.values = torch.cat([self.values[slots], numbers[:, None]], dim=1)
        self.live = ((chosen != END) & (self.scores > -torch.inf)).nonzero()[:, 0]
        return parents[self.live]

    def candidates(self) -> list[list[Candidate]]:
        ids, values = self.ids[:, 1:].tolist(), self.values.expand_as(self.ids)[:, 1:].tolist()
        found: list[list[Candidate]] = [[] for _ in self.first_slots]
        for slot, score in enumerate(self.scores.tolist()):
            if score > -torch.inf:
                found[slot // self.beam].append(
                    Candidate(self.encoding.decode(ids[slot], values[slot]), score)
                )
        return found
