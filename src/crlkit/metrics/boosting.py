"""Gradient-boosted trees on histograms, in NumPy and SciPy.

The faster libraries need an OpenMP runtime that their wheels lack on macOS, and scikit-learn's histogram
boosting gives no importances. Here many trees grow side by side, so that one sparse product gives all the
histograms of a level. Splits, leaves and importances follow scikit-learn's `GradientBoosting` models.
"""

from typing import NamedTuple

import numpy as np

ROUNDS, DEPTH, LEARNING_RATE = 100, 3, 0.1
BATCH_CELLS = 40_000
"""Trees × codes × bins that grow together. Their histograms then stay in the processor's cache."""


class BoostedFit(NamedTuple):
    gains: np.ndarray
    """(targets, codes): the squared error that the splits on each code removed."""
    predicted: np.ndarray
    """(targets, held-out rows)."""


class Booster:
    """Codes in bins, ready to be fitted to any targets. Only the `training` rows shape the trees."""

    def __init__(
        self, training: np.ndarray, held_out: np.ndarray, bins: int = 255, min_leaf: int = 1
    ) -> None:
        from scipy.sparse import csc_array

        self.rows, self.width = training.shape
        self.min_leaf = min_leaf
        self.binned = np.empty((self.width, self.rows + len(held_out)), np.min_scalar_type(bins))
        for code, binned in enumerate(self.binned):
            edges = _edges(training[:, code], bins)
            binned[:] = np.searchsorted(edges, np.r_[training[:, code], held_out[:, code]])
        self.bins = int(self.binned.max()) + 1
        cells = self.binned[:, : self.rows].T + np.arange(self.width, dtype=np.int32) * self.bins
        starts = np.arange(self.rows + 1, dtype=np.int32) * self.width
        self.members = csc_array(
            (np.ones(cells.size, np.float32), cells.ravel(), starts), (self.width * self.bins, self.rows)
        )
        self.root_counts = self._running_sums(np.ones((1, self.rows), np.float32))
        self.batch = int(np.clip(BATCH_CELLS // (self.width * self.bins), 2, 8))

    def regress(self, targets: np.ndarray) -> BoostedFit:
        """One least-squares model for each row of `targets` (targets, training rows)."""
        predicted = np.repeat(targets.mean(1, keepdims=True), self.binned.shape[1], 1)
        gains = np.zeros((len(targets), self.width))
        for _ in range(ROUNDS):
            predicted += self._step(targets - predicted[:, : self.rows], None, 0, gains)
        return BoostedFit(gains, predicted[:, self.rows :])

    def classify(self, members: np.ndarray, rounds: int = ROUNDS, penalty: float = 0) -> BoostedFit:
        """A softmax model of one-hot `members` (classes, training rows). It predicts logits.

        The `penalty` shortens the steps of leaves with few rows.
        """
        prior = np.log(np.maximum(members.mean(1, keepdims=True), 1e-12))
        logits = np.repeat(prior, self.binned.shape[1], 1)
        gains = np.zeros((len(members), self.width))
        # Two classes have one degree of freedom, so one tree serves both.
        grown = slice(1, 2) if len(members) == 2 else slice(None)
        damping = 1 if len(members) == 2 else 1 - 1 / len(members)
        for _ in range(rounds):
            chances = np.exp(np.maximum(logits[:, : self.rows] - logits[:, : self.rows].max(0), -30))
            chances = (chances / chances.sum(0))[grown]
            step = self._step(members[grown] - chances, chances * (1 - chances), penalty, gains[grown])
            logits[grown] += damping * step
        return BoostedFit(gains, logits[:, self.rows :])

    def _step(
        self, residuals: np.ndarray, curvatures: np.ndarray | None, penalty: float, gains: np.ndarray
    ) -> np.ndarray:
        """Grow a tree for each row of `residuals`, add to its `gains`, and return its step for every row."""
        batches = (slice(start, start + self.batch) for start in range(0, len(residuals), self.batch))
        leaves = np.vstack([self._grow(residuals[part].astype(np.float32), gains[part]) for part in batches])
        leaves = leaves + (np.arange(len(leaves)) << DEPTH)[:, None]
        fitted, count = leaves[:, : self.rows].ravel(), len(leaves) << DEPTH
        sums = np.bincount(fitted, residuals.ravel(), count)
        sizes = np.bincount(fitted, None if curvatures is None else curvatures.ravel(), count)
        return (LEARNING_RATE * sums / np.maximum(sizes + penalty, 1e-12)).take(leaves)

    def _grow(self, residuals: np.ndarray, gains: np.ndarray) -> np.ndarray:
        """Each row's leaf in each tree (trees, rows). Node k has the children k and k + 2^level."""
        trees = len(residuals)
        nodes = np.zeros((trees, self.binned.shape[1]), np.uint8)
        # Both are (nodes, trees, codes, bins), summed up to and including each bin.
        sums = self._running_sums(residuals)[None]
        counts = np.broadcast_to(self.root_counts, sums.shape)
        for level in range(DEPTH):
            code, threshold, gain = self._best_splits(sums, counts)
            np.add.at(gains, (np.arange(trees), code), gain)
            inside = nodes == np.arange(2**level, dtype=np.uint8)[:, None, None]
            right = inside & (self.binned[code] > threshold[..., None])
            nodes += right.any(0) * np.uint8(2**level)
            if level < DEPTH - 1:
                weights = np.empty((2, *right.shape[:2], self.rows), np.float32)
                weights[1] = right[..., : self.rows]
                np.multiply(weights[1], residuals, out=weights[0])
                right_sums, right_counts = self._running_sums(weights)
                sums = np.concatenate([sums - right_sums, right_sums])
                counts = np.concatenate([counts - right_counts, right_counts])
        return nodes

    def _running_sums(self, weights: np.ndarray) -> np.ndarray:
        """From (..., rows) to (..., codes, bins)."""
        histograms = self.members @ np.ascontiguousarray(weights.reshape(-1, self.rows).T)
        return (
            np.ascontiguousarray(histograms.T).reshape(*weights.shape[:-1], self.width, self.bins).cumsum(-1)
        )

    def _best_splits(self, sums: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each node, the code and the last bin on the left, and the squared error that this removes."""
        size = np.maximum(counts[..., :1, -1:], 1)
        balance = counts * (size - counts)
        gains = sums - counts * (sums[..., -1:] / size)
        gains *= gains
        # The balance grows with the smaller side, so one comparison checks both sides.
        gains *= balance >= np.maximum(self.min_leaf * (size - self.min_leaf), self.min_leaf**2)
        gains /= balance + np.float32(1e-9)
        gains = gains.reshape(*sums.shape[:2], -1)
        best = gains.argmax(2)
        gain = np.take_along_axis(gains, best[..., None], 2)[..., 0] * size[..., 0, 0]
        code, threshold = np.divmod(best, self.bins)
        return code, np.where(gain > 0, threshold, self.bins).astype(self.binned.dtype), gain


def _edges(values: np.ndarray, bins: int) -> np.ndarray:
    """Edges of about equally full bins. Each moves to the widest gap nearby, which keeps clusters apart."""
    ordered = np.sort(values).astype(float)
    gaps = np.diff(ordered)
    if len(cuts := np.flatnonzero(gaps)) >= bins:
        reach = -(-len(gaps) // (bins - 1))
        windows = np.pad(gaps, (0, -len(gaps) % reach)).reshape(-1, reach)
        # Rounding must not choose between the equal gaps of a grid.
        widest = (windows >= 0.99 * windows.max(1, keepdims=True)).argmax(1)
        cuts = np.intersect1d(cuts, widest + reach * np.arange(len(windows)))
    return ordered[cuts] + gaps[cuts] / 2
