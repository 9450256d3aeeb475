"""The scores of CausalVerse's programs for pictures and for video."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from crlkit.metrics.base import Estimate, Metric, matrix, named
from crlkit.metrics.correlation import correlations
from crlkit.metrics.mcc import Mcc
from crlkit.metrics.problem import Problem, Unscorable, is_constant, standardise
from crlkit.metrics.protocols.row_order import sorted_rows
from crlkit.metrics.r2 import R2


class CausalVerseMcc(Mcc):
    def measure(self, problem: Problem) -> dict[str, Estimate]:
        if len(problem.code_names) < len(problem.variables):
            raise Unscorable(
                "The causalverse protocol has no MCC for fewer codes than factors. Use the default protocol, "
                "in which a factor without a code counts 0."
            )
        return super().measure(problem)


class CausalVerseR2(R2):
    """Exact kernel ridge, one model for all factors, fitted on the first half and scored on the second."""

    max_rows = 12_000  # the fit is cubic in the rows
    context_rows = 1500

    def measure(self, problem: Problem) -> dict[str, Estimate]:
        from crlkit.metrics.regression import rbf, solve

        if len(problem) < 12:
            raise Unscorable("The causalverse protocol's R² needs at least 12 rows. Give more.")
        half = len(problem) // 2
        x, y = (_standardised_on(values, half) for values in (problem.codes, problem.factors))
        penalties, gammas = (1, 0.1, 0.01, 0.001), np.logspace(-2, 2, 4)
        search = np.zeros((len(penalties), len(gammas)))
        for held in np.array_split(np.arange(half), 3):
            kept = np.delete(np.arange(half), held)
            for column, gamma in enumerate(gammas):
                kernel, across = rbf(x[kept], x[kept], gamma), rbf(x[held], x[kept], gamma)
                for row, penalty in enumerate(penalties):
                    search[row, column] += _r2(
                        y[held], across @ solve(kernel.copy(), y[kept], penalty)
                    ).mean()
        row, column = divmod(int(search.argmax()), len(gammas))
        weights = solve(rbf(x[:half], x[:half], gammas[column]), y[:half], penalties[row])
        truth, predicted = y[half:], rbf(x[half:], x[:half], gammas[column]) @ weights
        scores = _r2(truth, predicted)
        details = {
            "per_factor": named(problem.names, scores),
            "alpha": penalties[row],
            "gamma": gammas[column],
        }

        def reweigh(counts: np.ndarray) -> float:
            rows = np.repeat(np.arange(len(truth)), counts[half:].astype(int))
            return float(_r2(truth[rows], predicted[rows]).mean()) if len(rows) else 0.0

        return {"r2": Estimate(float(scores.mean()), details, reweigh, sorted_rows(problem))}


@dataclass
class VideoMcc(Metric):
    """Each factor takes its best code, even one that is taken, and only the best factors count."""

    top: int
    name = "mcc"
    outputs: ClassVar = {"mcc": ("MCC", "Mean correlation of the best factors, which may share a code.")}
    shuffles, halves, bounds = Mcc.shuffles, Mcc.halves, Mcc.bounds

    def measure(self, problem: Problem) -> dict[str, Estimate]:
        values = correlations(problem)
        details = {
            "per_factor": named(problem.names, values.max(1)),
            "matching": named(problem.names, (problem.code_names[code] for code in values.argmax(1))),
            "matrix": matrix(problem.names, problem.code_names, values),
            "top": min(self.top, len(values)),
        }
        return {"mcc": Estimate(float(np.sort(values.max(1))[-self.top :].mean()), details)}


class VideoR2(Metric):
    """One R² over the flattened, min–max scaled factors, on an 80/20 split of frames with seed 42.

    The original trains a network without activations for 1,000 epochs and keeps its best test score. This
    is the least-squares fit to which that network tends.
    """

    name = "r2"
    outputs: ClassVar = {
        "r2": ("R²", "Linear R² of all factors as one; differences of their means count too.")
    }

    def measure(self, problem: Problem) -> dict[str, Estimate]:
        test, train = np.split(np.random.RandomState(42).permutation(len(problem)), [-(-len(problem) // 5)])
        factors = problem.factors - problem.factors[train].min(0)
        factors /= np.where(is_constant(factors[train]), 1, factors[train].max(0))
        codes = np.column_stack([np.ones(len(problem)), problem.standard_codes])
        predicted = codes[test] @ np.linalg.lstsq(codes[train], factors[train])[0]
        value = _r2(factors[test].reshape(-1, 1), predicted.reshape(-1, 1))[0]
        note = "This R² is the least-squares fit; the original keeps the best test score of a linear network."
        details = {"per_factor": named(problem.names, _r2(factors[test], predicted))}
        return {"r2": Estimate(float(value), details, warnings=[note])}


def _standardised_on(values: np.ndarray, rows: int) -> np.ndarray:
    values = standardise(values)
    return (values - values[:rows].mean(0)) / np.where(is_constant(values[:rows]), 1, values[:rows].std(0))


def _r2(truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """scikit-learn's R² of each column. The originals make a constant column score 0."""
    variance = np.where(is_constant(truth), np.nan, truth.var(0))
    return np.nan_to_num(1 - ((truth - predicted) ** 2).mean(0) / variance)
