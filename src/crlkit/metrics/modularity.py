"""Modularity (Ridgeway and Mozer 2018)."""

from typing import ClassVar

import numpy as np

from crlkit.metrics.base import Estimate, Metric, matrix, named
from crlkit.metrics.information import information_matrix
from crlkit.metrics.problem import Problem, Unscorable


class Modularity(Metric):
    """For each code, 1 − its mean squared information on the other factors over that on its best factor.

    Every code counts alike, and a dead one counts 0.
    """

    name = "modularity"
    summary = "Whether each code has information on one factor only."
    outputs: ClassVar = {"modularity": ("Modularity", "Does each code tell about only one factor?")}
    position = 12
    seeded = False
    max_rows: ClassVar[int | None] = 50_000
    shuffles, halves, bounds = 3, 10, (0.0, 1.0)

    def measure(self, problem: Problem) -> dict[str, Estimate]:
        if len(problem.variables) < 2:
            raise Unscorable("Modularity compares factors, so it needs at least two. Give more.")
        information, _ = self.information(problem)
        best = information.max(0)
        others = ((information / np.maximum(best, 1e-12)) ** 2).sum(0) - 1
        per_code = np.where(best > 0, 1 - others / (len(information) - 1), 0)
        # A factor's value is the mean over the codes that tell most about it.
        owns = (information == best) & (best > 0)
        details = {
            "per_factor": named(problem.names, owns @ per_code / np.maximum(owns.sum(1), 1)),
            "per_code": named(problem.code_names, per_code),
            "matrix": matrix(problem.names, problem.code_names, information),
        }
        return {"modularity": Estimate(float(per_code.mean()), details)}

    information = staticmethod(information_matrix)
