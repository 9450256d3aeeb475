"""A variable as columns of a regression."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from crlkit.core.variables import Variable
from crlkit.scm.model import Array

Columns = NDArray[np.float32]
"""(columns, rows), uncorrelated, of variance 1, and 0 where the label is unknown."""
MOST_COLUMNS = 12


@dataclass(frozen=True)
class Basis:
    response: Columns
    """What is predicted, when the variable is an effect."""
    curve: Columns
    """Spans its influence as a cause: a linear spline, harmonics or one column per category."""
    coarse: Columns
    """Fewer columns, whose products with another cause's span their interaction."""

    @classmethod
    def of(cls, variable: Variable, labels: Array, degree: int) -> Self:
        known = np.isfinite(labels)
        values = labels[known]
        if len(np.unique(values)) < 2:
            return cls(*[np.zeros((0, len(labels)), np.float32)] * 3)
        size = int(np.clip(len(values) ** (1 / 3) / 1.6, 2, MOST_COLUMNS))
        if variable.kind == "categorical":
            categories, counts = np.unique(values, return_counts=True)
            curve = values == categories[np.argsort(-counts, kind="stable")[:MOST_COLUMNS], None]
            response, coarse = curve, curve[: degree + 1]
        elif variable.kind == "circular":
            angles = np.arange(1, size // 2 + 1)[:, None] * values * 2 * np.pi / variable.period
            curve = np.stack([np.cos(angles), np.sin(angles)], axis=1).reshape(-1, len(values))
            response = coarse = curve[:2]
        else:
            # One mistyped label must not decide a least-squares fit.
            low, high = np.quantile(values, [0.005, 0.995], method="nearest")
            low, high = (low - (high - low) / 4, high + (high - low) / 4) if low < high else (-np.inf, np.inf)
            values = np.clip(values, low, high)
            values = 2 * (values - values.min()) / np.ptp(values) - 1
            knots = np.unique(np.quantile(values, np.linspace(0, 1, size + 1)))
            curve = np.array([np.interp(values, knots, peak) for peak in np.eye(len(knots))])
            response, coarse = values[None], values ** np.arange(1, degree + 1)[:, None]
        return cls(*(_whitened(part, known) for part in (response, curve, coarse)))


def _whitened(columns: NDArray[np.generic], known: NDArray[np.bool_]) -> Columns:
    centred = columns.astype(float) - columns.astype(float).mean(axis=1, keepdims=True)
    variances, directions = np.linalg.eigh(centred @ centred.T / centred.shape[1])
    kept = variances > 1e-9
    whitened = np.zeros((kept.sum(), len(known)), np.float32)
    whitened[:, known] = (directions[:, kept] / np.sqrt(variances[kept])).T @ centred
    return whitened
