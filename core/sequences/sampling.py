"""From row numbers to each task's questions, on the device and with fixed shapes.

Shapes: B rows of a batch, T = 50 places.
"""

from collections.abc import Mapping
from pathlib import Path
from weakref import WeakValueDictionary

import torch
from torch import Tensor

from core.errors import InputError
from core.sequences.augment import variants
from core.sequences.batch import Batch, Question, places
from core.sequences.data.arrays import TERMS, UNKNOWN, load_splits
from core.sequences.settings import TaskName, TrainingSettings
from core.sequences.tasks.table import TASKS
from core.training.randomness import derive_seed

MIN_PREFIX = 5

_corpora: WeakValueDictionary[tuple[Path, str], Batch] = WeakValueDictionary()
"""So that the runs of a pack share one copy on their GPU."""


class Sampler:
    def __init__(self, folder: Path, settings: TrainingSettings, seed: int, device: str) -> None:
        self.corpus = _corpora.get((folder, device)) or Batch.of(load_splits(folder)["train"], device)
        _corpora[folder, device] = self.corpus
        self.sampling = settings.sampling
        self.rows = settings.task_rows(settings.train.batch)
        self.needs_full = self._for_rows({name: TASKS[name].full_length for name in self.rows})
        self.takes_oeis = self._for_rows({name: name in self.sampling.oeis_tasks for name in self.rows})
        self.stand_ins = _full_length_stand_ins(self.corpus.lengths) if self.needs_full.any() else None
        self.oeis: Batch | None = None
        self.variants: Batch | None = None
        self.short: Batch | None = None
        if self.sampling.oeis_share and self.takes_oeis.any():
            self._load_oeis(folder, seed, device)

    def __call__(self, rows: Tensor) -> dict[TaskName, Question]:
        if self.stand_ins is not None:
            rows = torch.where(self.needs_full, self.stand_ins[rows], rows)
        batch = self.corpus[rows]
        if self.oeis is not None:
            organic = _draw(self.oeis, len(rows))
            if self.variants is not None:
                organic = _mix(organic, _draw(self.variants, len(rows)), self._chance(self.sampling.augment))
            if self.short is not None:
                chosen = self._chance(self.sampling.short_share) & ~self.needs_full
                organic = _mix(organic, _draw(self.short, len(rows)), chosen)
            batch = _mix(batch, organic, self._chance(self.sampling.oeis_share) & self.takes_oeis)
        if self.sampling.prefixes:
            batch = _cut(batch, self._chance(self.sampling.prefixes) & ~self.needs_full)
        questions, start = {}, 0
        for name, count in self.rows.items():
            questions[name] = TASKS[name].pose(batch[start : start + count])
            start += count
        return questions

    def _for_rows(self, flags: Mapping[TaskName, bool]) -> Tensor:
        each = [flags[name] for name, count in self.rows.items() for _ in range(count)]
        return torch.tensor(each, device=self.corpus.terms.device)

    def _chance(self, share: float) -> Tensor:
        return torch.rand(len(self.needs_full), device=self.needs_full.device) < share

    def _load_oeis(self, folder: Path, seed: int, device: str) -> None:
        splits = load_splits(folder)
        organic = splits.get("oeis_train")
        if not organic:
            raise InputError("sampling.oeis_share is set, but data.oeis gives no training sequences")
        self.oeis = Batch.of(organic, device)
        if self.sampling.short_share:
            self.short = Batch.of(splits["oeis_short_train"], device)
        if self.sampling.augment:
            terms = variants(folder, self.sampling.variants, derive_seed(seed, "variants"), device)
            self.variants = _unlabelled(terms, self.oeis) if len(terms) else None


def _full_length_stand_ins(lengths: Tensor) -> Tensor:
    """For each row: itself if it has 50 terms, and else one that has."""
    full = lengths == TERMS
    choices = full.nonzero()[:, 0]
    rows = torch.arange(len(lengths), device=lengths.device)
    # Far from the row itself, so that a short run doesn't meet a sequence twice in one batch.
    return torch.where(full, rows, choices[(rows + len(choices) // 2) % len(choices)])


def _unlabelled(terms: Tensor, like: Batch) -> Batch:
    one = like[:1]
    rest = one.lengths, torch.full_like(one.labels, UNKNOWN), one.complexity * torch.nan, one.hidden
    return Batch(terms, *(tensor.expand(len(terms), *tensor.shape[1:]) for tensor in rest))


def _draw(source: Batch, count: int) -> Batch:
    return source[torch.randint(len(source), [count], device=source.terms.device)]


def _mix(first: Batch, second: Batch, take_second: Tensor) -> Batch:
    pairs = zip(vars(first).values(), vars(second).values(), strict=True)
    return Batch(*(torch.where(take_second.view(-1, *[1] * (a.dim() - 1)), b, a) for a, b in pairs))


def _cut(batch: Batch, chosen: Tensor) -> Batch:
    """The chosen rows as prefixes, each followed by one hidden term."""
    shown = MIN_PREFIX + (torch.rand_like(chosen, dtype=torch.float32) * (batch.lengths - MIN_PREFIX)).long()
    lengths = torch.where(chosen, (shown + 1).minimum(batch.lengths), batch.lengths)
    hidden = chosen[:, None] & (places(lengths) == lengths[:, None] - 1)
    return Batch(batch.terms, lengths, batch.labels, batch.complexity, hidden)
