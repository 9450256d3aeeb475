"""Short fits of a few parameters, outside the training loop."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor


def minimise(
    loss: Callable[[float], Tensor], parameters: Iterable[Tensor], steps: int, rate: float = 0.02
) -> None:
    """Adam with a warm-up and a decay. `loss` gets the progress, from 0 to 1."""
    optimizer = torch.optim.Adam(parameters, rate, betas=(0.9, 0.99), fused=True)
    with torch.enable_grad():
        for step in range(steps):
            optimizer.param_groups[0]["lr"] = rate * min(1, (step + 1) / 20, 2 * (1 - step / steps))
            optimizer.zero_grad()
            loss(step / steps).backward()
            optimizer.step()
    optimizer.zero_grad()
