"""Diagonal Gaussians. Every function works per coordinate and leaves the sum to the caller."""

import math
from typing import NamedTuple, Self

import torch
from torch import Tensor

LOG_TAU = math.log(math.tau)


class Gaussian(NamedTuple):
    mean: Tensor
    log_variance: Tensor

    @classmethod
    def from_output(cls, output: Tensor, log_variance_offset: float = -4.0) -> Self:
        """Split a network's output in two. Starting narrow lets a decoder read the codes at once."""
        mean, log_variance = output.chunk(2, dim=-1)
        return cls(mean, (log_variance + log_variance_offset).clamp(-16, 8))

    def sample(self) -> Tensor:
        return self.mean + (0.5 * self.log_variance).exp() * torch.randn_like(self.mean)

    def log_prob(self, value: Tensor) -> Tensor:
        return -0.5 * (
            (value - self.mean).square() * (-self.log_variance).exp() + self.log_variance + LOG_TAU
        )

    def entropy(self) -> Tensor:
        return 0.5 * (self.log_variance + LOG_TAU + 1)

    def divergence(self, prior: "Gaussian | None" = None) -> Tensor:
        """KL(self ‖ prior), from the standard normal by default."""
        if prior is None:
            return 0.5 * (self.mean.square() + self.log_variance.exp() - self.log_variance - 1)
        ratio = self.log_variance - prior.log_variance
        return 0.5 * (
            (self.mean - prior.mean).square() * (-prior.log_variance).exp() + ratio.exp() - ratio - 1
        )


def standard_log_prob(value: Tensor) -> Tensor:
    return -0.5 * (value.square() + LOG_TAU)
