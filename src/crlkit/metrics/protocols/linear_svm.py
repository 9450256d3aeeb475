"""scikit-learn's `LinearSVC(C=0.01, class_weight="balanced")` for a single feature.

One class against the rest minimises ½(w² + b²) + Σ cᵢ·max(0, 1 − yᵢ(w·xᵢ + b))². The rows inside the margin
lie on one side of a threshold, so running sums give each Newton step without a pass over the rows.
"""

import numpy as np

COST = 0.01
MOST_STEPS = 50


def classify(x: np.ndarray, labels: np.ndarray, new: np.ndarray) -> np.ndarray:
    """For each row of `labels` (factors, rows), the classes that a model fitted on `x` gives to `new`."""
    order = np.argsort(x)
    return np.stack([_classify(x[order], factor[order], new) for factor in labels])


def _classify(x: np.ndarray, labels: np.ndarray, new: np.ndarray) -> np.ndarray:
    seen = np.flatnonzero(np.bincount(labels))
    sizes, rows = np.bincount(labels)[seen], len(x)
    own_cost = COST * rows / (len(seen) * sizes)
    # liblinear weighs the other side only where it is a single class.
    other_cost = own_cost[::-1] if len(seen) == 2 else COST
    by_class = np.argsort(labels.astype(np.int16), kind="stable")
    keys = labels[by_class] * rows + by_class
    everyone, in_class = _running_moments(x), _running_moments(x[by_class])
    first = sizes.cumsum() - sizes
    own_total = in_class[:, first + sizes] - in_class[:, first]

    def below(margin: int, slope: np.ndarray, offset: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The moments of each class's own rows, and of the others, where w·x + b < margin."""
        cut = np.searchsorted(x, (margin - offset) / np.where(slope == 0, 1e-300, slope))
        own = in_class[:, np.searchsorted(keys, seen * rows + cut)] - in_class[:, first]
        both = np.where(slope < 0, everyone[:, -1:] - everyone[:, cut], everyone[:, cut])
        own = np.where(slope < 0, own_total - own, own)
        return own, both - own

    slope = offset = np.zeros(len(seen))
    for _ in range(MOST_STEPS):
        own = 2 * own_cost * below(1, slope, offset)[0]
        others = 2 * other_cost * (everyone[:, -1:] - own_total - below(-1, slope, offset)[1])
        (count, total, squares), (pull, moment, _) = own + others, own - others
        determinant = (squares + 1) * (count + 1) - total**2
        before, slope = slope, (moment * (count + 1) - pull * total) / determinant
        offset = (pull * (squares + 1) - moment * total) / determinant
        if (slope == before).all():
            break
    return seen[(new[:, None] * slope + offset).argmax(1)]


def _running_moments(x: np.ndarray) -> np.ndarray:
    """The count, sum and sum of squares of the first k values, for each k from 0."""
    sums = np.zeros((3, len(x) + 1))
    sums[0, 1:], sums[1, 1:], sums[2, 1:] = np.arange(1, len(x) + 1), x.cumsum(), (x * x).cumsum()
    return sums
