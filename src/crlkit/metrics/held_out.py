"""Score predictions of rows that the predictor did not see."""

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
        # A bootstrap only reweighs these per-row terms.
        if self.categorical:
            self._classes = self.truth.argmax(1)
            self._right = self.predicted.argmax(1) == self._classes
        else:
            self._residual = self.truth - self.predicted

    def score(self, counts: np.ndarray | None = None) -> float:
        """1 − Var(z − f(c)) / Var(z); for categories, accuracy, with 0 at the commonest class's share."""
        weights = np.ones(len(self.rows)) if counts is None else counts[self.rows]
        if not weights.any():
            return 0.0
        weights = weights / weights.sum()
        if self.categorical:
            error, baseline = weights @ ~self._right, 1 - np.bincount(self._classes, weights).max()
        else:
            error, baseline = ((weights @ (x - weights @ x) ** 2).sum() for x in (self._residual, self.truth))
        return float(1 - error / baseline) if baseline > 1e-12 else 0.0


NOTHING = Predictions(np.zeros(0, int), np.zeros((0, 1)), np.zeros((0, 1)), categorical=False)
"""For a factor whose known rows are too few to split. It scores 0."""


def estimate(names: list[str], predictions: list[Predictions]) -> Estimate:
    scores = [factor.score() for factor in predictions]
    return Estimate(
        float(np.mean(scores)),
        {"per_factor": named(names, scores)},
        lambda counts: float(np.mean([factor.score(counts) for factor in predictions])),
    )
