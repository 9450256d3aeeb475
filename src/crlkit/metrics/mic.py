"""The maximal information coefficient (Reshef et al. 2011), which CausalVAE reports."""

from typing import ClassVar

import numpy as np

from crlkit.metrics.base import Estimate, Metric
from crlkit.metrics.grid_information import MOST_ROWS, matched_summary
from crlkit.metrics.problem import Problem


class Mic(Metric):
    name = "mic"
    summary = "Maximal information coefficient of each factor with a code of its own."
    outputs: ClassVar = {"mic": ("MIC", "Does each factor have a code that follows it, along any curve?")}
    position = 14
    seeded = False
    max_rows = MOST_ROWS
    halves, bounds = 5, (0.0, 1.0)

    def measure(self, problem: Problem) -> dict[str, Estimate]:
        return matched_summary("mic", problem, np.max)
