from collections.abc import Callable

from models.base import Classifier
from torch import nn, optim


class CNN(Classifier):
    def __init__(self, channels: int, optimizer: Callable[..., optim.Optimizer]) -> None:
        network = nn.Sequential(
            nn.Conv2d(1, channels, 3), nn.ReLU(), nn.Flatten(), nn.Linear(36 * channels, 10)
        )
        super().__init__(network, optimizer)
