"""Ridge regression, from features and from labels. Its closed form is quick and repeatable."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import linalg
from scipy.spatial.distance import cdist
from scipy.special import ndtri

from crlkit.core.variables import Variable

Array = NDArray[Any]
PENALTIES = (1e-4, 1e-3, 1e-2, 1e-1, 1, 10)
"""Per row, for features of about unit variance."""
TRIAL_TARGETS, TARGETS_AT_ONCE = 256, 4096
SKEWED = 2
LANDMARKS = 192


class LabelCoding:
    """A variable as columns of numbers, and the distance between two of its values."""

    def __init__(self, variable: Variable, values: Array) -> None:
        self.variable, self.known = variable, values[np.isfinite(values)]
        self._levels = self._scores = np.unique(self.known)
        self._spread = float(self.known.std()) or 1.0
        skew = np.mean(((self.known - self.known.mean()) / self._spread) ** 3)
        self._is_skewed = variable.kind == "continuous" and abs(skew) > SKEWED
        if self._is_skewed:
            # Otherwise the few largest values would decide every fit and every figure.
            self._scores = ndtri(np.linspace(0, 1, len(self._levels) + 2)[1:-1])
            self._spread = float(self._scaled(self.known).std())

    def encode(self, values: Array) -> Array:
        if self.variable.kind == "categorical":
            return (values[:, None] == self._levels).astype(float)
        if self.variable.kind == "circular":
            angle = values * (2 * np.pi / self.variable.period)
            return np.column_stack([np.cos(angle), np.sin(angle)])
        return self._scaled(values)[:, None] / self._spread

    def decode(self, columns: Array) -> Array:
        if self.variable.kind == "categorical":
            return self._levels[columns.argmax(axis=1)]
        if self.variable.kind == "circular":
            turns = np.arctan2(columns[:, 1], columns[:, 0]) / (2 * np.pi)
            return turns % 1 * self.variable.period
        return np.interp(columns[:, 0] * self._spread, self._scores, self._levels)

    def misses(self, read: Array, wanted: Array) -> Array:
        """For each row, the distance in standard deviations, or whether the category is wrong."""
        if self.variable.kind == "categorical":
            return (read != wanted).astype(float)
        gaps, period = self._scaled(read) - self._scaled(wanted), self.variable.period
        if self.variable.kind == "circular":
            gaps = (gaps + period / 2) % period - period / 2
        return np.abs(gaps) / self._spread

    def weights(self, values: Array) -> Array:
        """For a mean over rows in which each category counts the same, however rare it is."""
        if self.variable.kind != "categorical":
            return np.full(len(values), 1 / len(values))
        _, category, counts = np.unique(values, return_inverse=True, return_counts=True)
        return 1 / (counts[category] * len(counts))

    def skill(self, read: Array, actual: Array) -> float:
        """The share of a constant's miss that these readings save, less what luck may have added."""
        read, actual = read[np.isfinite(actual)], actual[np.isfinite(actual)]
        if len(actual) < 2:
            return 0.0
        weights, candidates = self.weights(actual), np.quantile(actual, np.linspace(0, 1, 21), method="lower")
        constant = min((self.misses(0 * actual + value, actual) for value in candidates), key=weights.dot)
        if not constant.any():
            return 0.0
        missed = self.misses(read, actual)
        luck = np.sqrt(weights**2 @ (missed - weights @ missed) ** 2)
        return max(0.0, float(1 - (weights @ missed + luck) / (weights @ constant)))

    def _scaled(self, values: Array) -> Array:
        return np.interp(values, self._levels, self._scores) if self._is_skewed else values


@dataclass(frozen=True)
class Ridge:
    centre: Array
    weights: Array
    mean: Array
    explained: float
    """The share of the targets' variance that was explained on the held-out rows."""

    @classmethod
    def fit(cls, features: Array, targets: Array, held: Array) -> "Ridge":
        """The rows under the mask `held` choose the penalty. The result is then fitted to all rows."""
        centre, mean = features.mean(axis=0), targets.mean(axis=0, dtype=np.float32)
        x = (features - centre).astype(np.float32)
        fitted, tried = x[~held], x[held]
        gram = (fitted.T @ fitted).astype(float)
        some = np.random.default_rng(0).permutation(targets.shape[1])[:TRIAL_TARGETS]
        y = targets[:, some] - mean[some]
        penalty, explained = 1.0, 0.0
        if len(fitted) and y[held].any():
            moments, total = fitted.T @ y[~held], np.square(y[held]).sum()
            left = [
                np.square(tried @ _solve(gram, p * len(fitted), moments) - y[held]).sum() for p in PENALTIES
            ]
            penalty, explained = PENALTIES[np.argmin(left)], float(1 - min(left) / total)
        starts = range(0, targets.shape[1], TARGETS_AT_ONCE)
        moments = np.hstack(
            [
                x.T @ (targets[:, s : s + TARGETS_AT_ONCE] - mean[s : s + TARGETS_AT_ONCE]).astype("f")
                for s in starts
            ]
        )
        return cls(centre, _solve(gram + tried.T @ tried, penalty * len(x), moments), mean, explained)

    def part(self, targets: slice) -> "Ridge":
        return replace(self, weights=self.weights[:, targets], mean=self.mean[targets])

    def __call__(self, features: Array) -> Array:
        return (features - self.centre).astype(np.float32) @ self.weights + self.mean


def _solve(gram: Array, penalty: float, moments: Array) -> Array:
    factor = linalg.cho_factor(gram + penalty * np.eye(len(gram)), overwrite_a=True, check_finite=False)
    return linalg.cho_solve(factor, moments, check_finite=False).astype(np.float32)


class LabelRegression:
    """The mean of some targets as a smooth function of the labels: linear, plus wide and narrow bumps."""

    def __init__(self, codings: list[LabelCoding], labels: Array, targets: Array, held: Array) -> None:
        self._codings = codings
        distinct = np.unique(self.encode(labels), axis=0)
        self._landmarks = np.random.default_rng(0).permutation(distinct)[:LANDMARKS]
        apart = np.sort(cdist(self._landmarks, self._landmarks, "sqeuclidean"), axis=1)
        self._wide, self._narrow = apart.mean() or 1, np.median(apart[:, :5].max(axis=1)) or 1
        self._ridge = Ridge.fit(self._features(labels), targets, held)
        self.explained = self._ridge.explained

    def __call__(self, labels: Array) -> Array:
        return self._ridge(self._features(labels))

    def encode(self, labels: Array) -> Array:
        return np.hstack(
            [coding.encode(column) for coding, column in zip(self._codings, labels.T, strict=True)]
        )

    def _features(self, labels: Array) -> Array:
        columns = self.encode(labels)
        apart = cdist(columns, self._landmarks, "sqeuclidean")
        bumps = np.exp(
            -np.minimum(np.hstack([apart[:, : LANDMARKS // 3] / self._wide, apart / self._narrow]), 20)
        )
        return np.hstack([columns, bumps])
