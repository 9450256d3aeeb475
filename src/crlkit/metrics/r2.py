"""Block R²: how much of each factor can be read from the codes, by any smooth function."""

from typing import Any, ClassVar

import numpy as np

from crlkit.metrics.base import Estimate, Metric, match, named
from crlkit.metrics.held_out import NOTHING, Predictions, estimate
from crlkit.metrics.information import informative_codes
from crlkit.metrics.problem import Problem, Unscorable, by_known_rows, standardise, targets

BLOCK_ROWS = 5000
MOST_CODES = 4096
"""Its linear systems take time with the cube of the number of codes, and memory with the square."""


class R2(Metric):
    """1 − Var(z − f(c)) / Var(z) on held-out rows, with f the better of a linear and a kernel regressor."""

    name = "r2"
    summary = "Held-out R² of each factor given the codes, linear or not."
    outputs: ClassVar = {"r2": ("R²", "How much of each factor can be read from the codes, linearly or not?")}
    position = 1
    by_default = True
    max_rows = 20_000

    def measure(self, problem: Problem) -> dict[str, Estimate]:
        if len(problem.code_names) > MOST_CODES:
            raise Unscorable(f"R² takes up to {MOST_CODES:,} codes. Pool or project them.")
        linear, best = predict(problem)
        result = estimate(problem.names, best)
        scores = [factor.score() for factor in linear]
        result.details |= {
            "linear": float(np.mean(scores)),
            "linear_per_factor": named(problem.names, scores),
        }
        if problem.blocks:
            part = problem.at_most(BLOCK_ROWS)
            result.details["blocks"] = match_blocks(part)[1] | {"rows": len(part)}
        return {"r2": result}


def match_blocks(problem: Problem) -> tuple[dict[str, list[Predictions]], dict[str, Any]]:
    """Each block's predictions of every factor, and the details of the best matching of their R².

    Where codes form no blocks, each factor's most informative code is one.
    """
    blocks = problem.blocks or {problem.code_names[c]: [c] for c in informative_codes(problem).values()}
    found = {name: predict(problem.with_codes(problem.codes[:, block]))[1] for name, block in blocks.items()}
    values = np.array([[factor.score() for factor in block] for block in found.values()]).T
    return found, match(problem.names, list(blocks), values)


def predict(problem: Problem) -> tuple[list[Predictions], list[Predictions]]:
    """Cross-fitted predictions of each factor, by a linear model and by the best model."""
    from crlkit.metrics.regression import ModelSelection

    folds = problem.folds()
    linear, best = [NOTHING] * len(problem.variables), [NOTHING] * len(problem.variables)
    for known, columns in by_known_rows(problem.factors):
        rows = np.arange(len(problem))[known]
        rows = rows[np.argsort(folds[rows], kind="stable")]
        if len(np.unique(folds[rows])) < 3:
            continue
        codes = standardise(problem.codes[rows])
        alive = codes.any(0)
        truths = [targets(problem.variables[column], problem.factors[rows, column]) for column in columns]
        kinds = [problem.variables[column].kind == "categorical" for column in columns]
        selection = ModelSelection(codes[:, alive] if alive.any() else codes, truths, kinds, folds[rows])
        for results, found in zip((linear, best), selection.run(problem.random("landmarks")), strict=True):
            for column, truth, predicted, kind in zip(columns, truths, found, kinds, strict=True):
                results[column] = Predictions(rows, truth, predicted, kind)
    return linear, best
