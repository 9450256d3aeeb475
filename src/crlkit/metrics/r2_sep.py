"""The largest entries off the diagonal of the block-by-factor R² matrix (Lippe et al. 2022)."""

from typing import ClassVar

import numpy as np

from crlkit.metrics.base import Estimate, Metric, named
from crlkit.metrics.problem import Problem
from crlkit.metrics.r2 import BLOCK_ROWS, match_blocks


class R2Sep(Metric):
    """The mean, over matched blocks, of the largest held-out R² for another factor, and at least 0.

    Factors that depend on one another raise it even for perfect codes, as the ceiling shows.
    """

    name = "r2_sep"
    summary = "Held-out R² of other factors from each factor's block; lower is better."
    outputs: ClassVar = {
        "r2_sep": ("R² sep", "Does a factor's block tell about others too? Lower is better.")
    }
    position = 17
    higher_is_better = False
    uses_blocks = True
    max_rows = BLOCK_ROWS
    bounds = (0.0, 1.0)

    def measure(self, problem: Problem) -> dict[str, Estimate]:
        predictions, details = match_blocks(problem)
        others = {
            name: predictions[block][:factor] + predictions[block][factor + 1 :]
            for factor, (name, block) in enumerate(details["matching"].items())
            if block is not None
        }

        def leaks(counts: np.ndarray | None = None) -> list[float]:
            return [max([0.0, *(other.score(counts) for other in found)]) for found in others.values()]

        details = {"per_factor": named(others, leaks()), "matrix": details["matrix"]}
        return {"r2_sep": Estimate(float(np.mean(leaks())), details, lambda c: float(np.mean(leaks(c))))}
