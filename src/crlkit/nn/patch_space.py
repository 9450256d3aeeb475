"""Pictures as a grid of about 16 × 16 patches, in the coordinates that generative networks work on."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

GRID_SIDE = 16
MOST_COMPONENTS = 48


class PatchSpace(nn.Module):
    """Each patch's leading principal components, around the mean picture, with an overall deviation of 1."""

    mean: Tensor
    basis: Tensor
    deviation: Tensor
    variances: Tensor
    """Of the components."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.shape, self.patch = shape, max(2, math.ceil(math.sqrt(shape[1] * shape[2]) / GRID_SIDE - 0.25))
        rows, columns = (2 * math.ceil(side / self.patch / 2) for side in shape[1:])
        values = shape[0] * self.patch**2
        self.grid = (min(values, MOST_COMPONENTS), rows, columns)
        self.register_buffer("mean", torch.zeros(rows, columns, values))
        self.register_buffer("basis", torch.eye(values, self.grid[0]))
        self.register_buffer("deviation", torch.ones(()))
        self.register_buffer("variances", torch.ones(self.grid[0]))

    def fit(self, pictures: Tensor) -> None:
        patches = self._patches(pictures)
        self.mean.copy_(patches.mean(0))
        centred = patches.sub_(self.mean).flatten(0, 2)
        covariance = (centred.T @ centred / len(centred)).cpu()
        variances, basis = (part[..., -self.grid[0] :] for part in torch.linalg.eigh(covariance))
        self.deviation.copy_(variances.mean().clamp(1e-8).sqrt())
        self.basis.copy_(basis)
        self.variances.copy_(variances.clamp(0) / variances.mean().clamp(1e-8) + 1e-4)

    @property
    def centre(self) -> Tensor:
        """The mean picture, less its mean patch, in these coordinates."""
        return (self.mean - self.mean.mean((0, 1))) @ self.basis / self.deviation

    @property
    def pixel_deviation(self) -> Tensor:
        return self.deviation * (self.grid[0] / len(self.basis)) ** 0.5

    def forward(self, pictures: Tensor) -> Tensor:
        """(batch, rows, columns, components)."""
        return (self._patches(pictures) - self.mean) @ self.basis / self.deviation

    def inverse(self, components: Tensor, centred: bool = False) -> Tensor:
        """With `centred`, without the mean picture."""
        patches = components * self.deviation @ self.basis.T + (0 if centred else self.mean)
        pictures = functional.pixel_shuffle(patches.permute(0, 3, 1, 2), self.patch)
        return pictures[:, :, : self.shape[1], : self.shape[2]]

    def _patches(self, pictures: Tensor) -> Tensor:
        padding = (0, self.grid[2] * self.patch - self.shape[2], 0, self.grid[1] * self.patch - self.shape[1])
        padded = functional.pad(pictures, padding, "replicate") if any(padding) else pictures
        return functional.pixel_unshuffle(padded, self.patch).permute(0, 2, 3, 1)
