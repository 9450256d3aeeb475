"""What older releases stored, in today's form. No other file knows of older formats."""

from typing import Any

import torch
from torch import Tensor


def upgrade_specification(stored: dict[str, Any]) -> dict[str, Any]:
    """`format` stays as it is, since the weights beside the file are still of that format."""
    return stored


def upgrade_weights(stored_format: int, method: str, weights: dict[str, Tensor]) -> dict[str, Tensor]:
    if stored_format < 2 and method in ("causal-vae", "scm-vae"):
        weights = weights | {"stage": torch.tensor(2)}
    return weights
