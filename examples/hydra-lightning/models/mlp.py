from collections.abc import Callable

from models.base import Classifier
from torch import nn, optim


class MLP(Classifier):
    def __init__(self, width: int, optimizer: Callable[..., optim.Optimizer]) -> None:
        network = nn.Sequential(nn.Flatten(), nn.Linear(64, width), nn.ReLU(), nn.Linear(width, 10))
        super().__init__(network, optimizer)
