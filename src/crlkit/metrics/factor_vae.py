"""The FactorVAE score (Kim and Mnih 2018), from a table of rows in place of a simulator."""

from typing import ClassVar

import numpy as np

from crlkit.metrics.base import Estimate, Metric, matrix, named
from crlkit.metrics.information import levels
from crlkit.metrics.problem import MANY_GROUPS, Problem

BATCH, VOTES = 64, 10_000
BATCH_VALUES = 2_000_000
"""Batches × codes whose variances are held at once."""


class FactorVae(Metric):
    """In a batch of rows that share one factor's level, the code that varies least votes for that factor.

    Each code then stands for the factor that it mostly voted for. The score is the accuracy of that rule on
    batches of other rows.
    """

    name = "factor_vae"
    summary = "Accuracy of naming a held factor from the code that varies least."
    outputs: ClassVar = {
        "factor_vae": ("FactorVAE", "Does the stillest code give away which factor is held?")
    }
    position = 13
    max_rows: ClassVar[int | None] = 50_000
    bounds = (0.0, 1.0)

    def measure(self, problem: Problem) -> dict[str, Estimate]:
        held = np.isin(problem.folds(), (0, 1))
        if problem.group_count < MANY_GROUPS:
            # A few groups may all share a factor's value, which would then seem held in every batch.
            held = problem.random("votes").permutation(held)
        codes, order = problem.canonical_codes()
        alive = codes.any(0)
        classes = np.full(problem.factors.shape, -1)
        for column, variable, known, values in problem.known_factors():
            classes[known, column] = levels(variable, values)
        return majority_vote(problem, classes, codes[:, alive], order[alive], ~held, held)


def majority_vote(
    problem: Problem,
    classes: np.ndarray,
    codes: np.ndarray,
    columns: np.ndarray,
    training: np.ndarray,
    test: np.ndarray,
) -> dict[str, Estimate]:
    """The score of standardised `codes`, which are the problem's `columns`. The class −1 is unknown."""
    factors = classes.shape[1]
    # Every factor gets the same draws, so their order does not matter.
    draws = problem.random("votes").random((2, max(VOTES // factors, 100), BATCH + 1))
    votes = np.zeros((2, factors, len(problem.code_names)))
    for side, rows in enumerate((training, test) if len(columns) else ()):
        moments = np.hstack([codes[rows], codes[rows].astype(float) ** 2])
        for factor in range(factors):
            votes[side, factor, columns] = _votes(classes[rows, factor], moments, draws[side])
    # A code whose votes are tied names each of those factors equally often.
    winners = votes[0] == votes[0].max(0)
    per_factor = (votes[1] * winners / winners.sum(0)).sum(1)
    details = {
        "per_factor": named(problem.names, per_factor),
        "matrix": matrix(problem.names, problem.code_names, votes[1]),
    }
    trivial = ["With one factor, the FactorVAE score is 1 for any codes."] if factors == 1 else []
    return {"factor_vae": Estimate(float(per_factor.mean()), details, warnings=trivial)}


def _votes(classes: np.ndarray, moments: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """The share of batches in which each code varies least. `moments` holds the codes, then their squares."""
    from scipy.sparse import csr_array

    width, sizes = moments.shape[1] // 2, np.bincount(classes + 1)
    rows = np.flatnonzero((classes >= 0) & (sizes[classes + 1] > 1))
    if not len(rows):
        return np.zeros(width)
    rows = rows[np.argsort(classes[rows], kind="stable")]
    stillest = []
    for part in np.array_split(draws, 1 + len(draws) * width // BATCH_VALUES):
        # A random row gives the level, and the batch is drawn from all the rows of that level.
        level = classes[rows[(part[:, :1] * len(rows)).astype(int)]]
        batches = rows[np.searchsorted(classes[rows], level) + (part[:, 1:] * sizes[level + 1]).astype(int)]
        starts = np.arange(len(part) + 1) * BATCH
        mean = csr_array(
            (np.full(batches.size, 1 / BATCH), batches.ravel(), starts), (len(part), len(classes))
        )
        first, second = np.hsplit(mean @ moments, 2)
        stillest.append((second - first**2).round(10).argmin(1))
    return np.bincount(np.concatenate(stillest), minlength=width) / len(draws)
