"""The interface of a metric. A new metric is one new file in this package, named after it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, ClassVar, TypeVar

import numpy as np

from crlkit.core.discovery import Registry
from crlkit.core.threads import available_threads
from crlkit.metrics.problem import Problem

T = TypeVar("T")


@dataclass
class Estimate:
    value: float
    details: dict[str, Any] = field(default_factory=dict)
    """Further entries of the result, such as `per_factor` and `matrix`, as plain JSON values."""
    reweigh: Callable[[np.ndarray], float] | None = None
    """The value with each row counted so many times, where that needs no new fit. It gives the interval."""
    warnings: list[str] = field(default_factory=list)


class Metric(ABC):
    """One function of factors and codes. Chance, ceiling and interval come from calling it again."""

    name: ClassVar[str]
    summary: ClassVar[str]
    outputs: ClassVar[dict[str, tuple[str, str]]] = {}
    """A title and a line of explanation for each key that `measure` returns."""
    position: ClassVar[int] = 100
    """Its place in tables."""
    by_default: ClassVar[bool] = False
    """Whether it is computed when no metric is named."""
    higher_is_better: ClassVar[bool] = True
    uses_blocks: ClassVar[bool] = False
    """Whether its main value, and so its chance level, takes each block of codes as one."""
    ignores_scales: ClassVar[bool] = True
    """Whether the value stays the same when one code is rescaled."""
    seeded: ClassVar[bool] = True
    """Whether the value depends on a random split."""
    max_rows: ClassVar[int | None] = None
    """Longer inputs are subsampled, and the result says so."""
    context_rows: ClassVar[int | None] = None
    """The same for chance, ceiling and interval alone."""
    shuffles: ClassVar[int] = 1
    halves: ClassVar[int] = 6
    """How often it can afford to be called for its chance level and for its interval."""
    bounds: ClassVar[tuple[float, float]] = (-np.inf, 1.0)

    @abstractmethod
    def measure(self, problem: Problem) -> dict[str, Estimate]: ...

    def variants(self, problem: Problem) -> dict[str, dict[str, Any]]:
        """Further details for each key, computed only with context."""
        return {}


METRICS = Registry("metric", "crlkit.metrics", Metric)  # type: ignore[type-abstract]


def named(names: Iterable[str], values: Iterable[Any]) -> dict[str, Any]:
    return dict(zip(names, values.tolist() if isinstance(values, np.ndarray) else values, strict=True))


def matrix(factors: Sequence[str], codes: Iterable[str], values: np.ndarray) -> dict[str, Any]:
    """A factor-by-code (or factor-by-block) matrix in the form that results store."""
    return {"rows": list(factors), "columns": list(codes), "values": values.tolist()}


def match(factors: Sequence[str], codes: Sequence[str], values: np.ndarray) -> dict[str, Any]:
    """The one-to-one matching with the largest sum, as details. A factor left without a code counts 0."""
    from scipy.optimize import linear_sum_assignment

    per_factor: dict[str, float] = dict.fromkeys(factors, 0.0)
    matching: dict[str, str | None] = dict.fromkeys(factors)
    for row, column in zip(*linear_sum_assignment(values, maximize=True), strict=True):
        per_factor[factors[row]], matching[factors[row]] = float(values[row, column]), codes[column]
    return {
        "value": sum(per_factor.values()) / len(factors),
        "per_factor": per_factor,
        "matching": matching,
        "matrix": matrix(factors, codes, values),
    }


def gap(key: str, problem: Problem, values: np.ndarray) -> dict[str, Estimate]:
    """The mean lead of each factor's best code over its second, from `values` (factors, codes)."""
    second, best = np.sort(np.c_[np.zeros(len(values)), values], 1)[:, -2:].T
    details = {
        "per_factor": named(problem.names, best - second),
        "matrix": matrix(problem.names, problem.code_names, values),
    }
    return {key: Estimate(float(np.mean(best - second)), details)}


def in_threads(function: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
    """Whole models side by side: threads within small ones gain little, and stall on a busy machine."""
    with ThreadPoolExecutor(available_threads()) as pool:
        return list(pool.map(function, items))
