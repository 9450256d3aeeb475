"""What a score is to be compared with: chance, the ceiling and an interval."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from crlkit.metrics.base import Estimate, Metric
from crlkit.metrics.problem import Problem, Unscorable, standardise

BOOTSTRAPS = 200
LARGE = 2_000_000
"""Beyond this many values, a metric is repeated less often."""


def context(metric: Metric, problem: Problem, estimates: dict[str, Estimate]) -> dict[str, dict[str, Any]]:
    """For each of a metric's keys: `chance`, `ceiling`, `interval` and the metric's variants."""
    from scipy.special import stdtrit

    part = replace(problem.at_most(metric.context_rows), blocks={})
    thrift = min(1.0, LARGE / (part.factors.size + part.codes.size))
    shuffles, halves = (max(min(n, 5), round(n * thrift)) for n in (metric.shuffles, metric.halves))
    random = problem.random("context")
    chance = [metric.measure(part.mismatched(random)) for _ in range(shuffles)]
    ceiling = metric.measure(part.with_codes(standardise(part.factors)))
    replicates = []
    if problem.group_count >= 4 and not all(estimate.reweigh for estimate in estimates.values()):
        with suppress(Unscorable):  # too few rows for an interval
            replicates = [metric.measure(part.half(random)) for _ in range(halves)]

    variants, result = metric.variants(problem), {}
    for key, estimate in estimates.items():
        interval = None
        if estimate.reweigh and problem.group_count >= 4:
            interval = _bootstrap(problem, estimate)
        elif replicates:
            # A statistic varies between halves of a sample as much as it would between whole samples.
            error = np.std([half[key].value for half in replicates], ddof=1) * np.sqrt(
                len(part) / len(problem)
            )
            reach = stdtrit(min(len(replicates), problem.group_count) - 1, 0.975) * error
            interval = np.clip([estimate.value - reach, estimate.value + reach], *metric.bounds).tolist()
        result[key] = {
            "chance": float(np.mean([shuffle[key].value for shuffle in chance])),
            "ceiling": ceiling[key].value,
            "interval": interval,
            **({"context_rows": len(part)} if len(part) < len(problem) else {}),
            **variants.get(key, {}),
        }
    return result


def _bootstrap(problem: Problem, estimate: Estimate) -> list[float]:
    """Resample the instances behind fixed held-out predictions."""
    assert estimate.reweigh
    random, count = problem.random("bootstrap"), problem.group_count
    draws = (np.bincount(random.integers(count, size=count), minlength=count) for _ in range(BOOTSTRAPS))
    low, high = np.quantile([estimate.reweigh(draw[problem.groups]) for draw in draws], [0.025, 0.975])
    return [min(float(low), estimate.value), max(float(high), estimate.value)]
