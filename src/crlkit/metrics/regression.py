"""Cross-fitted linear and kernel regression, in time linear in the rows.

Every row is predicted by a model that was fitted, and chosen, without its fold. The kernel is an RBF on
Nyström features, so each fit is a small linear system, built from Gram matrices that all folds and penalties
share.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy.linalg import lapack
from scipy.special import ndtri
from threadpoolctl import ThreadpoolController

from crlkit.metrics.problem import ranks, standardise

WIDTHS = (0.06, 0.25, 1.0, 4.0, 16.0, 64.0, 256.0)
"""γ times the number of codes, from flat kernels to sharp ones."""
PENALTIES = (0.001, 0.03, 1.0, 30.0)
LANDMARKS = (192, 512, 1280)
WORTHWHILE = 0.02
"""The gain in a validation score that justifies a costlier fit."""
SLACK = 0.008
"""Sharper kernels are tried until every factor falls this far below its best."""
LUCK_ROWS = 15
"""A later model must remove this share of the error, divided by the number of rows."""
HEAVY_TAILS = 9.0
"""A kurtosis; the normal distribution has 3."""


class ModelSelection:
    """Tries models and keeps, for each fold and factor, the one that did best on neighbouring folds.

    Rows are sorted by fold. `targets` holds each factor's columns, and `categorical` says which are one-hot.
    """

    def __init__(
        self, codes: np.ndarray, targets: Sequence[np.ndarray], categorical: Sequence[bool], folds: np.ndarray
    ) -> None:
        self.codes, self.categorical = codes, categorical
        self.y = np.concatenate(targets, 1)
        self.columns = _slices([target.shape[1] for target in targets])
        self.folds = _slices(np.unique(folds, return_counts=True)[1].tolist())
        self.predicted = np.zeros_like(self.y)
        self.best = np.full((len(self.folds), len(targets)), -np.inf)
        self.baselines = np.array([self._baseline(fold) for fold in self.folds])

    # NumPy and SciPy each bring a pool of threads, and on small systems the two stall each other ninefold.
    @ThreadpoolController().wrap(limits=1, user_api="blas")
    def run(self, random: np.random.Generator) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """Each factor's predictions by the best linear model, and by the best of all."""
        self._ridge(_linear(self.codes), (1e-8, 1.0, 100.0, 1e4, 1e6), np.ones(len(self.folds), bool))
        self._discriminant()
        linear, landmarks = self.predicted.copy(), random.permutation(len(self.codes))
        self._kernels(self.codes, landmarks)
        # One width cannot suit both the crowded middle and the far tails of a code, but it suits its ranks.
        if (((self.codes**2) ** 2).mean(0) > HEAVY_TAILS).any():
            even = ndtri(np.stack([ranks(code) for code in self.codes.T], 1) / len(self.codes))
            self._kernels(standardise(even), landmarks)
        return [linear[:, part] for part in self.columns], [self.predicted[:, part] for part in self.columns]

    def _kernels(self, codes: np.ndarray, landmarks: np.ndarray) -> None:
        """Each fold goes on by its own validation scores, so that its rows have no say in its model."""
        open_folds, earlier = np.ones(len(self.folds), bool), self.best.copy()
        scores = np.full((len(WIDTHS), *self.best.shape), -np.inf)
        for step, width in enumerate(WIDTHS):
            open_folds &= self.best.min(1) < 0.999
            if not open_folds.any():
                break
            features, coverage = _features(codes, width, landmarks[: LANDMARKS[0]])
            scores[step] = self._ridge(features, PENALTIES, open_folds)
            open_folds &= (scores[step] > scores.max(0) - SLACK).any(1) & (coverage > 0.15)

        # Sharp kernels need many landmarks, so they get more for as long as that pays.
        gains = np.where(self.best < 0.995, scores.max(0) - np.maximum(earlier, np.maximum(scores[0], 0)), 0)
        open_folds = gains.max(1) > WORTHWHILE
        steps = scores.argmax(0)[np.arange(len(gains)), gains.argmax(1)]
        for count in (more for fewer, more in pairwise(LANDMARKS) if fewer < len(codes)):
            earlier = self.best.copy()
            for step in np.unique(steps[open_folds]):
                features, _ = _features(codes, WIDTHS[step], landmarks[:count])
                self._ridge(features, PENALTIES[:3], open_folds & (steps == step))
            open_folds &= (self.best - earlier).max(1) > WORTHWHILE

    def _ridge(self, features: np.ndarray, penalties: Sequence[float], open_folds: np.ndarray) -> np.ndarray:
        """Try these features with each penalty. Returns their best validation score (folds, factors)."""
        grams = [features[fold].T @ features[fold] for fold in self.folds]
        moments = [features[fold].T @ self.y[fold] for fold in self.folds]
        gram, moment, count = np.sum(grams, 0), np.sum(moments, 0), len(self.folds)

        def weights(without: Sequence[int], penalty: float) -> np.ndarray:
            left, right = gram - sum(grams[k] for k in without), moment - sum(moments[k] for k in without)
            return solve(left, right, penalty)

        # One fit without two neighbouring folds validates each of them on the other.
        errors = np.zeros((len(penalties), *self.best.shape))
        for pair in ((k, (k + 1) % count) for k in range(count)):
            for position, penalty in enumerate(penalties if open_folds[list(pair)].any() else ()):
                fitted = weights(pair, penalty)
                for outer, inner in (pair, pair[::-1]):
                    errors[position, outer] += self._errors(inner, features[self.folds[inner]] @ fitted)
        scores = np.where(open_folds[:, None], self._scores(errors), -np.inf)
        # Among many models one wins by luck, so a later one must cut the error by more than luck would.
        improved = (1 - scores.max(0)) < (1 - self.best) * (1 - LUCK_ROWS / (LUCK_ROWS + len(self.y)))
        for k, fold in enumerate(self.folds):
            better, choices = improved[k], scores[:, k].argmax(0)
            for choice in np.unique(choices[better]):
                predicted = features[fold] @ weights([k], penalties[choice])
                for part in (self.columns[factor] for factor in np.flatnonzero(better & (choices == choice))):
                    self.predicted[fold, part] = predicted[:, part]
        self.best = np.where(improved, scores.max(0), self.best)
        return scores.max(0)

    def _discriminant(self) -> None:
        """Linear discriminant analysis: least squares cannot tell apart classes that lie along a line."""
        count = len(self.folds)
        for factor in np.flatnonzero(self.categorical):
            part = self.columns[factor]

            def classify(rows: slice, without: Sequence[int], part: slice = part) -> np.ndarray:
                kept = np.r_[tuple(fold for k, fold in enumerate(self.folds) if k not in without)]
                return _class_scores(self.codes[kept], self.y[kept, part], self.codes[rows])

            errors = np.zeros_like(self.best)
            for k in range(count):
                for inner in ((k - 1) % count, (k + 1) % count):
                    rows = self.folds[inner]
                    errors[k, factor] += _mistakes(self.y[rows, part], classify(rows, [k, inner]))
            for k, score in enumerate(self._scores(errors)[:, factor]):
                if score > self.best[k, factor]:
                    self.best[k, factor] = score
                    self.predicted[self.folds[k], part] = classify(self.folds[k], [k])

    def _errors(self, fold: int, predicted: np.ndarray) -> list[float]:
        truth = self.y[self.folds[fold]]
        squares = ((truth - predicted) ** 2).sum(0)
        return [
            _mistakes(truth[:, part], predicted[:, part]) if categorical else squares[part].sum()
            for part, categorical in zip(self.columns, self.categorical, strict=True)
        ]

    def _baseline(self, fold: slice) -> list[float]:
        truth = self.y[fold]
        return self._errors(self.folds.index(fold), np.broadcast_to(truth.mean(0), truth.shape))

    def _scores(self, errors: np.ndarray) -> np.ndarray:
        return 1 - errors / np.maximum(np.roll(self.baselines, 1, 0) + np.roll(self.baselines, -1, 0), 1e-9)


