"""Which variables are functions of their parents, and so never vary by themselves in the data."""

import torch
from torch import Tensor
from torch.nn import functional

from crlkit.nn.blocks import Blocks

CHUNK_ROWS = 64
DETERMINED_BELOW = 0.25
"""A variable is a function of its parents if they predict it to within this share of its spread."""


def find_determined(blocks: Blocks, parents: Tensor, codes: Tensor) -> tuple[list[int], Tensor]:
    """Those variables, and the codes with their blocks smoothed.

    Smoothed, an effect competes on equal terms with its causes even if its labels are coarse.
    """
    determined, smoothed = [], codes.clone()
    for index, block in enumerate(blocks.slices):
        causes = codes[:, : blocks.size][:, parents.to(codes.device)[index, blocks.owner].bool()]
        neighbours = 16 + 4 * causes.shape[1]
        if block not in blocks.categories and causes.shape[1] and len(codes) > 2 * neighbours:
            values = codes[:, block]
            fitted = _local_linear_fit(causes, values, neighbours)
            # A median, so that a few wrong labels do not hide the function.
            spread = (values - values.mean(0)).norm(dim=1).median()
            rounding = _rounding_error(causes, values).clamp(max=DETERMINED_BELOW * spread)
            if (values - fitted).norm(dim=1).median() < DETERMINED_BELOW * spread + rounding:
                determined.append(index)
                smoothed[:, block] = fitted
    return determined, smoothed


def _rounding_error(causes: Tensor, values: Tensor) -> Tensor:
    """A coarse label stands for an interval. This is the median error that the causes' intervals explain."""
    levels = [column.unique() for column in causes.T]
    # Two values are a category, which is exact.
    widths = torch.stack([own.diff().min() if len(own) > 2 else own.new_zeros(()) for own in levels])
    centred = causes - causes.mean(0)
    ridge = 1e-3 * len(causes) * torch.eye(len(widths), device=causes.device)
    slopes = torch.linalg.solve(centred.T @ centred + ridge, centred.T @ values)
    return (slopes * widths[:, None]).norm() / 4


def _local_linear_fit(inputs: Tensor, values: Tensor, neighbours: int) -> Tensor:
    """Each row's value as a plane through its neighbours predicts it."""
    nearest = nearest_rows(inputs, neighbours)
    design = functional.pad(inputs[nearest] - inputs[:, None], (1, 0), value=1)
    ridge = 1e-3 * torch.eye(design.shape[2], device=inputs.device)
    return torch.linalg.solve(design.mT @ design + ridge, design.mT @ values[nearest])[:, 0]


def nearest_rows(rows: Tensor, count: int) -> Tensor:
    """The positions of each row's nearest other rows."""
    nearest = rows.new_empty(len(rows), count, dtype=torch.long)
    for start in range(0, len(rows), CHUNK_ROWS):
        distances = torch.cdist(rows[start : start + CHUNK_ROWS], rows)
        distances.diagonal(start).fill_(torch.inf)
        nearest[start : start + CHUNK_ROWS] = distances.topk(count, largest=False).indices
    return nearest
