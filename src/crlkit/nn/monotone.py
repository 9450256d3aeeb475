"""An increasing, piecewise linear map for each code."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

KNOTS = 25
TAIL = 0.002
"""The share of rows beyond each outer knot, where the map goes on in a straight line."""


class MonotoneMap(nn.Module):
    """It is the identity until it is fitted."""

    inputs: Tensor
    outputs: Tensor
    """(codes, knots)."""

    def __init__(self, size: int) -> None:
        super().__init__()
        for name in ("inputs", "outputs"):
            self.register_buffer(name, torch.linspace(-3, 3, KNOTS).repeat(size, 1))

    def forward(self, codes: Tensor) -> Tensor:
        return interpolate(codes, self.inputs, self.outputs)

    def inverse(self, codes: Tensor) -> Tensor:
        return interpolate(codes, self.outputs, self.inputs)

    def fit(self, codes: Tensor, distances: Callable[[int, Tensor], Tensor]) -> None:
        """Standardised outputs, whose knots are as far apart as `distances(code, knots)` says."""
        levels = torch.linspace(TAIL, 1 - TAIL, KNOTS, device=codes.device)
        self.inputs.copy_(codes.quantile(levels, 0).T + 1e-4 * levels)
        for code, knots in enumerate(self.inputs):
            steps = distances(code, knots)
            self.outputs[code, 0] = 0
            self.outputs[code, 1:] = (steps / steps.sum().clamp(1e-12) + 1e-4).cumsum(0)
        mapped = self(codes)
        self.outputs.sub_(mapped.mean(0)[:, None]).div_(mapped.std(0, correction=0).clamp(1e-3)[:, None])


def interpolate(values: Tensor, inputs: Tensor, outputs: Tensor) -> Tensor:
    """(rows, codes) through (codes, knots), with rising `inputs`. Beyond them the mean slope goes on."""
    values = values.T
    inside = values.clamp(inputs[:, :1], inputs[:, -1:]).contiguous()
    right = torch.searchsorted(inputs, inside).clamp(1, inputs.shape[1] - 1)
    start, end = inputs.gather(1, right - 1), inputs.gather(1, right)
    share = (inside - start) / (end - start).clamp(1e-12)
    slope = (outputs[:, -1:] - outputs[:, :1]) / (inputs[:, -1:] - inputs[:, :1])
    return (outputs.gather(1, right - 1).lerp(outputs.gather(1, right), share) + slope * (values - inside)).T
