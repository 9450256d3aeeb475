"""Separated attribute predictability (Kumar et al. 2018)."""

from typing import ClassVar

from crlkit.metrics.base import Estimate, Metric, gap
from crlkit.metrics.correlation import correlations
from crlkit.metrics.problem import Problem


class Sap(Metric):
    """The lead in squared correlation of a factor's best code over the next."""

    name = "sap"
    summary = "Gap in linear predictability between each factor's best two codes."
    outputs: ClassVar = {"sap": ("SAP", "Does one code predict a factor much better than any other does?")}
    position = 11
    seeded = False
    shuffles, halves, bounds = 3, 10, (0.0, 1.0)

    def measure(self, problem: Problem) -> dict[str, Estimate]:
        return gap("sap", problem, correlations(problem) ** 2)
