"""The mean correlation coefficient, with its Spearman, cross-fitted and block variants."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from crlkit.core.variables import Variable
from crlkit.metrics.base import Estimate, Metric, match
from crlkit.metrics.correlation import block_correlations, correlations, fit
from crlkit.metrics.problem import Problem, angles, ranks, standardise


class Mcc(Metric):
    """Absolute correlations, matched one to one for the largest sum, which is divided by the factors' count.

    With more codes than factors the matching chooses among them: the over-complete MCC.
    """

    name = "mcc"
    summary = "Mean correlation of each factor with a code of its own."
    outputs: ClassVar = {
        "mcc": ("MCC", "Does each factor have one code of its own that follows it linearly?")
    }
    position = 0
    by_default = True
    seeded = False
    shuffles = 10
    halves = 30
    bounds = (0.0, 1.0)

    def measure(self, problem: Problem) -> dict[str, Estimate]:
        values = correlations(problem)
        details = match(problem.names, problem.code_names, values)
        details["overcomplete"] = len(problem.code_names) > len(problem.variables)
        if problem.blocks:
            details["blocks"] = match(
                problem.names, list(problem.blocks), block_correlations(problem, values)
            )
        return {"mcc": Estimate(details.pop("value"), details)}

    def variants(self, problem: Problem) -> dict[str, dict[str, Any]]:
        found = {"spearman": _value(_ranked(problem)), "mixed": _mixed(problem)}
        if problem.group_count > 1:
            found["cross_fitted"] = _cross_fitted(problem)
        return {"mcc": found}


def _value(problem: Problem) -> float:
    return float(match(problem.names, problem.code_names, correlations(problem))["value"])


def _ranked(problem: Problem) -> Problem:
    def ranked(variable: Variable, values: np.ndarray) -> np.ndarray:
        if variable.kind == "circular":  # spread evenly round the circle
            return ranks(angles(variable, values)) * variable.period / (~np.isnan(values)).sum()
        return values if variable.kind == "categorical" else ranks(values)

    factors = [
        ranked(variable, values)
        for variable, values in zip(problem.variables, problem.factors.T, strict=True)
    ]
    codes = [ranks(values) for values in problem.codes.T]
    return replace(problem, factors=np.stack(factors, 1), codes=np.stack(codes, 1))


def _mixed(problem: Problem) -> float:
    """What random linear mixtures of the factors score: all the information, and no disentangling."""
    random, problem = problem.random("mixed"), problem.at_most(2000)
    factors, shape = standardise(problem.factors), (len(problem.variables), len(problem.code_names))
    return float(
        np.mean([_value(problem.with_codes(factors @ random.normal(size=shape))) for _ in range(20)])
    )


def _cross_fitted(problem: Problem) -> float:
    """Matching and signs from half of the instances, signed correlations on the rest, both ways round."""
    first = problem.random("cross").permutation(problem.group_count)[problem.groups] % 2 == 0
    halves, total = (problem.take(first), problem.take(~first)), 0.0
    for fitted, held in (halves, halves[::-1]):
        matching = match(problem.names, problem.code_names, correlations(fitted))["matching"]
        for position, variable in enumerate(problem.variables):
            if matching[variable.name] is None:
                continue
            code = problem.code_names.index(matching[variable.name])
            old, new = (
                np.stack([part.factors[:, position], part.codes[:, code]], 1) for part in (fitted, held)
            )
            old, new = old[~np.isnan(old[:, 0])], new[~np.isnan(new[:, 0])]
            if len(old) and len(new):
                new[:, 0] = fit(variable, old[:, 0], standardise(old[:, 1:]))[1](new[:, 0], 0)
                total += standardise(new).prod(1).mean()
    return total / (2 * len(problem.variables))
