from collections.abc import Callable

import lightning as L
import torch
from torch import nn

Batch = tuple[torch.Tensor, torch.Tensor]


class Classifier(L.LightningModule):
    def __init__(self, network: nn.Module, optimizer: Callable[..., torch.optim.Optimizer]) -> None:
        super().__init__()
        self.network, self.make_optimizer = network, optimizer

    def training_step(self, batch: Batch) -> torch.Tensor:
        images, labels = batch
        return nn.functional.cross_entropy(self.network(images), labels)

    def validation_step(self, batch: Batch) -> None:
        images, labels = batch
        logits = self.network(images)
        self.log("loss", nn.functional.cross_entropy(logits, labels))
        self.log("accuracy", (logits.argmax(1) == labels).float().mean())

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return self.make_optimizer(self.parameters())
