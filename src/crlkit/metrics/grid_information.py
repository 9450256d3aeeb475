"""The characteristic matrix of two variables (Reshef et al. 2011), of which MIC and TIC are summaries.

For each shape of grid with at most n^0.6 cells, it holds the largest mutual information that such a grid
gives, over the log of its shorter side. As in the paper, one axis is cut into equally full rows and the
other is optimised, both ways round.
"""

from bisect import bisect_left
from collections.abc import Callable
from functools import lru_cache

import numpy as np

from crlkit.metrics.base import Estimate, named
from crlkit.metrics.information import informative_codes
from crlkit.metrics.problem import Problem, ranks, standardise

MOST_ROWS = 2000
EXPONENT = 0.6
CUTS_PER_COLUMN = 15
"""The search considers this many places to cut for each column of the grid."""


def matched_summary(
    key: str, problem: Problem, summary: Callable[[np.ndarray], float]
) -> dict[str, Estimate]:
    """The mean over factors of a summary of the matrix between each factor and a code of its own."""
    chosen, per_factor = informative_codes(problem), np.zeros(len(problem.variables))
    codes, order = problem.canonical_codes()
    position = np.argsort(order)
    for column, variable, known, values in problem.known_factors():
        if column not in chosen:
            continue
        code = codes[known, position[chosen[column]]].astype(float)
        if variable.kind == "categorical":  # classes have no order, so they take the code's
            classes = values.astype(int)
            values = (np.bincount(classes, ranks(code)) / np.maximum(np.bincount(classes), 1))[classes]
        factor, code = ranks(values), ranks(code)
        if standardise(np.c_[factor, code]).prod(1).sum() < 0:
            code = len(code) - code
        per_factor[column] = summary(_cached_matrix(factor.tobytes(), code.tobytes()))
    matching = dict.fromkeys(problem.names) | {
        problem.names[f]: problem.code_names[c] for f, c in chosen.items()
    }
    details = {"per_factor": named(problem.names, per_factor), "matching": matching}
    return {key: Estimate(float(per_factor.mean()), details)}


@lru_cache(256)
def _cached_matrix(first: bytes, second: bytes) -> np.ndarray:
    """MIC and TIC are mostly asked for together, and then share their work."""
    return characteristic_matrix(np.frombuffer(first), np.frombuffer(second))


def characteristic_matrix(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The entries for all shapes of grid, as a flat array."""
    cells = max(len(x) ** EXPONENT, 4)
    sides = np.arange(2, int(cells / 2) + 1)
    x, y = (np.unique(values, return_inverse=True)[1] for values in (x, y))
    found = np.zeros((2, len(sides), len(sides)))
    for way, (across, down) in enumerate(((x, y), (y, x))):
        for rows in sides.tolist():
            columns = int(cells / rows)
            found[way, rows - 2, : columns - 1] = _best_columns(across, _equally_full(down, rows), columns)
    return np.maximum(found[0], found[1].T)[np.outer(sides, sides) <= cells]


def _equally_full(values: np.ndarray, parts: int) -> np.ndarray:
    """Merge neighbouring values (0, 1, 2, …) into parts of about equal size. Ties stay together."""
    sizes = np.bincount(values)
    ends = sizes.cumsum()
    middles, starts = (ends - sizes / 2).tolist(), np.zeros(len(sizes), np.intp)
    first = filled = 0
    for remaining in range(parts, 1, -1):
        first = max(bisect_left(middles, filled + (len(values) - filled) / remaining), first + 1)
        if first >= len(sizes):
            break
        starts[first], filled = 1, int(ends[first - 1])
    return starts.cumsum()[values]


def _best_columns(values: np.ndarray, rows: np.ndarray, most: int) -> np.ndarray:
    """The normalised information of the best cut of `values` into 2, 3, … `most` columns."""
    count, height = len(values), rows.max() + 1
    if height < 2:
        return np.zeros(most - 1)
    # No best cut falls within a run of values that all lie in one row.
    row_of = np.empty(values.max() + 1, np.intp)
    row_of[values] = rows
    mixed = values[row_of[values] != rows]
    row_of[mixed] = -1 - mixed
    runs = np.r_[0, (row_of[1:] != row_of[:-1]).cumsum()][values]
    if runs.max() >= CUTS_PER_COLUMN * most:
        runs = _equally_full(runs, CUTS_PER_COLUMN * most)
    places = runs.max() + 2
    below = np.bincount(rows * places + runs + 1, minlength=height * places).reshape(height, places).cumsum(1)

    # cost[s, t] is the entropy of the rows within a column from place s to place t, times its size.
    n_log_n = np.arange(count + 1) * np.log(np.maximum(np.arange(count + 1), 1))
    start, end = np.triu_indices(places)
    sizes = below.take(end, 1) - below.take(start, 1)
    cost = np.full((places, places), np.inf, np.float32)
    cost[start, end] = n_log_n[sizes.sum(0)] - n_log_n[sizes].sum(0)
    least, totals = cost[0], []
    for _ in range(most - 1):
        least = (least[:, None] + cost).min(0)
        totals.append(least[-1])
    information = (cost[0, -1] - np.array(totals, float)) / count
    return np.clip(information / np.log(np.minimum(np.arange(2, most + 1), height)), 0, 1)
