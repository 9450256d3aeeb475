"""Keep copies, a subject's rows and neighbouring frames out of the test split, or else out of its scores."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from crlkit.core.files import cache_folder, digest, replacing
from crlkit.data.dataset import SPLITS, Dataset
from crlkit.data.leaks.copies import NEAR, exact_copies, near_copies, sketches
from crlkit.data.leaks.recordings import recordings, split_by_time
from crlkit.data.options import DataOptions
from crlkit.data.readers.base import table_key
from crlkit.data.splits import connected, with_splits
from crlkit.metrics.problem import Unscorable
from crlkit.tables.numbers import is_measured, row_numbers

BY_TIME = "the rows are frames in order, so the last fifth is the test split (--groups file ignores that)."
DETECTION = 1
"""Raise it when the same observations come to give other copies, so that old caches are made again."""


def without_leaks(data: Dataset, options: DataOptions) -> Dataset:
    """Tie the rows that belong together in `group`, mend a drawn split, and note how the split was made.

    The data's own split is never changed. `unseen` leaves out its test rows that are tied to others.
    """
    is_simulated = data.table.columns.str.startswith("noise/").any()  # Its rows are independent draws.
    if is_simulated or len(data) < 3 or (data.description.split_note and not options.groups):
        return data
    table, is_given = data.table, "given_split" in data.table
    likeness = _likeness(data)
    # Under the data's own split, each side may count its instances from the start.
    tested = table["instance"][table["split"] == "test"]
    restarts = is_given and tested.nunique() == tested.max() + 1
    ties = [table.groupby(["instance", "split"][: 1 + restarts]).ngroup().to_numpy()]
    is_shared = is_given and not restarts and table["instance"][table["split"] != "test"].isin(tested).any()
    kept = [] if table["instance"].is_unique else ["each instance"]
    if "group" in table:
        ties.append(table["group"].to_numpy())
        kept.append(f"each {options.groups or 'group'}")
    if not kept and "recording" in likeness and not is_given:
        stretches, by_time, phrase = split_by_time(data, likeness)
        if by_time is not None:
            # Stretches are not chained together by copies, or one chain would run through the recording.
            copied = connected(ties[0], *_copies(data, likeness, is_given))
            moved = _moved_to_training(table.assign(split=by_time, group=copied))
            if _is_enough(table.assign(split=by_time), moved):
                groups = moved["split"].astype(str) + " stretch " + stretches.astype(str)
                return _noted(data, moved.assign(group=groups), BY_TIME)
            stretches, phrase = ties[0], "frames that repeat"
        ties.append(stretches)
        kept.append(phrase)
    before = connected(*ties)
    units = connected(before, *_copies(data, likeness, is_given))
    if not is_given and np.bincount(units).max() > 0.8 * len(table):
        units = connected(before, likeness["exact"].to_numpy()) if kept else before  # Too much to be copies.
        units = before if len(np.unique(units)) < len(SPLITS) else units
    if copies := len(np.unique(before)) - len(np.unique(units)):
        kept.append(f"copies ({copies:,} found)")

    if len(ties) > 1 or copies or is_shared:
        names = table["group" if "group" in table else "file"].astype(str)
        names = names if "group" in table or names.is_unique else "instance " + table["instance"].astype(str)
        table = table.assign(group=names.groupby(units).transform("first"))
    if is_given:
        return _noted(data, table, "the data's own.")
    if "group" in table:
        # A few copies are moved, which changes no other row. With many, the split is drawn anew.
        moved = _moved_to_training(table)
        table = moved if _is_enough(table, moved) else with_splits(table.drop(columns="split"))
    how = f", keeping together {' and '.join(kept)}" if kept else " by row"
    return _noted(data, table, f"drawn at random{how}.")


def unseen(data: Dataset, split: str) -> tuple[Dataset, list[str]]:
    """The rows of a split without those that are tied to a row that training saw, and a warning on them."""
    rows = data.split(split)
    if split not in SPLITS[1:] or "group" not in data.table:
        return rows, []
    earlier = data.table["split"].isin(SPLITS[: SPLITS.index(split)])
    seen = rows.table["group"].isin(data.table["group"][earlier]).to_numpy()
    cause = f"{split} rows copy a training row or show its subject"
    if seen.all():
        raise Unscorable(
            f"All {cause}, so none is held out. Correct the split, or remove it so that one is drawn. If "
            "subjects are shared on purpose, add --groups file."
        )
    if not seen.any():
        return rows, []
    example = rows.table["file"].iloc[seen.argmax()]
    return rows.subset(~seen), [
        f"{seen.sum():,} of {len(rows):,} {cause}, such as {example}, and were left out."
    ]


def _likeness(data: Dataset) -> pd.DataFrame:
    """What the observations tell about each row. It takes a pass over them all, so it is cached."""
    checksum = data.description.checksum
    rows = table_key(data.table.filter(regex="^(file$|factor/)"))
    path = cache_folder("copies", f"{digest(checksum, rows, DETECTION)}.parquet")
    with suppress(OSError, ValueError):
        if checksum:
            return pd.read_parquet(path)
    points = sketches(data)
    exact = exact_copies(data, points)
    # Short vectors come near one another by chance, and so do the frames of clips.
    is_plain = np.prod(data.shape) < 16 or "time" in data.table
    near, crowded = (exact, np.zeros(len(data), bool)) if is_plain else near_copies(points, exact)
    twin = _first_of(row_numbers(data.factors))
    alike = np.linalg.norm(points - points[twin], axis=1) < 2 * NEAR
    found = pd.DataFrame({"exact": exact, "near": near, "crowded": crowded, "twin": twin, "alike": alike})
    if "time" not in data.table and (frames := recordings(data, points)) is not None:
        found = found.join(frames)
    if checksum:
        with replacing(path) as temporary:
            found.to_parquet(temporary)
    return found


def _copies(data: Dataset, likeness: pd.DataFrame, is_given: bool) -> list[NDArray[np.int64]]:
    """Keys that are equal for copies. Leaving a row out of the scores takes more proof than moving it."""
    own, factors = np.arange(len(data)), data.factors
    exact, near, crowded, twin, alike = (likeness[name].to_numpy() for name in likeness.columns[:5])
    if _repeats_by_nature(factors, near):
        return []
    measured = factors[:, [is_measured(values) for values in factors.T]]
    agree = ~(np.abs(factors - factors[near]) > 0).any(1) | (measured == measured[near]).any(1)
    # Near copies with other labels are believed where they are the rule, as with repeated visits.
    agree |= not is_given and (near != exact).mean() > 0.25
    # Where pictures crowd, two may come out the same by rounding, and their labels tell.
    keys = [row_numbers(np.c_[exact, np.where(crowded[:, None], measured, 0)]), np.where(agree, near, own)]
    # Equal measurements betray a copy that was flipped or cropped. A common value, such as 0, does not.
    rare = np.bincount(twin)[twin] <= max(2, len(data) / 10)
    if measured.size and "time" not in data.table:
        repeated = (twin != own).mean() > 0.25 and not is_given
        keys.append(np.where(np.isfinite(measured).any(1) & rare & (alike | repeated), twin, own))
    if "time" in data.table:
        # Clips may share a blank frame. One is a copy only if most of its frames are those of one other.
        instance = data.table["instance"].to_numpy()
        pairs = pd.Series(own).groupby([instance, instance[exact]]).transform("size")
        return [np.where(2 * pairs > pd.Series(own).groupby(instance).transform("size"), exact, own)]
    return keys


def _repeats_by_nature(factors: NDArray[np.float64], originals: NDArray[np.int64]) -> bool:
    """Whether there are so few distinct observations that holding one out would hold out a class."""
    distinct = len(np.unique(originals))
    if distinct >= 30 or 2 * distinct > len(originals):
        return False
    is_measurement = any(len(np.unique(v)) == distinct and (v % 1 > 0).any() for v in factors.T)
    return distinct < 5 or (not is_measurement and row_numbers(factors).max() + 1 >= distinct)


def _first_of(numbers: NDArray[Any]) -> NDArray[np.int64]:
    return np.unique(numbers, return_index=True)[1][numbers]


def _moved_to_training(table: pd.DataFrame) -> pd.DataFrame:
    """Each group joins the first split that it has a row in."""
    rank = table["split"].map({name: position for position, name in enumerate(SPLITS)})
    return table.assign(split=np.array(SPLITS, object)[rank.groupby(table["group"]).transform("min")])


def _is_enough(table: pd.DataFrame, moved: pd.DataFrame) -> bool:
    before, after = (rows["split"].value_counts().reindex(SPLITS, fill_value=0) for rows in (table, moved))
    return bool(after["test"] >= 0.75 * before["test"] and after["validation"] >= 0.3 * before["validation"])


def _noted(data: Dataset, table: pd.DataFrame, how: str) -> Dataset:
    return replace(data, table=table, description=replace(data.description, split_note=f"Split: {how}"))
