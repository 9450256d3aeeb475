"""Mechanism error: equal marginals do not mean equal mechanisms."""

import numpy as np
from numpy.typing import ArrayLike

from crlkit.core.errors import CrlkitError


def mechanism_error(true: ArrayLike, learned: ArrayLike, period: float | None = None) -> float:
    """The Wasserstein-1 distance between p(z | parents) and its estimate, averaged over parent values.

    Both arrays are (parent values, draws): row i holds draws of the variable given the i-th parent values, in
    the same units. The numbers of draws may differ. A `period` measures distances around a circle.
    """
    first, second = np.asarray(true, float), np.asarray(learned, float)
    if first.ndim != 2 or second.ndim != 2 or len(first) != len(second) or not (first.size and second.size):
        raise CrlkitError(
            f"Conditional samples must be (parent values, draws) with the same parent values, but the shapes "
            f"are {first.shape} and {second.shape}."
        )
    values = np.hstack([first, second])
    if not np.isfinite(values).all():
        raise CrlkitError("Conditional samples must be finite. Check the model that drew them.")
    values = values % period if period else values
    # The distance is the area between the two distribution functions.
    steps = np.r_[np.full(first.shape[1], 1 / first.shape[1]), np.full(second.shape[1], -1 / second.shape[1])]
    gaps, values = steps[values.argsort(1)].cumsum(1), np.sort(values, 1)
    widths = np.diff(values, axis=1, append=values[:, :1] + period if period else values[:, -1:])
    if period:
        # Mass may also flow round the circle, and the best net flow is the median gap.
        gaps -= np.quantile(gaps, 0.5, axis=1, weights=widths, method="inverted_cdf", keepdims=True)
    return float((abs(gaps) * widths).sum(1).mean())
