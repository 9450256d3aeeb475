"""The total information coefficient (Reshef et al. 2016), which CausalVAE reports."""

from typing import ClassVar

import numpy as np

from crlkit.metrics.base import Estimate, Metric
from crlkit.metrics.grid_information import MOST_ROWS, matched_summary
from crlkit.metrics.problem import Problem


class Tic(Metric):
    """The mean of the characteristic matrix, not its sum, so that it lies between 0 and 1."""

    name = "tic"
    summary = "Total information coefficient of each factor with a code of its own."
    outputs: ClassVar = {"tic": ("TIC", "Does a code follow each factor, on fine grids and coarse ones?")}
    position = 15
    seeded = False
    max_rows = MOST_ROWS
    halves, bounds = 5, (0.0, 1.0)

    def measure(self, problem: Problem) -> dict[str, Estimate]:
        return matched_summary("tic", problem, np.mean)
