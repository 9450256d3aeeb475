"""The mutual information gap (Chen et al. 2018)."""

from typing import ClassVar

import numpy as np

from crlkit.metrics.base import Estimate, Metric, gap
from crlkit.metrics.information import information_matrix
from crlkit.metrics.problem import Problem


class Mig(Metric):
    """The lead of a factor's most informative code over the next, as a share of the factor's entropy."""

    name = "mig"
    summary = "Mutual information gap between each factor's best two codes."
    outputs: ClassVar = {"mig": ("MIG", "Does one code tell much more about a factor than any other does?")}
    position = 10
    seeded = False
    max_rows: ClassVar[int | None] = 50_000
    shuffles, halves, bounds = 3, 10, (0.0, 1.0)

    def measure(self, problem: Problem) -> dict[str, Estimate]:
        information, entropies = self.information(problem)
        return gap("mig", problem, information / np.maximum(entropies, 1e-12)[:, None])

    information = staticmethod(information_matrix)