def rbf(left: np.ndarray, right: np.ndarray, gamma: float) -> np.ndarray:
    kernel = left @ (2 * gamma * right.T)
    kernel -= gamma * (left**2).sum(1)[:, None]
    kernel -= gamma * (right**2).sum(1)
    # The floor keeps later products clear of subnormal numbers, which are many times slower.
    return np.exp(np.clip(kernel, -50, 0, out=kernel), out=kernel)


def solve(gram: np.ndarray, right: np.ndarray, penalty: float) -> np.ndarray:
    """(gram + penalty·I)⁻¹ right. Overwrites `gram`."""
    gram.flat[:: len(gram) + 1] = gram.diagonal() * (1 + 1e-11) + penalty
    _, solution, failed = lapack.dposv(gram.T, right, lower=True, overwrite_a=True)
    if failed:
        raise np.linalg.LinAlgError("The ridge system is not positive definite.")
    return solution


def _linear(codes: np.ndarray) -> np.ndarray:
    return np.column_stack([np.full(len(codes), 100.0), codes])  # a large constant is barely penalised


def _features(codes: np.ndarray, width: float, landmarks: np.ndarray) -> tuple[np.ndarray, float]:
    """Linear and Nyström features, and the share of the kernel's variance that the latter capture."""
    gamma, points = width / codes.shape[1], codes[landmarks]
    # Pivoting drops the landmarks that a flat kernel does not need.
    factor, pivots, rank, _ = lapack.dpstrf(rbf(points, points, gamma), tol=1e-7)
    whitening = lapack.dtrtri(np.triu(factor[:rank, :rank]))[0]
    features = rbf(codes, points[pivots[:rank] - 1], gamma) @ whitening
    return np.hstack([_linear(codes), features]), float(np.vdot(features, features)) / len(features)


def _class_scores(codes: np.ndarray, members: np.ndarray, new: np.ndarray) -> np.ndarray:
    sizes = members.sum(0)
    means = members.T @ codes / np.maximum(sizes, 1)[:, None]
    scatter = codes.T @ codes - (means.T * sizes) @ means
    directions = solve(scatter / len(codes), means.T, 1e-7)
    offsets = np.log(np.maximum(sizes, 1)) - (means.T * directions).sum(0) / 2
    return new @ directions + np.where(sizes > 0, offsets, -np.inf)


def _mistakes(members: np.ndarray, scores: np.ndarray) -> float:
    return len(members) - float(members[np.arange(len(members)), scores.argmax(1)].sum())


def _slices(sizes: Sequence[int]) -> list[slice]:
    return [slice(*ends) for ends in pairwise([0, *np.cumsum(sizes).tolist()])]
