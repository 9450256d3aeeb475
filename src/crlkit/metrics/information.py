"""Mutual information between factors and codes, from counts in bins."""

import numpy as np

from crlkit.core.variables import Variable
from crlkit.metrics.problem import Problem, angles, is_constant, ranks

BINS = 20


def discretise(values: np.ndarray, bins: int = BINS) -> np.ndarray:
    """Equally wide bins, numbered from 0. Values that are no more numerous than the bins get one each."""
    ordered = np.sort(values)
    if is_constant(ordered[[0, -1]]):
        return np.zeros(len(values), np.intp)
    distinct = ordered[np.r_[True, ordered[1:] > ordered[:-1]]]
    if len(distinct) <= bins:
        return np.searchsorted(distinct, values)
    # A few far outliers would otherwise push all other rows into one bin.
    tail = len(values) // 100
    low, high = ordered[tail], ordered[-1 - tail]
    margin = (high - low) / 2 or np.inf
    low, high = max(ordered[0], low - margin), min(ordered[-1], high + margin)
    # Whole numbers lie on the edges of bins, and rounding must not decide their side.
    return np.clip((values - low) / (high - low) * bins + 1e-6, 0, bins - 1).astype(np.intp)


def levels(variable: Variable, values: np.ndarray, bins: int = BINS) -> np.ndarray:
    """A factor's known values as classes, numbered from 0."""
    if variable.kind == "categorical":
        return values.astype(np.intp)
    return discretise(angles(variable, values) if variable.kind == "circular" else values, bins)


def entropy(classes: np.ndarray) -> float:
    """In nats."""
    shares = np.bincount(classes) / len(classes)
    shares = shares[shares > 0]
    return float(-(shares * np.log(shares)).sum())


def mutual_information(classes: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """In nats, between one factor's `classes` and each of the binned `codes` (codes, rows)."""
    count = classes.max() + 1
    counts = np.stack([np.bincount(code * count + classes, minlength=BINS * count) for code in codes])
    joint = counts.reshape(len(codes), BINS, count) / len(classes)
    independent = joint.sum(1, keepdims=True) * joint.sum(2, keepdims=True)
    ratio = np.divide(joint, independent, out=np.ones_like(joint), where=joint > 0)
    found = (joint * np.log(ratio)).sum((1, 2))
    return np.where(found > 1e-12, found, 0)


def information_matrix(problem: Problem, bins: int = BINS) -> tuple[np.ndarray, np.ndarray]:
    """The mutual information (factors, codes) and each factor's entropy, on the rows where it is known."""
    codes = np.stack([discretise(code, bins) for code in problem.codes.T])
    information, entropies = np.zeros((len(problem.variables), len(codes))), np.zeros(len(problem.variables))
    for column, variable, known, values in problem.known_factors():
        classes = levels(variable, values, bins)
        information[column], entropies[column] = (
            mutual_information(classes, codes[:, known]),
            entropy(classes),
        )
    return information, entropies


def informative_codes(problem: Problem) -> dict[int, int]:
    """A code of its own for each factor, by mutual information. It spares a costly metric most pairs."""
    from scipy.optimize import linear_sum_assignment

    codes, order = problem.canonical_codes()
    ranked = problem.with_codes(np.stack([ranks(code) for code in codes.T], 1))
    information, _ = information_matrix(ranked, int(np.clip(np.sqrt(len(problem) / 5), 2, BINS)))
    factors, chosen = linear_sum_assignment(information, maximize=True)
    return dict(zip(factors.tolist(), order[chosen].tolist(), strict=True))
