"""Rows that show what a score is worth. Each has as many codes as the data has variables."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from crlkit.data.dataset import Dataset
from crlkit.evaluation.encoders import codes_of
from crlkit.metrics.problem import mismatched_rows
from crlkit.nn.encoders import build_encoder
from crlkit.nn.inputs import to_inputs

Encode = Callable[[Dataset], NDArray[Any]]

FITTED_VALUES = 2**26
"""PCA is fitted on as many training rows as hold this many values."""


def pca(data: Dataset, seed: int) -> Encode:
    count = len(data.variables)
    rows = _training_sample(data, max(4 * count, FITTED_VALUES // math.prod(data.shape))).flatten(1)
    mean = rows.mean(0)
    # Spare directions and iterations make the randomised decomposition as good as the exact one.
    axes = torch.svd_lowrank(rows.sub_(mean), min(count + 12, *rows.shape), niter=6)[2][:, :count]
    return lambda part: codes_of(lambda inputs: (inputs.flatten(1) - mean) @ axes, part, "cpu")


def untrained(data: Dataset, seed: int) -> Encode:
    encoder, rows = build_encoder(data.shape, len(data.variables)), _training_sample(data, 512)
    for module in encoder.modules():
        if fit := getattr(module, "fit_observations", None):
            fit(rows.mean(0), rows.var(0, correction=0))
    return lambda part: codes_of(encoder, part)


def mixtures(data: Dataset, seed: int) -> Encode:
    weights = np.random.default_rng(seed).normal(size=(len(data.variables),) * 2)
    return lambda part: _standard_factors(part) @ weights


def chance(data: Dataset, seed: int) -> Encode:
    def encode(part: Dataset) -> NDArray[Any]:
        # Whole instances trade places: shuffling single frames would flatter a score on a few long clips.
        instance = np.unique(part.table["instance"], return_inverse=True)[1]
        return _standard_factors(part)[mismatched_rows(instance, np.random.default_rng([seed, 3]))]

    return encode


@dataclass(frozen=True)
class ReferenceRow:
    title: str
    build: Callable[[Dataset, int], Encode]
    supervision: str
    seeded: bool
    meaning: str


REFERENCES = {
    "pca": ReferenceRow("PCA", pca, "none", False, "PCA is fitted on the training split."),
    "untrained": ReferenceRow(
        "Untrained encoder", untrained, "none", True, "The untrained encoder is the methods' own network."
    ),
    "mixtures": ReferenceRow(
        "Random mixtures",
        mixtures,
        "true factors",
        True,
        "Random mixtures are linear maps of the true factors: fully informed and fully entangled.",
    ),
    "chance": ReferenceRow(
        "Chance", chance, "none", False, "Chance takes the factors of other instances as codes."
    ),
}


def _training_sample(data: Dataset, count: int) -> Tensor:
    train = data.split("train")
    chosen = np.sort(np.random.default_rng(0).permutation(len(train))[:count])
    return to_inputs(torch.from_numpy(train.observations(chosen)))


def _standard_factors(data: Dataset) -> NDArray[np.float64]:
    factors = np.ma.masked_invalid(data.factors)
    return np.ma.filled((factors - factors.mean(0)) / factors.std(0), 0)
