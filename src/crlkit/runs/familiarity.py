"""Whether a picture is like those that a run was trained on, from a few statistics of each."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from crlkit.data.dataset import Dataset
from crlkit.runs.inference import row_slices

Floats = NDArray[np.floating[Any]]

THUMBNAIL, COMPONENTS = 16, 32
FEWEST_ROWS, MOST_ROWS, MOST_VALUES = 300, 1500, 80_000_000
STATISTICS = {
    # What too little and too much mean, and the least margin: that which saving as JPEG or resizing needs.
    "brightness": ("darker", "brighter", 0.04),
    "background": ("darker", "brighter", 0.04),
    "contrast": ("flatter", "higher in contrast", 0.15),
    "colour": ("less colourful", "more colourful", 0.3),
    "detail": ("smoother", "grainier", 0.4),
    "edges": ("more evenly textured", "more like a drawing", 0.2),
    "stripes": ("more striped downwards", "more striped across", 0.3),
    "distance": ("", "further from the mean picture", 0.3),
    "residual": ("", "different in its layout", 0.2),
}


@dataclass(frozen=True)
class Familiarity:
    """The principal components of small thumbnails, and the range of each statistic on held-out pictures."""

    mean: Floats
    components: Floats
    deviations: Floats
    low: Floats
    high: Floats

    @classmethod
    def fit(cls, data: Dataset) -> Self:
        """Ranges come from validation rows and from a quarter of the training groups, which the components
        do not see. So they allow for new individuals."""
        rows = np.clip(MOST_VALUES // data.store[0].size, FEWEST_ROWS, MOST_ROWS)
        data = data.subset(np.sort(np.random.default_rng(0).permutation(len(data))[:rows]))
        groups = pd.factorize(data.table["group" if "group" in data.table else "instance"])[0]
        held_out = (data.table["split"] != "train").to_numpy() | (groups % 4 == 3)
        held_out = held_out if 0 < held_out.sum() < len(data) else np.arange(len(data)) == len(data) - 1
        plain, thumbnails = _measure(data)
        mean = thumbnails[~held_out].mean(0)
        centred = (thumbnails[~held_out] - mean).astype(float)
        variances, directions = np.linalg.eigh(centred.T @ centred / len(centred))
        top = slice(-max(1, min(COMPONENTS, len(centred) // 4, len(mean) // 4)), None)
        model = mean, directions[:, top].astype("f"), np.sqrt(variances[top].clip(1e-3)).astype("f")
        statistics = np.hstack([plain, _fit_to(thumbnails, *model)])
        statistics[~held_out, plain.shape[1] :] = np.nan
        low, high = np.nanquantile(statistics, [0.002, 0.998], axis=0)
        # The fewer the individuals, the further the next one may lie outside their range.
        share = 0.1 + 1 / np.sqrt(len(np.unique(groups[held_out])))
        margin = np.maximum(share * (high - low), [least for *_, least in STATISTICS.values()])
        return cls(*model, (low - margin).astype("f"), (high + margin).astype("f"))

    def differences(self, data: Dataset) -> list[str]:
        """For each picture, how it is unlike the training data. The text is empty if it is not."""
        plain, thumbnails = _measure(data)
        statistics = np.hstack([plain, _fit_to(thumbnails, self.mean, self.components, self.deviations)])
        words = np.array([meanings[:2] for meanings in STATISTICS.values()])
        found = np.where(
            statistics < self.low, words[:, 0], np.where(statistics > self.high, words[:, 1], "")
        )
        return [" and ".join(list(dict.fromkeys(filter(None, row)))[:2]) for row in found.tolist()]


def _measure(data: Dataset) -> tuple[Floats, Floats]:
    """The statistics that need no training pictures, and flat thumbnails."""
    parts = (_measure_pictures(data.observations(part)) for part in row_slices(len(data), data.shape))
    plain, thumbnails = map(np.concatenate, zip(*parts, strict=True))
    return plain, thumbnails


def _measure_pictures(pictures: NDArray[Any]) -> tuple[Floats, Floats]:
    planes = np.ascontiguousarray(np.moveaxis(pictures, 3, 1), np.float32) / 255
    grey, (height, width) = planes.mean(1), planes.shape[2:]
    colour = np.abs(planes - grey[:, None]).mean((1, 2, 3))
    steps = [np.abs(np.diff(grey, axis=axis)).reshape(len(grey), -1) for axis in (1, 2)]
    down, across = (step.sum(1) / (height * width) + 0.005 for step in steps)
    peaks = np.sqrt(sum(np.square(step).sum(1) for step in steps) / (height * width)) + 0.01
    sizes = [grey.std((1, 2)) + 0.01, colour + 0.02, down + across, peaks / (down + across), down / across]
    levels = [grey.mean((1, 2)), np.median(grey[:, :: -(-height // 32), :: -(-width // 32)], (1, 2))]
    thumbnails = _averaging(height) @ planes @ _averaging(width).T
    return np.column_stack([*levels, *np.log(sizes)]), thumbnails.reshape(len(pictures), -1)


def _averaging(length: int) -> Floats:
    """The matrix that shrinks one side to that of a thumbnail."""
    side = min(length, THUMBNAIL)
    blocks = np.arange(length) * side // length == np.arange(side)[:, None]
    return np.asarray(blocks / blocks.sum(1, keepdims=True), np.float32)


def _fit_to(thumbnails: Floats, mean: Floats, components: Floats, deviations: Floats) -> Floats:
    """How far out a picture lies along the components, and how much of it they leave unexplained."""
    along = (thumbnails - mean) @ components
    distance = np.sqrt(np.square(along / deviations).mean(1))
    residual = np.sqrt(np.square(thumbnails - mean - along @ components.T).mean(1))
    return np.log([distance + 1, residual + 0.03]).T
