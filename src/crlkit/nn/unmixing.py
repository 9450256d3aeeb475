"""An invertible map between an autoencoder's coordinates and the codes."""

import torch
from torch import Tensor, nn

from crlkit.nn.layers import mlp, zero_last_layer


class Unmixing(nn.Module):
    """A linear map, then `layers` pairs of an affine coupling and a linear map. It starts as the identity.

    To turn a VAE's codes, its encoder and decoder must move in step, which takes gradient descent very long.
    This map is part of both, so it turns the codes at no cost in reconstruction.
    """

    def __init__(self, size: int, layers: int, width: int = 48) -> None:
        super().__init__()
        layers *= size > 1
        self.linear = nn.Parameter(torch.eye(size).repeat(layers + 1, 1, 1))
        self.couplings = nn.ModuleList(_Coupling(size, layer, width) for layer in range(layers))

    def forward(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """The codes, and log|det| of the Jacobian for each row."""
        first, *others = self.linear.unbind()
        values, log_det = values @ first, self.linear.slogdet().logabsdet.sum().expand(len(values))
        for coupling, linear in zip(self.couplings, others, strict=True):
            log_scale, offset = coupling(values)
            values, log_det = (values * log_scale.exp() + offset) @ linear, log_det + log_scale.sum(1)
        return values, log_det

    def linear_part(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """The same for the first linear map alone, which is the whole map until the others are trained."""
        return values @ self.linear[0], self.linear[0].slogdet().logabsdet.expand(len(values))

    def inverse(self, codes: Tensor) -> Tensor:
        first, *others = torch.linalg.inv_ex(self.linear).inverse.unbind()
        for coupling, linear in reversed(list(zip(self.couplings, others, strict=True))):
            codes = codes @ linear
            log_scale, offset = coupling(codes)
            codes = (codes - offset) * (-log_scale).exp()
        return codes @ first


class _Coupling(nn.Module):
    """The log-scale and offset of half of the coordinates, from the other half."""

    moved: Tensor

    def __init__(self, size: int, layer: int, width: int) -> None:
        super().__init__()
        # Each two layers split by the next bit of the position, so that all pairs get to meet.
        bit = layer // 2 % (size - 1).bit_length()
        self.register_buffer("moved", ((torch.arange(size) >> bit) + layer).remainder(2).float(), False)
        self.network = mlp(size, width, 2 * size)
        zero_last_layer(self.network)

    def forward(self, values: Tensor) -> tuple[Tensor, Tensor]:
        log_scale, offset = self.network(values * (1 - self.moved)).chunk(2, 1)
        return log_scale.tanh() * self.moved, offset * self.moved
