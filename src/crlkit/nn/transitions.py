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

from crlkit.nn.gaussians import standard_log_prob
from crlkit.nn.layers import batched_mlp

BENDS = 2
"""Terms in the sum over k. They let the noise be skewed, peaked or two-humped."""


class TransitionPrior(nn.Module):
    """Its methods take windows of codes, (batch, lag + 1, codes), whose last frame is the one to explain."""

    visible: Tensor

    def __init__(self, codes: int, lag: int, width: int = 32, instantaneous: bool = False) -> None:
        """With `instantaneous`, the causes of coordinate i include coordinates j < i of its own frame."""
        super().__init__()
        self.codes, self.lag, self.instantaneous = codes, lag, instantaneous
        inputs = (lag + instantaneous) * codes
        # All networks read the same causes, so their first layers are one matrix.
        self.weight = nn.Parameter(torch.empty(codes, width, inputs).uniform_(-1, 1) / inputs**0.5)
        self.bias = nn.Parameter(torch.zeros(codes * width))
        self.networks = nn.Sequential(nn.SiLU(), *batched_mlp(codes, width, width, 2 + 3 * BENDS))
        # A direct path from a coordinate's own past, which starts as "stay where you were".
        self.persistence = nn.Parameter(functional.pad(torch.ones(codes, 1, 1), (lag - 1, 0)))
        self.register_buffer("visible", torch.ones(codes, inputs).tril(lag * codes - 1)[:, None])

    def forward(self, windows: Tensor) -> tuple[Tensor, Tensor]:
        """The noise and log ∂r_i/∂z_i, each (batch, codes)."""
        noise, log_slope = self._noise(self._hidden(windows, self._first_layers()), windows.permute(2, 0, 1))
        return noise.T, log_slope.T

    def log_prob(self, windows: Tensor) -> Tensor:
        noise, log_slope = self(windows)
        return standard_log_prob(noise) + log_slope

    @torch.enable_grad()
    def jacobian(self, windows: Tensor) -> Tensor:
        """∂r_i/∂z_(frame, j) as (i, batch, lag + 1, j), itself differentiable while training.

        Past the first layer the networks share nothing, so one backward pass gives every row.
        """
        windows = windows if windows.requires_grad else windows.clone().requires_grad_()
        weight = self._first_layers()
        inputs = self._hidden(windows, weight), windows.permute(2, 0, 1)
        of_hidden, of_own = torch.autograd.grad(
            self._noise(*inputs)[0].sum(), inputs, create_graph=self.training
        )
        through = functional.pad(of_hidden @ weight, (0, 0 if self.instantaneous else self.codes))
        return through.unflatten(2, (-1, self.codes)) + of_own.permute(1, 2, 0).diag_embed(dim1=0, dim2=3)

    def _first_layers(self) -> Tensor:
        return self.weight * self.visible if self.instantaneous else self.weight

    def _hidden(self, windows: Tensor, weight: Tensor) -> Tensor:
        causes = windows.flatten(1)[:, : weight.shape[2]]
        hidden = functional.linear(causes, weight.flatten(0, 1), self.bias)
        return hidden.unflatten(1, (self.codes, -1)).transpose(0, 1).contiguous()

    def _noise(self, hidden: Tensor, own: Tensor) -> tuple[Tensor, Tensor]:
        """`hidden` is (codes, batch, width), and `own` each coordinate's window, (codes, batch, lag + 1)."""
        # With the batch as the last axis, every operation below runs over long contiguous rows.
        shift, parameters = self.networks(hidden).permute(2, 0, 1).contiguous().tensor_split([1])
        expected = shift[0] + (own[..., :-1] * self.persistence).sum(-1)
        return monotone_map(own[..., -1] - expected, parameters)


def monotone_map(residual: Tensor, parameters: Tensor) -> tuple[Tensor, Tensor]:
    """r and its log-slope. `parameters` stacks the log-scale and then a, b and c, before any constraint."""
    raw_scale, log_heights, log_rates, offsets = parameters.split([1, BENDS, BENDS, BENDS])
    log_scale = 3 * raw_scale[0].clamp(-3, 3)
    heights, rates = (log_heights.clamp(max=4) - 1).exp(), log_rates.clamp(max=4).exp()
    standard = residual * (-log_scale).exp()
    bends = torch.tanh(rates * standard + offsets)
    slope = (heights * rates * (1 - bends.square())).sum(0)
    return standard + (heights * bends).sum(0), slope.log1p() - log_scale
