"""The interventional robustness score (Suter et al. 2019)."""

from typing import ClassVar

import numpy as np

from crlkit.core.variables import Variable
from crlkit.metrics.base import Estimate, Metric, matrix, named
from crlkit.metrics.problem import Problem, angles, is_constant

BINS = 20
QUANTILE = 0.99


class Irs(Metric):
    """1 − a code's deviation while one factor is held, relative to its largest deviation overall.

    Each code takes its best factor. Codes are weighted by that largest deviation, so their scales matter.
    """

    name = "irs"
    summary = "Interventional robustness: how still a code stays while its factor is held."
    outputs: ClassVar = {
        "irs": ("IRS", "Does a code stay still while its factor is held and the others vary?")
    }
    position = 3
    by_default = True
    ignores_scales = False
    seeded = False
    max_rows: ClassVar[int | None] = 50_000
    shuffles = 3
    halves = 10

    def measure(self, problem: Problem) -> dict[str, Estimate]:
        alive = ~is_constant(problem.codes)
        codes = np.where(alive, problem.codes - problem.codes[0], 0).T.copy()
        largest = abs(codes - codes.mean(1, keepdims=True)).max(1)
        values, ungrouped = np.zeros((len(problem.variables), len(codes))), []
        for position, variable, known, column in problem.known_factors():
            rows, levels = np.flatnonzero(known), self.levels(variable, column)
            sizes = np.unique(levels, return_counts=True)[1]
            deviation = _mean_deviation(codes, rows[np.argsort(levels, kind="stable")], sizes)
            values[position, alive] = 1 - deviation[alive] / largest[alive]
            ungrouped += [variable.name] * bool(np.median(sizes) < 2)
        details = {
            "per_factor": named(problem.names, values.max(1)),
            "per_code": named(problem.code_names, values.max(0)),
            "matrix": matrix(problem.names, problem.code_names, values),
        }
        value = float(np.average(values.max(0), weights=largest)) if alive.any() else 0.0
        warning = (
            f"IRS groups rows by a factor's value, and most groups of {', '.join(ungrouped)} have one row. "
            "A code cannot vary within one row, so even pure noise scores near 1."
        )
        return {"irs": Estimate(value, details, warnings=[warning] if ungrouped else [])}

    def levels(self, variable: Variable, values: np.ndarray) -> np.ndarray:
        """Rows with the same level count as holding the factor still."""
        if variable.kind == "categorical":
            return values.astype(np.int16)
        position = angles(variable, values) if variable.kind == "circular" else values - values.min()
        # Whole numbers lie on the edges of bins, and rounding must not decide their side.
        scaled = position / (np.ptp(position) or 1) - position.min() / (np.ptp(position) or 1)
        return np.minimum(scaled * BINS + 1e-6, BINS - 1).astype(np.int16)


def _mean_deviation(codes: np.ndarray, rows: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """For each code, the mean over groups of a quantile of |code − group mean|. `rows` are in groups."""
    starts, total = sizes.cumsum() - sizes, np.zeros(len(codes))
    for size in np.unique(sizes[sizes > 1]):  # groups of one size are one array
        groups = codes.take(rows[starts[sizes == size, None] + np.arange(size)], axis=1)
        deviations = np.sort(abs(groups - groups.mean(2, keepdims=True)), axis=2)
        below, fraction = divmod(QUANTILE * (size - 1), 1)
        total += (deviations[..., int(below) : int(below) + 2] @ [1 - fraction, fraction]).sum(1)
    return total / len(sizes)
