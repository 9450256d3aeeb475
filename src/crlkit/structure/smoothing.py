"""One mechanism as a smooth function of its parents: kernel ridge regression on a few centres.

`Mechanisms` fits thousands of coarse splines to compare graphs. This fits one function closely.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import product
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from crlkit.core.variables import Variable
from crlkit.scm.model import Array

CENTRES, FOLDS = 320, 5
SEARCH_CENTRES, SEARCH_ROWS = 96, 2000
LENGTHS = (0.5, 2.0, 8.0, 32.0)
"""Of the kernel, in standard deviations of a parent."""
RIDGES = np.logspace(-9, 3, 25)
FREEDOM_COST, SPARE_FREEDOM = 0.5, 1.0
LEVELS, ROWS_PER_LEVEL, RANKS = 12, 150, 100
SKEWED = 1.0
NEAR = 0.5
"""Parents within this many standard deviations of a training row's are supported by the data."""


@dataclass(frozen=True)
class Scale:
    """A variable as columns: standardised, perhaps as its logarithm; a point on a circle; or one-hot."""

    variable: Variable
    floor: float = 0.0
    """Above 0, the logarithm is taken, of at least this."""
    mean: float = 0.0
    deviation: float = 1.0

    @classmethod
    def options(cls, variable: Variable, values: Array) -> list[Self]:
        """The plain scale and, for a positive variable with a long tail, the logarithmic one."""
        if variable.kind != "continuous" or not np.ptp(values):
            return [cls(variable, mean=values[0])]
        scales = [cls(variable, 0.0, values.mean(), values.std())]
        if values.min() > 0 and np.mean(scales[0](values) ** 3) > SKEWED:
            scales.append(cls(variable, values.min() / 100, np.log(values).mean(), np.log(values).std()))
        return scales

    def __call__(self, values: Array) -> Array:
        if self.variable.kind == "categorical":
            return (values[:, None] == np.arange(len(self.variable.categories))).astype(float)
        if self.variable.kind == "circular":
            angles = values * (2 * np.pi / self.variable.period)
            return np.column_stack([np.cos(angles), np.sin(angles)])
        values = np.log(values.clip(self.floor)) if self.floor else values
        return (values[:, None] - self.mean) / self.deviation

    def number(self, columns: Array) -> Array:
        """The inverse, for a variable that is not a category."""
        if self.variable.kind == "circular":
            return np.arctan2(columns[..., 1], columns[..., 0]) / (2 * np.pi) % 1 * self.variable.period
        values = columns[..., 0] * self.deviation + self.mean
        return np.exp(values.clip(max=700)) if self.floor else values

    def log_unit(self, values: Array) -> float:
        """The mean logarithm of a column's unit, by which errors on different scales are compared."""
        return float(np.log(self.deviation) + (np.log(values).mean() if self.floor else 0))


