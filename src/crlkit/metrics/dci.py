"""Disentanglement, completeness and informativeness (Eastwood and Williams 2018)."""

from functools import partial
from typing import ClassVar

import numpy as np

from crlkit.metrics.base import Estimate, Metric, in_threads, matrix, named
from crlkit.metrics.boosting import ROUNDS, Booster
from crlkit.metrics.held_out import NOTHING, Predictions, estimate, joined
from crlkit.metrics.problem import MANY_GROUPS, Problem, by_known_rows, targets

CLASSIFIER_TREES = 400
"""A classifier grows one tree for each class in a round, so many classes get fewer rounds."""
BINS, WIDE, COARSE_BINS = 255, 1000, 31
"""From `WIDE` factors × codes, the interval's fits try fewer thresholds, which take most of the time."""


class Dci(Metric):
    """One boosted model per factor gives each code's importance; D and C are 1 − its entropies."""

    name = "dci"
    summary = "Disentanglement, completeness and informativeness, from boosted trees."
    outputs: ClassVar = {
        "dci_disentanglement": ("Disentanglement", "Does each code serve only one factor?"),
        "dci_completeness": ("Completeness", "Is each factor carried by only one code?"),
        "dci_informativeness": ("Informativeness", "How well do boosted trees predict held-out factors?"),
    }
    position = 2
    by_default = True
    max_rows: ClassVar[int | None] = 10_000
    halves = 5
    bounds = (0.0, 1.0)

    def measure(self, problem: Problem) -> dict[str, Estimate]:
        folds = problem.folds()
        every_fold = problem.group_count < MANY_GROUPS and not problem.is_replicate
        fits = [_boost(problem, folds == fold) for fold in (np.unique(folds) if every_fold else [0])]
        predictions = [joined(parts) for parts in zip(*(found for _, found in fits), strict=True)]
        importance = np.sum([gains for gains, _ in fits], 0)
        return summarise(problem, importance) | {"dci_informativeness": estimate(problem.names, predictions)}


def summarise(problem: Problem, gains: np.ndarray) -> dict[str, Estimate]:
    """D and C, from each code's gain in each factor's model (factors, codes)."""
    importance = gains / np.maximum(gains.sum(1, keepdims=True), 1e-300)
    disentanglement, per_code = _concentration(importance.T)
    completeness, per_factor = _concentration(importance)
    # A factor's D is that of the codes which carry it, so the mean over factors is the whole D.
    first = {"per_factor": named(problem.names, importance @ per_code)}
    first |= {"per_code": named(problem.code_names, per_code)}
    first |= {"matrix": matrix(problem.names, problem.code_names, importance)}
    second = {"per_factor": named(problem.names, per_factor)}
    if problem.blocks:
        summed = np.stack([importance[:, block].sum(1) for block in problem.blocks.values()], 1)
        first["blocks"] = {
            "value": _concentration(summed.T)[0],
            "matrix": matrix(problem.names, problem.blocks, summed),
        }
        second["blocks"] = {"value": _concentration(summed)[0]}
    trivial = ["With one factor, disentanglement is 1 for any codes."] * (len(importance) == 1)
    trivial += ["With one code, completeness is 1 whatever it holds."] * (importance.shape[1] == 1)
    return {
        "dci_disentanglement": Estimate(disentanglement, first, warnings=trivial),
        "dci_completeness": Estimate(completeness, second),
    }


def _concentration(importance: np.ndarray) -> tuple[float, np.ndarray]:
    """1 − the entropy of each row, in the base of its length, and their mean weighted by the rows' sums."""
    sums = importance.sum(1)
    shares = importance / np.maximum(sums, 1e-300)[:, None]
    entropy = -(shares * np.log(np.maximum(shares, 1e-300))).sum(1) / np.log(max(importance.shape[1], 2))
    each = np.where(sums > 0, np.clip(1 - entropy, 0, 1), 0)
    return float(min(each @ sums / max(sums.sum(), 1e-300), 1)), each


def _boost(problem: Problem, held: np.ndarray) -> tuple[np.ndarray, list[Predictions]]:
    """The gains (factors, codes) of models fitted without the `held` rows, and their predictions of those."""
    codes, order = problem.canonical_codes()
    coarse = problem.is_replicate and len(problem.variables) * len(order) >= WIDE
    gains, predictions = np.zeros((len(problem.variables), len(order))), [NOTHING] * len(problem.variables)

    def fit(booster: Booster, rows: np.ndarray, columns: list[int]) -> None:
        truths = [targets(problem.variables[column], problem.factors[rows, column]) for column in columns]
        wanted, test = np.ascontiguousarray(np.hstack(truths)[~held[rows]].T), held[rows]
        if categorical := problem.variables[columns[0]].kind == "categorical":
            # Without a penalty, the first steps for a rare class are so long that the fit diverges.
            found = booster.classify(wanted, int(np.clip(CLASSIFIER_TREES // len(wanted), 10, ROUNDS)), 1.0)
        else:
            found = booster.regress(wanted)
        ends = np.cumsum([truth.shape[1] for truth in truths])
        for column, truth, end in zip(columns, truths, ends, strict=True):
            part = slice(end - truth.shape[1], end)
            if np.ptp(wanted[part], axis=1).any():  # otherwise the gains are rounding errors
                gains[column, order] = found.gains[part].sum(0)
            predictions[column] = Predictions(rows[test], truth[test], found.predicted[part].T, categorical)

    for known, columns in by_known_rows(problem.factors):
        rows = np.arange(len(problem))[known]
        training, test = rows[~held[rows]], rows[held[rows]]
        if not (len(training) and len(test)):
            continue
        min_leaf = int(np.clip(len(training) // 100, 2, 20))
        booster = Booster(codes[training], codes[test], COARSE_BINS if coarse else BINS, min_leaf)
        numbers = [column for column in columns if problem.variables[column].kind != "categorical"]
        batches = [numbers[start : start + booster.batch] for start in range(0, len(numbers), booster.batch)]
        batches += [[column] for column in columns if column not in numbers]
        in_threads(partial(fit, booster, rows), batches)
    return gains, predictions
