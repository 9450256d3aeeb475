"""Between stored observations and the tensors that networks take."""

from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor


def to_inputs(stored: Tensor) -> Tensor:
    """uint8 (..., height, width, channels) to floats (..., channels, height, width). Vectors pass through."""
    return stored.float().mul_(1 / 255).movedim(-1, -3) if stored.dtype == torch.uint8 else stored


def to_stored(observations: Tensor) -> NDArray[Any]:
    """The inverse of `to_inputs`."""
    if observations.ndim < 3:
        return observations.float().cpu().numpy()
    return (observations.clamp(0, 1) * 255).round().byte().movedim(-3, -1).cpu().numpy()
