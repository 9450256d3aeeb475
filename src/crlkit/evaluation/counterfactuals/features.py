"""Fixed features of observations. Nothing in them is trained, so they share no blind spot with a model."""

import math
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

Array = NDArray[Any]
FILTERS, PATCH, CELLS, COLOUR_CELLS, SIDE = 48, 5, 4, 8, 48
VECTOR_UNITS, MOST_DIRECT = 512, 1024
BATCH = 64


def shrunk(observations: Array, side: int) -> Array:
    """Pictures reduced by a whole factor until they fit the side. Vectors stay as they are."""
    if observations.ndim == 2 or max(observations.shape[1:3]) <= side:
        return observations
    parts = (
        _reduced(part, side) for part in np.array_split(observations, math.ceil(len(observations) / BATCH))
    )
    return torch.cat([(255 * part).round().byte() for part in parts]).permute(0, 2, 3, 1).numpy()


def _reduced(pictures: Array, side: int) -> Tensor:
    floats = torch.tensor(pictures).permute(0, 3, 1, 2) / 255
    factors = [min(math.ceil(max(floats.shape[2:]) / side), length) for length in floats.shape[2:]]
    return functional.avg_pool2d(floats, factors, ceil_mode=True)


class PictureFeatures:
    """Rectified responses to whitened patches of the data, pooled over a grid (Coates et al. 2011)."""

    def __init__(self, pictures: Array) -> None:
        rng, sample = np.random.default_rng(0), _reduced(pictures[:BATCH], SIDE)
        patches = (
            functional.unfold(_padded(sample, PATCH // 2), PATCH, stride=2).mT.flatten(0, 1).double().numpy()
        )
        centre = patches.mean(axis=0)
        variances, axes = np.linalg.eigh(np.cov(patches.T, bias=True))
        whitening = axes / np.sqrt(variances + 0.01 * variances[-1] + 1e-8) @ axes.T
        white = (patches - centre) @ whitening
        # Most patches may be plain background, so those with more contrast are drawn more often.
        lengths = np.linalg.norm(white, axis=1) + 1e-9
        chosen = rng.choice(len(white), FILTERS, p=lengths**2 / (lengths**2).sum())
        filters = white[chosen] / lengths[chosen, None] @ whitening
        thresholds = rng.uniform(0, 0.5, FILTERS) * lengths[chosen]
        self._weight = torch.tensor(filters).float().reshape(FILTERS, -1, PATCH, PATCH)
        self._bias = torch.tensor(-filters @ centre - thresholds).float()

    def __call__(self, pictures: Array) -> Array:
        return np.concatenate([self._of(pictures[s : s + BATCH]) for s in range(0, len(pictures), BATCH)])

    def _of(self, pictures: Array) -> Array:
        x = _reduced(pictures, SIDE)
        stride = 1 if max(x.shape[2:]) <= 32 else 2
        padded = _padded(x, PATCH // 2).contiguous(memory_format=torch.channels_last)
        responses = functional.conv2d(padded, self._weight, self._bias, stride).relu_()
        cells = functional.adaptive_avg_pool2d(responses, CELLS)
        peaks = functional.max_pool2d(responses, responses.shape[2:])
        colours = functional.adaptive_avg_pool2d(x, COLOUR_CELLS)
        parts = (
            cells.sqrt(),
            cells.mean((2, 3)),
            peaks,
            colours,
            x.mean((2, 3)),
            x.amax((2, 3)),
            x.amin((2, 3)),
        )
        return torch.cat([part.flatten(1) for part in parts], 1).numpy()


class VectorFeatures:
    """The standardised vector, and random rectified mixtures of it."""

    def __init__(self, vectors: Array) -> None:
        rng, width = np.random.default_rng(0), vectors.shape[1]
        self._mean, self._spread = vectors.mean(axis=0), vectors.std(axis=0) + 1e-12
        self._mixing = rng.standard_normal((width, VECTOR_UNITS + MOST_DIRECT), "f") / math.sqrt(width)
        self._bias = rng.standard_normal(VECTOR_UNITS, "f")

    def __call__(self, vectors: Array) -> Array:
        x = (vectors - self._mean) / self._spread
        direct = x if x.shape[1] <= MOST_DIRECT else x @ self._mixing[:, VECTOR_UNITS:]
        return np.hstack([direct, np.maximum(x @ self._mixing[:, :VECTOR_UNITS] + self._bias, 0)])


def texture(pictures: Array) -> Array:
    """The logarithms of the detail's strength and sparsity at three scales. Blur and noise shift them."""
    parts = []
    for start in range(0, len(pictures), BATCH):
        x, statistics = torch.tensor(pictures[start : start + BATCH]).float(), []
        x = (x @ torch.full([x.shape[-1]], 1 / (255 * x.shape[-1])))[:, None]
        contrast = x.flatten(1).std(1, correction=0) + 1 / 255
        for _ in range(3):
            padded = _padded(x, 1)
            bends = [
                padded[..., 1:-1, 2:] + padded[..., 1:-1, :-2] - 2 * x,
                padded[..., 2:, 1:-1] + padded[..., :-2, 1:-1] - 2 * x,
            ]
            detail = torch.cat([bend.flatten(1) for bend in bends], 1).abs_()
            statistics += [detail.mean(1), detail.square_().mean(1).sqrt()]
            x = functional.avg_pool2d(x, [min(2, length) for length in x.shape[2:]])
        parts.append(((torch.stack(statistics, 1) + 1 / 255) / contrast[:, None]).log().numpy())
    return np.concatenate(parts)


def _padded(pictures: Tensor, width: int) -> Tensor:
    return functional.pad(pictures, [width] * 4, "replicate")
