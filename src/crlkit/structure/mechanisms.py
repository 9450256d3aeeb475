"""How well some parents explain a variable: the penalised likelihood of a spline regression.

One mechanism f serves all environments but those that change it. There the variable is a + b·f(parents) with
noise of its own, which covers hard interventions (b = 0), shifts and rescaled noise alike. Where the targets
are not recorded, an environment counts as a change if that is worth a penalty.
"""

import math
from functools import cache
from itertools import combinations
from typing import NamedTuple

import numpy as np

from crlkit.scm.model import Array
from crlkit.structure.bases import Basis
from crlkit.structure.evidence import FEWEST_ROWS, Evidence, Mask

Parents = frozenset[int]
NOISE_FLOOR = 0.01
"""The share of variance left at which a variable counts as determined. Below it, further parents would only
mend the spline's own error."""
EDGE_COST, CHANGE_COST = 0.005, 0.03
"""In nats per row. No model is exact, so with enough rows a significance test alone would keep everything."""
MOST_INTERACTING = 4
FEW_VARIABLES = 12


class Fit(NamedTuple):
    score: float
    """In nats. Higher is better."""
    rows: float
    unexplained: float
    """The share of the variance, corrected for the number of coefficients."""
    changes: frozenset[int]
    """The environments that change the mechanism."""


class Mechanisms:
    """Variables are given by position. Every fit is remembered."""

    def __init__(self, evidence: Evidence) -> None:
        self.evidence, (rows, self.count) = evidence, evidence.values.shape
        degree = 1 if self.count > FEW_VARIABLES else 2 if rows < 300 else 3
        self.bases = [
            Basis.of(*item, degree) for item in zip(evidence.variables, evidence.values.T, strict=True)
        ]
        self._known = np.isfinite(evidence.values.T)
        self._gappy = frozenset(np.flatnonzero(~self._known.all(axis=1)).tolist())
        self._targeted = np.array([evidence.targets[part].all(axis=0) for part in evidence.environments]).T
        # Single intervened rows say nothing about the mechanism of the rows around them.
        sizes = [part.stop - part.start for part in evidence.environments]
        self._usable = self._known & (~evidence.targets.T | self._targeted.repeat(sizes, axis=1))
        self._fit = cache(self._regress)

    def fit(self, child: int, parents: Parents, beside: Parents = frozenset()) -> Fit:
        """On the rows that label the child, its parents and the variables `beside` them."""
        return self._fit(child, parents, (parents | beside) & self._gappy)

    def advantage(self, child: int, parents: Parents, rival: Parents) -> float:
        """By how many nats these parents beat the rival ones, on the rows that label both."""
        first, second = self.fit(child, parents, rival).score, self.fit(child, rival, parents).score
        return 0.0 if first == second else first - second

    def score(self, child: int, parents: Parents) -> float:
        """As if all of the child's rows labelled its parents too, so that whole graphs can be compared."""
        alone, rows = self.fit(child, frozenset()), self.fit(child, parents).rows
        return self.advantage(child, parents, frozenset()) * alone.rows / max(rows, 1)

    def closeness(self) -> tuple[Array, Array]:
        """A cheap screen: the dependence of each two variables, alone and given all others."""
        columns = np.concatenate([basis.curve for basis in self.bases])
        for part in self.evidence.environments:
            columns[:, part] -= columns[:, part].mean(axis=1, keepdims=True)
        owners = np.eye(self.count).repeat([len(basis.curve) for basis in self.bases], axis=1)
        covariance = (columns @ columns.T).astype(float) / columns.shape[1] + 0.05 * np.eye(len(columns))
        alone, given = (
            owners @ (matrix**2 / np.outer(*[matrix.diagonal()] * 2)) @ owners.T * (1 - np.eye(self.count))
            for matrix in (covariance, np.linalg.inv(covariance))
        )
        return alone, given

    def _regress(self, child: int, parents: Parents, required: Parents) -> Fit:
        usable = self._usable[child] & self._known[sorted(required)].all(axis=0)
        causes, response = [self.bases[parent] for parent in sorted(parents)], self.bases[child].response
        pairs = combinations(causes, 2) if len(causes) <= MOST_INTERACTING else ()
        products = ((a.coarse[:, None] * b.coarse).reshape(-1, len(usable)) for a, b in pairs)
        columns = np.concatenate([usable[None], *(cause.curve for cause in causes), *products, response])
        rows, outputs = float(usable.sum()), len(response)
        # The parents' curves are tried alone, and with their interactions.
        sizes = {1 + sum(len(cause.curve) for cause in causes), len(columns) - outputs}
        sizes = {inputs for inputs in sizes if rows >= max(FEWEST_ROWS, 2 * inputs)}
        if not outputs or not sizes:
            return Fit(-math.inf if parents else 0.0, rows, 1.0, frozenset())
        if rows < len(usable):
            columns *= usable
        moments = np.array(
            [columns[:, part] @ columns[:, part].T for part in self.evidence.environments], float
        )
        fits = []
        for inputs in sorted(sizes):
            kept = np.r_[:inputs, -outputs:0]
            likelihood, variance, changed = self._share(moments[:, kept[:, None], kept], inputs, child)
            correction = rows / (rows - inputs - 1)
            penalty = inputs * outputs * correction + len(parents) * (math.log(rows) / 2 + EDGE_COST * rows)
            # Of two sets that both determine the child, the one that a spline follows better is simpler.
            score = likelihood - penalty - 0.1 * min(variance / NOISE_FLOOR, 1)
            fits.append(Fit(score, rows, variance * correction, frozenset(np.flatnonzero(changed).tolist())))
        return max(fits, key=lambda fit: fit.score)

    def _share(self, moments: Array, inputs: int, child: int) -> tuple[float, float, Mask]:
        """The likelihood, the shared mechanism's noise variance, and the environments that change it."""
        rows, changed = moments[:, 0, 0], self._targeted[child].copy()
        if not rows[~changed].any():
            changed[rows.argmax()] = False
        shared, own, variances = _likelihoods(moments, inputs, changed)
        if not self.evidence.recorded[child] and len(rows) > 1:
            cost = 1.5 * math.log(rows.sum()) + CHANGE_COST * rows
            for _ in range(6):
                # An outlying environment makes all the others seem changed too, so it goes first.
                apart = ~changed & (own - cost > shared)
                worse = apart & (variances > np.average(variances, weights=rows * ~changed))
                more = changed | (worse if worse.any() else apart)
                if not apart.any() or not rows[~more].any():
                    break
                changed = more
                shared, own, variances = _likelihoods(moments, inputs, changed)
            own = own - cost
            changed &= own > shared
        variance = np.average(variances, weights=rows * ~changed)
        return float(np.where(changed, own, shared).sum()), float(variance), changed


