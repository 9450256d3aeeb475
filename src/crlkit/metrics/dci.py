"""Disentanglement, completeness and informativeness (Eastwood and Williams 2018)."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, ClassVar, TypeVar

import numpy as np

from crlkit.metrics.base import Estimate, Metric, matrix, named
from crlkit.metrics.held_out import NOTHING, Predictions, estimate
from crlkit.metrics.problem import Problem, targets

T = TypeVar("T")

TREES = 100
CLASSIFIER_TREES = 400
"""A classifier grows one tree for each class in a round, so many classes get fewer rounds."""
WIDE, COARSE_BINS = 1000, 31
"""From this many factors × codes, the interval's fits try fewer thresholds, which take most of the time."""
BOOSTING = {
    "max_depth": 3,
    "num_leaves": 8,
    "learning_rate": 0.1,
    "min_data_in_bin": 1,
    "feature_pre_filter": False,
    "force_col_wise": True,
    "num_threads": 1,
    "verbosity": -1,
}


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
    max_rows: ClassVar[int | None] = 10_000
    halves = 5
    bounds = (0.0, 1.0)

    def measure(self, problem: Problem) -> dict[str, Estimate]:
        held = problem.folds() == 0
        # Trees break ties by column and by side, so the codes get an order and signs of their own.
        skew = (problem.standard_codes**2 * problem.standard_codes).mean(0)
        order = np.argsort(abs(skew), kind="stable")
        codes = (problem.standard_codes * np.where(skew < 0, -1, 1))[:, order].astype(np.float32)
        fits = _boost(problem, codes, held)
        importance = np.stack([gains for gains, _ in fits])[:, np.argsort(order)]
        held_out = estimate(problem.names, [predictions for _, predictions in fits])
        return summarise(problem, importance) | {"dci_informativeness": held_out}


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


def in_threads(function: Callable[[int], T], items: Iterable[int]) -> list[T]:
    """Whole models side by side: threads within small trees gain little, and stall on a busy machine."""
    from joblib import cpu_count

    limit = os.environ.get("OMP_NUM_THREADS", "")
    with ThreadPoolExecutor(max(int(limit), 1) if limit.isdigit() else cpu_count()) as pool:
        return list(pool.map(function, items))


def _concentration(importance: np.ndarray) -> tuple[float, np.ndarray]:
    """1 − the entropy of each row, in the base of its length, and their mean weighted by the rows' sums."""
    sums = importance.sum(1)
    shares = importance / np.maximum(sums, 1e-300)[:, None]
    entropy = -(shares * np.log(np.maximum(shares, 1e-300))).sum(1) / np.log(max(importance.shape[1], 2))
    each = np.where(sums > 0, np.clip(1 - entropy, 0, 1), 0)
    return float(min(each @ sums / max(sums.sum(), 1e-300), 1)), each


def _boost(problem: Problem, codes: np.ndarray, held: np.ndarray) -> list[tuple[np.ndarray, Predictions]]:
    import lightgbm

    coarse = problem.is_replicate and len(problem.variables) * codes.shape[1] >= WIDE
    boosting = BOOSTING | ({"max_bin": COARSE_BINS} if coarse else {})
    bins = lightgbm.Dataset(codes[~held], params=boosting).construct()

    def train(rows: np.ndarray, label: np.ndarray, rounds: int, **settings: Any) -> lightgbm.Booster:
        data = lightgbm.Dataset(codes[rows], label, reference=bins, params=boosting)
        leaf = {"min_data_in_leaf": int(np.clip(len(rows) // 100, 2, 20))}
        model = lightgbm.Booster(boosting | leaf | settings, data)
        for _ in range(rounds):
            model.update()
        return model

    def fit(column: int) -> tuple[np.ndarray, Predictions]:
        variable, known = problem.variables[column], np.flatnonzero(~np.isnan(problem.factors[:, column]))
        test = held[known]
        if test.all() or not test.any() or not codes[known[~test]].any():
            return np.zeros(codes.shape[1]), NOTHING
        truth, rows = targets(variable, problem.factors[known, column]), known[~test]
        categorical, classes = variable.kind == "categorical", truth.shape[1]
        if categorical and classes > 1:
            rounds = int(np.clip(CLASSIFIER_TREES // classes, 10, TREES))
            # Without a penalty, the first steps for a rare class are so long that the fit diverges.
            settings = {"objective": "multiclass", "num_class": classes, "lambda_l2": 1.0}
            models = [train(rows, truth[~test].argmax(1), rounds, **settings)]
        else:
            models = [train(rows, label, TREES, objective="regression") for label in truth[~test].T.copy()]
        predicted = np.column_stack([model.predict(codes[known[test]], num_threads=1) for model in models])
        gains = np.sum([model.feature_importance("gain") for model in models], 0)
        return gains, Predictions(known[test], truth[test], predicted, categorical)

    return in_threads(fit, range(len(problem.variables)))
