"""Tell a model that has collapsed. Scores that ignore the codes' scale can make it look like a good one."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from crlkit.data.dataset import Dataset
from crlkit.metrics.problem import is_constant, standardise
from crlkit.metrics.results import Scores
from crlkit.runs.run import Run

FEWEST_ROWS, MOST_ROWS, DRAWN_ROWS = 16, 256, 16
NOTHING = 0.05
"""A held-out R² that tells nothing."""
ONE_DIRECTION = 0.995
SAME_PICTURE = 0.01
"""Reconstructions that vary by less than this share of the data's variance are all one."""
REMEDY = "Train longer, or with a lower learning rate or weaker regularisation."


def collapse(model: Any, rows: Dataset, codes: NDArray[Any], scores: Scores) -> str | None:
    """What has gone wrong, in plain words, or None. `codes` are those of `rows`."""
    if len(rows) < FEWEST_ROWS:
        return None
    chosen = np.linspace(0, len(rows) - 1, min(len(rows), MOST_ROWS), dtype=int)
    flat, remedy = codes[chosen].reshape(len(chosen), -1), f" {REMEDY}" * isinstance(model, Run)
    if is_constant(codes.reshape(len(codes), -1)).all():
        return f"The model has collapsed: it gives every observation the same code.{remedy}"
    if flat.shape[1] > 1 and _main_share(flat) > ONE_DIRECTION and _main_share(rows.factors[chosen]) < 0.9:
        return f"The model has collapsed: all its codes follow one number.{remedy}"
    if isinstance(model, Run) and model.can_decode and rows.shape == model.shape:
        some = chosen[:: len(chosen) // DRAWN_ROWS]
        drawn, real = (
            x.var(axis=0, dtype=np.float32).sum()
            for x in (model.decode(codes[some]), rows.observations(some))
        )
        if drawn < SAME_PICTURE * real:
            return f"The model has collapsed: its decoder draws the same thing whatever the codes.{remedy}"
    if "r2" in scores and all(
        (value or 0) < NOTHING for value in scores.metrics["r2"]["per_factor"].values()
    ):
        return (
            "The codes tell nothing about any variable on held-out rows. Either the model has collapsed, "
            "or the observations do not show these labels."
        )
    return None


def _main_share(columns: NDArray[Any]) -> float:
    """Of the standardised columns' variance, along its largest direction."""
    variances = np.linalg.svd(standardise(columns), compute_uv=False) ** 2
    return float(variances[0] / (variances.sum() or 1))
