"""The encoder with the heads of some tasks."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

import torch
from torch import Tensor, nn

from core.sequences.batch import Question, View
from core.sequences.data.arrays import TERMS
from core.sequences.encoder import Encoded, SequenceEncoder
from core.sequences.settings import ModelSettings, TaskName
from core.sequences.tasks.base import Solver, Task
from core.sequences.tasks.contrastive import TOP, Lookup
from core.sequences.tasks.table import TASKS

CHUNK = {"cpu": 128, "cuda": 1024}
"""Rows of one pass without gradients: few enough for a CPU's cache, and enough to fill a GPU."""


class SequenceModel(nn.Module):
    def __init__(self, settings: ModelSettings, tasks: Sequence[TaskName], finetuning: bool = False) -> None:
        super().__init__()
        self.encoder = SequenceEncoder(settings)
        self.tasks = nn.ModuleDict({name: TASKS[name](settings, finetuning) for name in tasks})

    @property
    def device(self) -> torch.device:
        return self.encoder.embed.weight.device

    def task(self, name: TaskName) -> Task:
        return cast(Task, self.tasks[name])

    def forward(self, questions: Mapping[TaskName, Question]) -> dict[TaskName, Tensor]:
        """Each task's loss, from one pass of the encoder over all their rows."""
        rows = [(asked.terms, asked.lengths, asked.hidden) for asked in questions.values()]
        encoded: Encoded = self.encoder(View.of(*map(torch.cat, zip(*rows, strict=True))))
        parts = encoded.split([len(asked) for asked in questions.values()])
        return {
            name: self.task(name).loss(part, asked)
            for (name, asked), part in zip(questions.items(), parts, strict=True)
        }

    @torch.no_grad()
    def answer(self, name: TaskName, view: View) -> Any:
        """The task's answers to any number of rows, on the host."""
        answers = [self.task(name).answer(self.encoder(chunk)) for chunk in self.chunks(view)]
        if isinstance(answers[0], Tensor):
            return torch.cat(answers).cpu()
        return type(answers[0])(*(torch.cat(parts).cpu() for parts in zip(*answers, strict=True)))

    @torch.no_grad()
    def solver(self, name: TaskName, pool: Tensor | None = None) -> Solver:
        """`pool` [M, 50] holds the terms that a lookup task chooses among."""
        task = self.task(name)
        if pool is None or not isinstance(task, Lookup):
            return lambda view: self.answer(name, view)
        whole = View.of(pool, torch.full([len(pool)], TERMS), torch.zeros_like(pool, dtype=torch.bool))
        points = torch.cat([task.answer(self.encoder(chunk)) for chunk in self.chunks(whole)])

        @torch.no_grad()
        def look_up(view: View) -> Tensor:
            gaps = (task.distances(task.answer(self.encoder(chunk)), points) for chunk in self.chunks(view))
            return pool[torch.cat([gap.topk(max(TOP), largest=False).indices for gap in gaps]).cpu()]

        return look_up

    def chunks(self, view: View) -> list[View]:
        return view.to(self.device).chunks(CHUNK[self.device.type])
