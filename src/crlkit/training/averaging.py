"""A running average of weights, and the best one that validation has seen."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn


class WeightAverage(nn.Module):
    """Its state is in buffers, so that a checkpoint holds it."""

    running: Tensor
    best: Tensor
    best_loss: Tensor
    best_step: Tensor

    def __init__(self, module: nn.Module, decay: float) -> None:
        super().__init__()
        self.weights, self.decay = list(module.parameters()), decay
        self.register_buffer("running", self._flat())
        self.register_buffer("best", self._flat())
        self.register_buffer("best_loss", torch.tensor(torch.inf))
        self.register_buffer("best_step", torch.tensor(0))

    def update(self, step: int) -> None:
        # Early on, the average covers only the last tenth of the steps.
        self.running.lerp_(self._flat(), 1 - min(self.decay, step / (step + 10)))

    @contextmanager
    def applied(self) -> Iterator[None]:
        own = self._flat()
        self._load(self.running)
        try:
            yield
        finally:
            self._load(own)

    def record(self, loss: float, step: int) -> None:
        if loss < self.best_loss:
            self.best.copy_(self.running)
            self.best_loss.fill_(loss)
            self.best_step.fill_(step)

    def keep_best(self) -> None:
        self._load(self.best)

    @torch.no_grad()
    def _flat(self) -> Tensor:
        return torch.cat([weight.reshape(-1) for weight in self.weights])

    @torch.no_grad()
    def _load(self, flat: Tensor) -> None:
        for weight, values in zip(self.weights, flat.split([w.numel() for w in self.weights]), strict=True):
            weight.copy_(values.view(weight.shape))
