"""Score predictions of rows that the predictor did not see."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from crlkit.metrics.base import Estimate, named


@dataclass
class Predictions:
    """One factor's held-out rows, with its `targets` columns and their predictions."""

    rows: np.ndarray
    truth: np.ndarray
    predicted: np.ndarray
    categorical: bool

    def __post_init__(self) -> None:
        # The interval only reweighs these per-row terms.
        if self.categorical:
            self._classes = self.truth.argmax(1)
            self._right = self.predicted.argmax(1) == self._classes
        else:
            self._residual = self.truth - self.predicted
        self.overall = self.score()

    def score(self, counts: np.ndarray | None = None) -> float:
        """1 − Var(z − f(c)) / Var(z); for categories, accuracy, with 0 at the commonest class's share."""
        weights = np.ones(len(self.rows)) if counts is None else counts[self.rows]
        # Where reweighing leaves a factor nothing to predict, that says nothing about its score.
        undefined = 0.0 if counts is None else self.overall
        if not weights.any():
            return undefined
        weights = weights / weights.sum()
        if self.categorical:
            error, baseline = weights @ ~self._right, 1 - np.bincount(self._classes, weights).max()
        else:
            error, baseline = ((weights @ (x - weights @ x) ** 2).sum() for x in (self._residual, self.truth))
        return float(1 - error / baseline) if baseline > 1e-12 else undefined


NOTHING = Predictions(np.zeros(0, int), np.zeros((0, 1)), np.zeros((0, 1)), categorical=False)
"""For a factor whose known rows are too few to split. It scores 0."""


def joined(folds: Sequence[Predictions]) -> Predictions:
    """One factor's predictions from several folds."""
    parts = [fold for fold in folds if len(fold.rows)] or [NOTHING]
    arrays = zip(*((part.rows, part.truth, part.predicted) for part in parts), strict=True)
    rows, truth, predicted = map(np.concatenate, arrays)
    return Predictions(rows, truth, predicted, parts[0].categorical)


def estimate(names: list[str], predictions: list[Predictions]) -> Estimate:
    scores = [factor.score() for factor in predictions]
    return Estimate(
        float(np.mean(scores)),
        {"per_factor": named(names, scores)},
        lambda counts: float(np.mean([factor.score(counts) for factor in predictions])),
    )
