"""A network between two small vectors, and closed forms that give it a start."""

import torch
from torch import Tensor, nn

from crlkit.nn.layers import mlp, zero_last_layer

RIDGE = 0.01
"""In mean variances of an input."""


class Readout(nn.Module):
    """A linear map plus a network that starts at zero, so that simple solutions are found first."""

    def __init__(self, inputs: int, outputs: int, width: int = 64) -> None:
        super().__init__()
        self.linear, self.network = nn.Linear(inputs, outputs), mlp(inputs, width, width, outputs)
        zero_last_layer(self.network)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.linear(inputs) + self.network(inputs)

    @torch.no_grad()
    def start_at(self, weights: Tensor, rows: Tensor) -> None:
        """Begin again as `inputs @ weights`, standardised on these rows."""
        values = rows @ weights
        deviation = values.std(0, correction=0).clamp(1e-12)
        self.linear.weight.copy_((weights / deviation).T)
        self.linear.bias.copy_(-values.mean(0) / deviation)
        zero_last_layer(self.network)


def standardised(values: Tensor, like: Tensor | None = None) -> Tensor:
    like = values if like is None else like
    return (values - like.mean(0)) / (like.var(0, correction=0) + 1e-8).sqrt()


def moment(rows: Tensor) -> Tensor:
    """The mean outer product, which is 0 without rows."""
    return rows.T @ rows / max(len(rows), 1)


def with_ridge(matrix: Tensor, share: float = RIDGE) -> Tensor:
    return matrix + (share * matrix.diagonal().mean() + 1e-8) * torch.eye(len(matrix), device=matrix.device)


def best_directions(gain: Tensor, cost: Tensor) -> Tensor:
    """Columns w, by falling wᵀ·gain·w / wᵀ·cost·w."""
    whitening = torch.linalg.cholesky(with_ridge(cost)).inverse().T
    return whitening @ torch.linalg.eigh(whitening.T @ gain @ whitening).eigenvectors.flip(1)


def whitening(rows: Tensor) -> Tensor:
    """A matrix that gives every direction a variance of about 1, but for those that are nearly constant."""
    variances, axes = torch.linalg.eigh(moment(rows - rows.mean(0)))
    return axes * (variances + 0.003 * variances.max() + 1e-12).rsqrt()
