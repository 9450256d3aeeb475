"""The diagonal of the block-by-factor R² matrix (Lippe et al. 2022)."""

from typing import ClassVar

from crlkit.metrics.base import Estimate, Metric
from crlkit.metrics.held_out import NOTHING, estimate
from crlkit.metrics.problem import Problem
from crlkit.metrics.r2 import BLOCK_ROWS, match_blocks


class R2Diag(Metric):
    """The held-out R² of each factor from its own block, or its own code. A factor without one counts 0."""

    name = "r2_diag"
    summary = "Held-out R² of each factor from its own block of codes."
    outputs: ClassVar = {"r2_diag": ("R² diag", "Can each factor be read from a block of codes of its own?")}
    position = 16
    uses_blocks = True
    max_rows = BLOCK_ROWS

    def measure(self, problem: Problem) -> dict[str, Estimate]:
        predictions, details = match_blocks(problem)
        own = [
            NOTHING if block is None else predictions[block][factor]
            for factor, block in enumerate(details["matching"].values())
        ]
        result = estimate(problem.names, own)
        result.details |= {key: details[key] for key in ("matching", "matrix")}
        return {"r2_diag": result}
