"""The prior over a frame's codes given the frames before it, which TDRL, CaRiNG and IDOL share.

Each coordinate has its own network, which reads the causes and gives the parameters of a map to noise:

    u = (z_i − shift)·exp(−log_scale)
    ε_i = r_i(causes, z_i) = u + Σ_k a_k·tanh(b_k·u + c_k)            a, b > 0
    log p(z_i | causes) = log N(ε_i; 0, 1) + log ∂r_i/∂z_i

r_i rises strictly and without bound in z_i, so this is a proper density, and its slope has a closed form.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from crlkit.nn.gaussians import standard_log_density
from crlkit.nn.layers import batched_mlp

BENDS = 2
"""Terms in the sum over k. They let the noise be skewed, peaked or two-humped."""


class TransitionPrior(nn.Module):
    """Its methods take windows of codes, (batch, lag + 1, codes), whose last frame is the one to explain."""

    visible: Tensor

    def __init__(self, codes: int, lag: int, width: int = 64, instantaneous: bool = False) -> None:
        """With `instantaneous`, the causes of coordinate i include coordinates j < i of its own frame."""
        super().__init__()
        self.codes, self.lag = codes, lag
        self.networks = batched_mlp(codes, (lag + 1) * codes, width, width, 2 + 3 * BENDS)
        # A direct path from a coordinate's own past, which starts as "stay where you were".
        self.persistence = nn.Parameter(functional.pad(torch.ones(codes, 1, 1), (0, 0, lag - 1, 0)))
        present = torch.ones(codes, codes).tril(-1) * instantaneous
        self.register_buffer("visible", torch.cat([torch.ones(codes, lag * codes), present], 1)[:, None])

    def forward(self, windows: Tensor) -> tuple[Tensor, Tensor]:
        """The noise and log ∂r_i/∂z_i, each (batch, codes)."""
        noise, log_slope = self._noise(windows.flatten(1), windows.permute(2, 0, 1))
        return noise.T, log_slope.T

    def log_density(self, windows: Tensor) -> Tensor:
        noise, log_slope = self(windows)
        return standard_log_density(noise) + log_slope

    @torch.enable_grad()
    def jacobian(self, windows: Tensor) -> Tensor:
        """∂r_i/∂z_(frame, j) as (i, batch, lag + 1, j), itself differentiable while training.

        Each network gets its own copy of the window, so one backward pass gives every row.
        """
        copies = windows.expand(self.codes, *windows.shape)
        copies = copies if copies.requires_grad else copies.clone().requires_grad_()
        noise = self._noise(copies.flatten(2), copies.diagonal(dim1=0, dim2=3).permute(2, 0, 1))[0]
        return torch.autograd.grad(noise.sum(), copies, create_graph=self.training)[0]

    def _noise(self, causes: Tensor, own: Tensor) -> tuple[Tensor, Tensor]:
        """`own` is each coordinate's own window, (codes, batch, lag + 1)."""
        # With the batch as the last axis, every operation below runs over long contiguous rows.
        outputs = self.networks(causes * self.visible).permute(2, 0, 1).contiguous()
        shift = outputs[0] + (own[..., :-1] @ self.persistence)[..., 0]
        return monotone_map(own[..., -1] - shift, outputs[1:])


def monotone_map(residual: Tensor, parameters: Tensor) -> tuple[Tensor, Tensor]:
    """r and its log-slope. `parameters` stacks the log-scale and then a, b and c, before any constraint."""
    raw_scale, log_heights, log_rates, offsets = parameters.split([1, BENDS, BENDS, BENDS])
    log_scale = 3 * raw_scale[0].clamp(-3, 3)
    heights, rates = (log_heights.clamp(max=4) - 1).exp(), log_rates.clamp(max=4).exp()
    standard = residual * (-log_scale).exp()
    bends = torch.tanh(rates * standard + offsets)
    slope = (heights * rates * (1 - bends.square())).sum(0)
    return standard + (heights * bends).sum(0), slope.log1p() - log_scale
