"""What a score is to be compared with: chance, the ceiling and an interval."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from crlkit.metrics.base import Estimate, Metric, named
from crlkit.metrics.problem import Problem, Unscorable, standardise

LARGE = 2_000_000
"""Beyond this many values, a metric is repeated less often."""
MIN_GROUPS = 4
JACKKNIFE_PARTS = 100
MARGIN = 0.02
"""An interval must clear the chance level by this much, since that level is an estimate too."""


def context(metric: Metric, problem: Problem, estimates: dict[str, Estimate]) -> dict[str, dict[str, Any]]:
    """For each of a metric's keys: `chance`, `ceiling`, `interval`, `at_chance` and the metric's variants."""
    part = replace(problem.at_most(metric.context_rows), blocks=problem.blocks if metric.uses_blocks else {})
    share = min(1.0, LARGE / (part.factors.size + part.codes.size))
    shuffles, halves = (max(min(n, 5), round(n * share)) for n in (metric.shuffles, metric.halves))
    random = problem.random("context")
    shuffled = [metric.measure(part.mismatched(random)) for _ in range(shuffles)]
    ceiling = metric.measure(part.with_codes(standardise(part.factors)))
    replicates = []
    if problem.group_count >= MIN_GROUPS and not all(estimate.reweigh for estimate in estimates.values()):
        with suppress(Unscorable):  # too few rows for an interval
            replicates = [metric.measure(half) for half in _halves(part, halves, random)]

    variants, result = metric.variants(problem), {}
    for key, estimate in estimates.items():
        interval = None
        if estimate.reweigh:
            interval = _jackknife(problem, estimate.value, estimate.reweigh, metric.bounds[1])
        elif replicates:
            # A statistic varies between halves of a sample as much as it would between whole samples.
            error = np.std([half[key].value for half in replicates], ddof=1)
            reach = _t(min(len(replicates), problem.group_count)) * error * np.sqrt(len(part) / len(problem))
            interval = np.clip([estimate.value - reach, estimate.value + reach], *metric.bounds).tolist()
        chance = float(np.mean([shuffle[key].value for shuffle in shuffled]))
        # Noise can predict worse than a constant does, but beating that is no achievement.
        floor = max(chance, 0) if ceiling[key].value > 0 else chance
        lowest = interval[0] if interval else estimate.value
        result[key] = {
            "chance": chance,
            "ceiling": ceiling[key].value,
            "interval": interval,
            "at_chance": bool(metric.higher_is_better and lowest <= floor + MARGIN),
            **_noise_limits(problem.names, [shuffle[key] for shuffle in shuffled]),
            **({"context_rows": len(part)} if len(part) < len(problem) else {}),
            **variants.get(key, {}),
        }
    return result


def _halves(problem: Problem, count: int, random: np.random.Generator) -> list[Problem]:
    """Random halves in which every factor still varies. On others, a score would measure the halving."""
    needed = _distinct_values(problem)
    halves = (problem.half(random) for _ in range(10 * count))
    found = list(islice((half for half in halves if (_distinct_values(half) >= needed).all()), count))
    return found if len(found) == count else []


def _distinct_values(problem: Problem) -> np.ndarray:
    """Each factor's number of values, counted up to 3: any code correlates perfectly with two points."""
    low, high = np.fmin.reduce(problem.factors), np.fmax.reduce(problem.factors)
    return 1 + (high > low) + ((problem.factors > low) & (problem.factors < high)).any(0)


def _jackknife(
    problem: Problem, value: float, reweigh: Callable[[np.ndarray], float], best: float
) -> list[float] | None:
    """An interval from leaving out each instance behind fixed held-out predictions.

    Unlike a bootstrap, it never judges by a draw of one or two instances.
    """
    count = min(problem.group_count, JACKKNIFE_PARTS)
    parts = (problem.random("jackknife").permutation(problem.group_count) % count)[problem.groups]
    values = np.array([reweigh((parts != part).astype(float)) for part in range(count)])
    # Instances that were never held out change nothing, and are no evidence.
    informative = int((values != reweigh(np.ones(len(problem)))).sum()) or count
    if informative < MIN_GROUPS:
        return None
    reach, shortfall = _t(informative) * values.std() * np.sqrt(count - 1), best - value
    if not 0 < shortfall < np.inf:
        return [value - reach, min(value + reach, best)]
    # An error is positive and skewed, so its interval is a ratio on either side.
    ratio = np.exp(min(reach / shortfall, _t(informative)))
    return [float(best - shortfall * ratio), float(best - shortfall / ratio)]


def _t(count: int) -> float:
    """Student's factor for a 95% interval from this many observations."""
    from scipy.special import stdtrit

    return float(stdtrit(count - 1, 0.975))


def _noise_limits(names: list[str], shuffled: list[Estimate]) -> dict[str, Any]:
    """For a matching, the value that each factor's match would hardly reach by luck."""
    if len(shuffled) < 5 or "matching" not in shuffled[0].details:
        return {}
    values = np.array([[shuffle.details["per_factor"][name] for name in names] for shuffle in shuffled])
    spread = np.sqrt(np.maximum(values.var(0, ddof=1), values.var(0, ddof=1).mean()))
    return {"noise_limit": named(names, np.minimum(values.mean(0) + 4 * spread, 0.95))}
