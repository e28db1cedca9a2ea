"""A baseline's training step: PyTorch's own optimiser, autocast and compiler around the plain layers."""

from collections.abc import Hashable
from pathlib import Path

import torch

from benchmarks.plain_layers import PlainStack
from benchmarks.problems import PROBLEMS, Padding
from core.training.graphs import Graphs
from core.training.order import DataOrder
from core.training.precision import uses_bf16
from core.workload import Stage

PADDINGS: dict[str, Padding] = {"stock": "paper", "best": "longest", "compiled": "eights"}


class PlainTrainer:
    def __init__(
        self, workload: str, stage: Stage, corpus: Path, seed: int, device: str, contender: str
    ) -> None:
        self.problem = problem = PROBLEMS[workload](stage.config, corpus, seed, device, PADDINGS[contender])
        self._device = torch.device(device)
        expert, compiled = contender != "stock", contender == "compiled"
        torch.manual_seed(seed)
        self._order = DataOrder(problem.examples, problem.train.batch, seed, self._device, problem.buckets)
        self._rows = self._order.at(0)[0].clone()
        self._graphs = Graphs() if compiled and device == "cuda" else None
        self._adam = torch.optim.Adam(
            [weight for weight in problem.model.parameters() if weight.requires_grad],
            lr=torch.zeros((), device=device) if self._graphs else problem.optim.lr,
            weight_decay=problem.optim.weight_decay,
            fused=expert or None,
            capturable=self._graphs is not None,
        )
        self._bf16 = expert and uses_bf16(problem.train.precision, self._device)
        if expert and device == "cuda":
            torch.set_float32_matmul_precision("high")
            # cuDNN builds a plan for each new pair of lengths, which takes longer than many steps.
            torch.backends.cuda.enable_cudnn_sdp(False)
        if compiled:
            self._compile(dynamic=problem.buckets is not None)

    def step(self, step: int) -> None:
        rows, bucket = self._order.at(step)
        lr = self.problem.optim.rate(step, self.problem.train.steps, self._order.steps_per_epoch)
        group = self._adam.param_groups[0]
        if self._graphs is None:
            self._rows, group["lr"] = rows, lr
            self._train(bucket)
        else:
            self._rows.copy_(rows)
            group["lr"].fill_(lr)
            self._graphs.run(self._train, bucket)

    @torch.no_grad()
    def valid_loss(self) -> float:
        self.problem.model.eval()
        with torch.compiler.set_stance("force_eager"):
            return self.problem.valid_loss()

    def _train(self, bucket: Hashable) -> None:
        with torch.autocast(self._device.type, torch.bfloat16, enabled=self._bf16, cache_enabled=False):
            loss = self.problem.loss(self._rows, bucket)["loss"]
        loss.backward()
        self._adam.step()
        self._adam.zero_grad()

    def _compile(self, dynamic: bool) -> None:
        for stack in self.problem.model.modules():
            if isinstance(stack, PlainStack):
                for name in ("encode", "decode"):
                    setattr(stack, name, torch.compile(getattr(stack, name), dynamic=dynamic))
