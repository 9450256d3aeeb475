"""Plain warnings about factors and codes that change what a score means."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from crlkit.core.text import listed
from crlkit.core.variables import Variable
from crlkit.metrics.problem import Problem, is_constant, standardise, targets
from crlkit.metrics.r2 import predict

SAMPLE_ROWS = 1000
DUPLICATE = 0.999
DETERMINED = 0.97
"""The held-out R² from which a factor counts as a function of the others. Rounded labels stay below 1."""
MOST_FACTORS = 32
"""Beyond this many factors, only linear dependence is looked for."""
FEW_ROWS = 100
FEW_GROUPS = 30


def factor_warnings(
    factors: np.ndarray, variables: Sequence[Variable], groups: np.ndarray | None = None
) -> list[str]:
    """Warnings about factors that are constant, duplicated, or determined by the others."""
    factors = np.asarray(factors, float)
    if not factors.size:
        return []
    constant = is_constant(factors)
    warnings = constant_warnings([v.name for v, flag in zip(variables, constant, strict=True) if flag])
    kept = np.flatnonzero(~constant).tolist()
    if len(kept) < 2 or len(factors) < 30:
        return warnings
    groups = np.arange(len(factors)) if groups is None else np.unique(groups, return_inverse=True)[1]
    factors = factors[:, kept]
    problem = Problem(factors, factors[:, :0], tuple(variables[column] for column in kept), (), groups)
    problem = problem.at_most(SAMPLE_ROWS)

    copies = _duplicates(problem)
    for copy, original in copies.items():
        warnings.append(
            f"{problem.names[copy]} duplicates {problem.names[original]}. A code is matched to only one "
            "of them, so a model that learns it once loses MCC and disentanglement."
        )
    if determined := _determined(problem, [column for column in range(len(kept)) if column not in copies]):
        warnings.append(
            f"{listed(determined)} can {'each ' * (len(determined) > 1)}be computed from the other factors. "
            "Codes can reach a high R² on such a factor without representing it, and no model can vary it "
            "alone: compare DCI and IRS with their ceilings, not with 1."
        )
    return warnings


def constant_warnings(names: Sequence[str], outcome: str = "cannot be scored") -> list[str]:
    return [f"Constant or empty factors {outcome}: {listed(names)}."] if names else []


def data_warnings(problem: Problem) -> list[str]:
    """Warnings about dead codes, scarce rows, and sequences that were not declared."""
    warnings, rows, codes = [], len(problem), len(problem.code_names)
    dead = [name for name, flag in zip(problem.code_names, is_constant(problem.codes), strict=True) if flag]
    if dead:
        warnings.append(f"Dead codes never vary, and correlate 0 with every factor: {listed(dead)}.")
    if codes < len(problem.variables):
        warnings.append(
            f"There are fewer codes ({codes}) than factors ({len(problem.variables)}); a factor without a "
            "code counts 0 in MCC."
        )
    if rows < max(FEW_ROWS, 2 * codes):
        warnings.append(
            f"{rows} rows are too few for stable scores of {codes} codes: mind the chance levels."
        )
    elif problem.group_count < FEW_GROUPS:
        warnings.append(f"{problem.group_count} groups are too few for stable scores: mind the intervals.")
    if problem.group_count == rows >= FEW_ROWS:
        factors = standardise(problem.factors[:20_000])
        if np.median((factors[1:] * factors[:-1]).mean(0)) > 0.7:
            warnings.append(
                "Neighbouring rows are alike. If they are frames or views of one instance, name the "
                "instances with --groups: otherwise chance is too low and held-out scores are too high."
            )
    return warnings


def _duplicates(problem: Problem) -> dict[int, int]:
    """Each factor that repeats an earlier one, in other units or under other labels."""
    standard = standardise(problem.factors)
    alike = abs(standard.T @ standard) / len(standard) > DUPLICATE
    categorical = [column for column, v in enumerate(problem.variables) if v.kind == "categorical"]
    values = np.nan_to_num(problem.factors, nan=-1)
    for first, second in ((a, b) for a in categorical for b in categorical if a < b):
        counts = {len(np.unique(x)) for x in (values[:, first], values[:, second])}
        pairs = len(np.unique(values[:, first] + 1j * values[:, second]))
        alike[first, second] = counts == {pairs} and 1 < pairs < len(values) / 2
    alike = np.triu(alike, 1)
    return {int(column): int(alike[:, column].argmax()) for column in np.flatnonzero(alike.any(0))}


def _determined(problem: Problem, columns: list[int]) -> list[str]:
    if len(columns) < 2 or problem.group_count < 30:
        return []
    filled = np.where(np.isnan(problem.factors), np.fmin.reduce(problem.factors), problem.factors)
    if len(columns) > MOST_FACTORS:
        standard = standardise(problem.factors[:, columns])
        precision = np.linalg.inv(standard.T @ standard / len(standard) + 1e-9 * np.eye(len(columns)))
        scores = 1 - len(standard) / max(len(standard) - len(columns), 1e-9) / precision.diagonal()
    else:
        inputs = {c: targets(problem.variables[c], np.nan_to_num(filled[:, c])) for c in columns}
        scores = np.zeros(len(columns))
        for position, column in enumerate(columns):
            one = replace(
                problem, factors=problem.factors[:, [column]], variables=(problem.variables[column],)
            )
            others = np.hstack([values for other, values in inputs.items() if other != column])
            scores[position] = predict(one.with_codes(others))[1][0].score()
    return [
        problem.names[column] for column, score in zip(columns, scores, strict=True) if score > DETERMINED
    ]
