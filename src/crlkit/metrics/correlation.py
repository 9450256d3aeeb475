"""How strongly one code follows one factor, for each kind of factor."""

from collections.abc import Callable, Sequence

import numpy as np

from crlkit.core.variables import Variable
from crlkit.metrics.problem import Problem, angles, by_known_rows, standardise, targets

Predict = Callable[[np.ndarray, int], np.ndarray]
"""Given a factor's values and a code's position, what that code is expected to be, up to scale."""


def correlations(problem: Problem) -> np.ndarray:
    """Absolute correlations (factors, codes), each on the rows where its factor is known."""
    result = np.zeros((len(problem.variables), problem.codes.shape[1]))
    for rows, columns in by_known_rows(problem.factors):
        codes = problem.standard_codes if isinstance(rows, slice) else standardise(problem.codes[rows])
        factors = problem.factors[rows] if len(columns) == len(result) else problem.factors[rows][:, columns]
        result[columns] = abs(standardise(factors).T @ codes) / len(codes)
        for column, values in zip(columns, factors.T, strict=True):
            if problem.variables[column].kind != "continuous":
                result[column] = fit(problem.variables[column], values, codes)[0]
    return np.minimum(result, 1)


def fit(variable: Variable, values: np.ndarray, codes: np.ndarray) -> tuple[np.ndarray, Predict]:
    """A factor's correlation with each standardised code, and the relation behind it."""
    if variable.kind == "categorical":
        return _categorical(variable, values.astype(int), codes)
    if variable.kind == "circular":
        return _circular(variable, values, codes)
    signed = standardise(values[:, None])[:, 0] @ codes / len(codes)
    return abs(signed), lambda new, code: np.sign(signed[code]) * new


def _categorical(variable: Variable, values: np.ndarray, codes: np.ndarray) -> tuple[np.ndarray, Predict]:
    """The correlation ratio: Pearson's correlation under the best numbering of the categories."""
    from scipy.sparse import csr_array

    rows = len(values)
    members = csr_array((np.ones(rows), values, np.arange(rows + 1)), (rows, len(variable.categories)))
    counts = members.sum(0)
    means = members.T @ codes / np.maximum(counts, 1)[:, None]
    return np.sqrt(counts @ means**2 / rows), lambda new, code: means[new.astype(int), code]


def _circular(variable: Variable, values: np.ndarray, codes: np.ndarray) -> tuple[np.ndarray, Predict]:
    """The better of two readings of a code: a sinusoid of the angle, or the angle from another origin."""
    rows = len(values)
    waves = standardise(targets(variable, values))
    weights = np.linalg.pinv(waves.T @ waves, 1e-10) @ (projected := waves.T @ codes)
    as_wave = np.sqrt(abs((weights * projected).sum(0)) / rows)

    # Moving the origin past the k smallest angles adds 2π to each, so running sums try every origin.
    order = np.argsort(angle := angles(variable, values))
    angle, centred, share = angle[order], angle[order] - angle.mean(), np.arange(1, rows + 1) / rows
    variance = centred.var() + 4 * np.pi * np.cumsum(centred) / rows + 4 * np.pi**2 * share * (1 - share)
    covariance = (centred @ codes[order] + 2 * np.pi * np.cumsum(codes[order], 0)) / rows
    usable = (np.diff(angle, append=np.inf) > 0) & (variance > 1e-12)
    signed = covariance / np.sqrt(np.where(usable, variance, np.inf))[:, None]
    cuts = abs(signed).argmax(0)
    as_angle = signed[cuts, np.arange(len(cuts))]

    def predict(new: np.ndarray, code: int) -> np.ndarray:
        if as_wave[code] > abs(as_angle[code]):
            return standardise(targets(variable, new)) @ weights[:, code]
        turned = angles(variable, new)
        return np.sign(as_angle[code]) * (turned + 2 * np.pi * (turned <= angle[cuts[code]]))

    return np.maximum(as_wave, abs(as_angle)), predict


def block_correlations(problem: Problem, single: np.ndarray) -> np.ndarray:
    """The first canonical correlation (factors, blocks): Pearson's under the best mixture of a block."""
    blocks: Sequence[list[int]] = list(problem.blocks.values())
    result = np.stack([single[:, block].max(1) for block in blocks], 1)
    for rows, columns in by_known_rows(problem.factors):
        bases = [_basis(problem.codes[:, block][rows]) for block in blocks]
        for column in columns:
            factor = _basis(targets(problem.variables[column], problem.factors[rows, column]))
            canonical = [np.linalg.svd(factor.T @ basis, compute_uv=False).max(initial=0) for basis in bases]
            result[column] = np.maximum(result[column], canonical)
    return np.minimum(result, 1)


def _basis(values: np.ndarray) -> np.ndarray:
    standard = standardise(values)
    sizes, directions = np.linalg.eigh(standard.T @ standard)
    kept = sizes > 1e-10 * len(values)
    return standard @ (directions[:, kept] / np.sqrt(sizes[kept]))
