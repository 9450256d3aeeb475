"""Recognise the frames of recordings among numbered files, and split them by time."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from crlkit.data.dataset import Dataset
from crlkit.data.splits import TEST_GROUPS, TEST_SHARE, VALIDATION_SHARE
from crlkit.tables.numbers import is_measured, row_numbers
from crlkit.tables.roles import ROLES, plain_name

NUMBERINGS = (r"^(.*?)(\d+)(\D*(?:\.\w+)?)$", r"^(.*?)(\d+)(\D+\d+\D*)$")
"""The frame is the last number in a name, or the one before it, as in `0001_cam2.png`."""
LEAST_ROWS, LAG = 50, 6
STRETCHES = round(TEST_GROUPS / TEST_SHARE)


def recordings(data: Dataset, points: NDArray[np.float32]) -> pd.DataFrame | None:
    """Each row's `recording` and `position` in it, if observations change gradually with their numbers."""
    if len(data) < LEAST_ROWS:
        return None
    for numbering in NUMBERINGS:
        parts = data.table["file"].astype(str).str.extract(numbering).reset_index(drop=True)
        names = (parts[0] + "*" + parts[2]).fillna("")
        recording = pd.factorize(names, sort=True)[0]
        order = np.lexsort((parts[1].astype(float).fillna(0), recording))
        starts = np.flatnonzero(recording[order][:-LAG] == recording[order][LAG:])
        if len(starts) < len(data) / 5:
            continue
        starts = starts[:: len(starts) // 5000 + 1]
        step, later = (
            np.median(np.linalg.norm(points[order[starts]] - points[order[starts + lag]], axis=1))
            for lag in (1, LAG)
        )
        # Pictures that are sorted by class are alike too, but no more so for being next to each other.
        is_slow = later < 0.15 and not any(map(_is_sorted, data.factors[order].T))
        if (step < min(0.6, 0.75 * later) or is_slow) and not _is_grid(data.factors[order]):
            position = pd.Series(recording[order]).groupby(recording[order]).cumcount().set_axis(order)
            return pd.DataFrame({"recording": names, "position": position.sort_index()})
    return None


def split_by_time(data: Dataset, frames: pd.DataFrame) -> tuple[NDArray[Any], NDArray[Any] | None, str]:
    """A group for each row, the split unless it is to be drawn by group, and a sentence on how."""
    recording = pd.factorize(frames["recording"], sort=True)[0]
    count = recording.max() + 1
    if count >= TEST_GROUPS and not _has_one_recording_a_class(data, recording):
        return recording, None, f"each of {count:,} recordings"
    share = (frames["position"] / np.bincount(recording)[recording]).to_numpy()
    order = np.lexsort((share, recording))
    named = zip(data.names, data.factors[order].T, strict=True)
    labels = [values for name, values in named if plain_name(name) not in (*ROLES["time"], "t")]
    if count == 1 and any(map(_is_sorted, labels)):
        # The end would hold only the largest values of the label.
        return (share * STRETCHES).astype(int), None, "each stretch of neighbouring frames"
    stretch = (share * STRETCHES).astype(int)
    test = STRETCHES - TEST_GROUPS
    validation = test - round(VALIDATION_SHARE * test)
    split = np.select([stretch >= test, stretch >= validation], ["test", "validation"], "train")
    return recording * STRETCHES + stretch, split, "each stretch of neighbouring frames"


def _is_sorted(values: NDArray[np.float64]) -> bool:
    steps = np.diff(values[~np.isnan(values)])
    return bool(steps.any() and ((steps >= 0).all() or (steps <= 0).all()))


def _is_grid(factors: NDArray[np.float64]) -> bool:
    """Whether the rows run through the combinations of a few values of each factor, as dSprites does."""
    coarse = [v for v in factors.T if 1 < len(np.unique(v)) <= len(v) / 2 and not is_measured(v)]
    # The outermost loop runs through its values once, or once in each split.
    if len(coarse) < 2 or not any(np.count_nonzero(np.diff(v)) < 3 * len(np.unique(v)) for v in coarse):
        return False
    return bool(row_numbers(np.stack(coarse, 1)).max() + 1 > 0.7 * len(factors))


def _has_one_recording_a_class(data: Dataset, recording: NDArray[np.int64]) -> bool:
    """Holding out such a recording would hold out its class."""
    columns = [column for column, variable in enumerate(data.variables) if variable.categories]
    classes = pd.DataFrame(data.factors[:, columns])
    constant = classes.groupby(recording).nunique().max() == 1
    return bool((constant & (classes.nunique() == recording.max() + 1)).any())
