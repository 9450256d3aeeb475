"""Reading codes from how bright a picture's pixels are, wherever they lie."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from crlkit.nn.layers import mlp
from crlkit.nn.refitting import minimise

BINS = 32
MOST_PIXELS = 4096
STEPS, BATCH = 800, 256


class HistogramReader(nn.Module):
    """A second opinion for an encoder. Convolutions learn exact brightness slowly, and from many pictures."""

    centre: Tensor
    spread: Tensor
    share: Tensor
    """How far each code moves towards this reading. It is 0 until `fit` finds a gain."""

    def __init__(self, channels: int, codes: int) -> None:
        super().__init__()
        features = channels * (BINS + 2)
        self.network = mlp(features, 64, 64, codes)
        self.register_buffer("centre", torch.zeros(features))
        self.register_buffer("spread", torch.ones(features))
        self.register_buffer("share", torch.zeros(codes))

    def forward(self, pictures: Tensor, codes: Tensor) -> Tensor:
        return codes.lerp(self._read(histograms(pictures)), self.share)

    def fit(self, features: Tensor, labels: Tensor, known: Tensor) -> None:
        self.centre.copy_(features.mean(0))
        self.spread.copy_(features.std(0, correction=0) + 0.01)

        def loss(_: float) -> Tensor:
            rows = torch.randint(len(features), (BATCH,), device=features.device)
            errors = functional.smooth_l1_loss(
                self._read(features[rows]), labels[rows], reduction="none", beta=0.05
            )
            return (known[rows] * errors).mean()

        minimise(loss, self.parameters(), STEPS, rate=0.01)

    def weigh(self, features: Tensor, labels: Tensor, known: Tensor, codes: Tensor) -> None:
        """Set `share` on validation rows, where the encoder read `codes`."""
        shares = torch.linspace(0, 1, 11, device=codes.device)
        errors = (known * (codes.lerp(self._read(features), shares[:, None, None]) - labels).abs()).sum(1)
        is_better = errors.min(0).values < (0.97 - 1 / known.sum(0).sqrt()) * errors[0]
        self.share.copy_(shares[errors.argmin(0)] * is_better)

    def _read(self, features: Tensor) -> Tensor:
        return self.network((features - self.centre) / self.spread)


def histograms(pictures: Tensor) -> Tensor:
    """For each channel: its darkest and brightest value, and how many pixels lie above each level between."""
    stride = math.ceil(math.sqrt(pictures[0, 0].numel() / MOST_PIXELS))
    values = pictures[:, :, ::stride, ::stride].flatten(2)
    low, high = values.aminmax(dim=2, keepdim=True)
    bins = ((high - values) / (high - low + 1e-3) * BINS).long()
    counts = values.new_zeros(*values.shape[:2], BINS).scatter_add_(2, bins, torch.ones_like(values))
    above = counts.cumsum(2).log1p()
    return torch.cat([above - above.mean(2, keepdim=True), low, high], 2).flatten(1)