class SmoothMechanism:
    """The mean of a variable's columns given its parents. Held-out groups choose how smooth it is."""

    def __init__(
        self, variables: Sequence[Variable], values: Array, groups: NDArray[Any], scale: Scale | None = None
    ) -> None:
        """The child is the last variable. `values` is (rows, variables), without gaps, in random order."""
        *parents, child = zip(variables, values.T, strict=True)
        self._scales = [Scale.options(*parent)[-1] for parent in parents]
        self._points = points = self._inputs(values[:, :-1])
        self.groups, folds = groups, np.unique(groups, return_inverse=True)[1] % FOLDS
        cases = len(np.unique(np.column_stack([groups, points]), axis=0))
        widths = [scale(values[:1, column]).shape[1] for column, scale in enumerate(self._scales)]

        @cache
        def loss(scale: Scale, lengths: tuple[float, ...]) -> float:
            some, targets = points[:SEARCH_ROWS], child[1][:SEARCH_ROWS]
            features = _Kernel(some, np.repeat(lengths, widths), SEARCH_CENTRES)(some)
            fit = _cross_validated(features, scale(targets), folds[:SEARCH_ROWS], min(cases, SEARCH_ROWS))
            return fit[0] + scale.log_unit(targets)

        starts = product(
            [scale] if scale else Scale.options(*child), [(length,) * len(parents) for length in LENGTHS]
        )
        self.scale, lengths = min(starts, key=lambda start: loss(*start))
        for parent, factor in product(range(len(parents)), (4.0, 2.0)):
            tried = (factor**power * lengths[parent] for power in (0, 1, -1))
            options = ((*lengths[:parent], length, *lengths[parent + 1 :]) for length in tried)
            lengths = min(options, key=partial(loss, self.scale))
        self._kernel = _Kernel(points, np.repeat(lengths, widths), min(CENTRES, 64 * len(parents) ** 2))
        self._features = self._kernel(points)
        _, ridge, self.errors = _cross_validated(self._features, self.scale(child[1]), folds, cases)
        variances, directions = np.linalg.eigh(self._features.T @ self._features)
        variances = variances.clip(0)
        inverse = directions / (variances + ridge) @ directions.T
        self.weights: Array = inverse @ (self._features.T @ self.scale(child[1]))
        # Refits are a little less smooth, so that their spread also covers what smoothing has hidden.
        wanted = _freedom(variances, ridge) + SPARE_FREEDOM
        self._ridge = RIDGES[_freedom(variances, RIDGES[:, None]) >= wanted].max(initial=RIDGES[0])
        self._inverse = directions / (variances + self._ridge) @ directions.T

    def features(self, parents: Array) -> Array:
        """Their product with `weights` is the prediction."""
        return self._kernel(self._inputs(parents))

    def refitted(self, factors: Array, rng: np.random.Generator) -> Array:
        """The weights after each group's errors are multiplied by its factor: the wild cluster bootstrap.

        A draw from the ridge's prior is added. It widens the spread where rows are few.
        """
        noise = self._features.T @ (self.errors * factors[self.groups, None])
        prior = np.sqrt(self._ridge * np.mean(self.errors**2, 0)) * rng.normal(size=self.weights.shape)
        return self.weights + self._inverse @ (noise + prior)

    def noise_at_levels(self, values: Array, predictions: Array) -> Callable[[Array], Array]:
        """For rows of a continuous child: each one's noise, were its prediction another.

        Noise often changes in size and shape with the level, as it does near a bound. A row keeps its rank.
        """
        fitted = (self._features @ self.weights)[:, 0]
        bins = np.array_split(np.argsort(fitted), np.clip(len(fitted) // ROWS_PER_LEVEL, 1, LEVELS))
        levels = np.array([fitted[rows].mean() for rows in bins])
        errors = (self.errors[rows, 0] - self.errors[rows, 0].mean() for rows in bins)
        quantiles = np.array([np.quantile(part, (np.arange(RANKS) + 0.5) / RANKS) for part in errors])

        def shares(at: Array) -> Array:
            return np.column_stack([np.interp(at[:, 0], levels, peak) for peak in np.eye(len(bins))])

        below = shares(predictions) @ quantiles < self.scale(values) - predictions
        at_own_rank = quantiles.T[below.sum(1).clip(max=RANKS - 1)]
        return lambda at: (shares(at) * at_own_rank).sum(1, keepdims=True)

    def supports(self, parents: Array) -> NDArray[np.bool_]:
        """Whether each row of parents lies about as near to training rows as those do to each other."""
        tree = KDTree(self._points)
        usual = np.quantile(tree.query(self._points[:500], 2)[0][:, 1], 0.95)
        return np.asarray(tree.query(self._inputs(parents))[0] <= max(NEAR, usual))

    def _inputs(self, parents: Array) -> Array:
        return np.hstack([scale(column) for scale, column in zip(self._scales, parents.T, strict=True)])


class _Kernel:
    """A constant, the inputs, and Nyström features of a Matérn kernel, which follows kinks too."""

    def __init__(self, points: Array, lengths: Array, count: int) -> None:
        self._lengths, self._centres = lengths, _spread_out(points / lengths, count)
        variances, directions = np.linalg.eigh(self._similarity(self._centres))
        kept = variances > 1e-13 * variances[-1]
        self._whitening = directions[:, kept] / np.sqrt(variances[kept])

    def __call__(self, points: Array) -> Array:
        # The constant and the slopes are scaled up, so that the ridge hardly shrinks them.
        linear = 10 * np.column_stack([np.ones(len(points)), points])
        return np.hstack([linear, self._similarity(points / self._lengths) @ self._whitening])

    def _similarity(self, points: Array) -> Array:
        distances = np.sqrt(3) * cdist(points, self._centres)
        return (1 + distances) * np.exp(-distances)


def _spread_out(points: Array, most: int) -> Array:
    """Each next centre is the point furthest from those so far."""
    chosen, distances = [0], np.full(len(points), np.inf)
    while len(chosen) < most:
        distances = np.minimum(distances, np.square(points - points[chosen[-1]]).sum(1))
        if not distances.any():
            break
        chosen.append(int(distances.argmax()))
    return points[chosen]


def _freedom(variances: Array, ridge: Any) -> Array:
    """The effective number of coefficients."""
    return np.asarray((variances / (variances + ridge)).sum(-1))


def _cross_validated(
    features: Array, targets: Array, folds: NDArray[Any], cases: int
) -> tuple[float, float, Array]:
    """The loss in nats of the best ridge, that ridge, and each row's error while its fold is held out.

    Among many candidates a wiggly one can win by luck, so each degree of freedom has a cost besides.
    """
    gram, moments = features.T @ features, features.T @ targets
    squares, solutions = np.zeros(len(RIDGES)), []
    for held in (folds == fold for fold in np.unique(folds)):
        part = features[held]
        variances, directions = np.linalg.eigh(gram - part.T @ part)
        along = directions.T @ (moments - part.T @ targets[held])
        weights = directions @ (along / (variances.clip(0) + RIDGES[:, None])[..., None])
        squares += [np.square(targets[held] - part @ option).sum() for option in weights]
        solutions.append((held, weights))
    freedom = _freedom(variances.clip(0), RIDGES[:, None])
    losses = np.log(squares / targets.size + 1e-12) / 2 + FREEDOM_COST * freedom / cases
    best, errors = int(losses.argmin()), np.empty_like(targets)
    for held, weights in solutions:
        errors[held] = targets[held] - features[held] @ weights[best]
    return float(losses[best]), float(RIDGES[best]), errors