def _likelihoods(moments: Array, inputs: int, changed: Mask) -> tuple[Array, Array, Array]:
    """Per environment: the log-likelihood of the shared mechanism and of its own, and the former's error.

    `moments` are (environments, columns, columns), over a constant, the other inputs, and the response.
    """
    pooled = moments[~changed].sum(axis=0)
    ridge = 1e-5 * pooled[0, 0] * np.eye(inputs)
    weights = np.linalg.solve(pooled[:inputs, :inputs] + ridge, pooled[:inputs, inputs:])
    rows = moments[:, 0, :1]
    # Means, in each environment, of the response y, the prediction f and their products.
    with_f = moments[:, :, :inputs] @ weights / np.maximum(rows, 1)[..., None]
    f, ff, fy = with_f[:, 0], (with_f[:, :inputs] * weights).sum(axis=1), with_f[:, inputs:].diagonal(0, 1, 2)
    y, yy = np.array([moments[:, 0, inputs:], moments.diagonal(0, 1, 2)[:, inputs:]]) / np.maximum(rows, 1)
    errors = yy - 2 * fy + ff
    floored = np.maximum(errors, NOISE_FLOOR)
    variance = (rows * floored)[~changed].sum(axis=0) / pooled[0, 0]
    refitted = np.maximum(yy - y**2 - (fy - f * y) ** 2 / np.maximum(ff - f**2, 1e-6), NOISE_FLOOR)
    shared, own = -rows / 2 * (np.log(variance) + floored / variance), -rows / 2 * (np.log(refitted) + 1)
    return shared.sum(axis=1), own.sum(axis=1), errors.mean(axis=1)
