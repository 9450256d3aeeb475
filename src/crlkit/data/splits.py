"""Seeded splits and samples that keep the rows of an instance together."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from crlkit.core.errors import CrlkitError
from crlkit.tables.columns import label
from crlkit.tables.roles import SPLIT_NAMES

TEST_SHARE = 0.2
VALIDATION_SHARE = 0.1
TEST_GROUPS = 5
"""Held-out scores need this many groups to fill their folds."""


def with_splits(table: pd.DataFrame, seed: int = 0, test_groups: int = TEST_GROUPS) -> pd.DataFrame:
    """Add what the `split` column lacks: test is drawn from all instances, validation from train.

    Rows that share a value in the `group` column stay together too.
    """
    rng = np.random.default_rng([seed, 1])
    split = (
        table["split"].to_numpy(object, copy=True) if "split" in table else np.full(len(table), "train", "O")
    )
    units = table["instance"].to_numpy()
    if "group" in table:
        units = connected(units, table["group"].to_numpy())
    for name, share in (("test", TEST_SHARE), ("validation", VALIDATION_SHARE)):
        available, sizes = np.unique(units[split == "train"], return_counts=True)
        if name not in split and len(available) > 1:
            least = min(test_groups, len(available) // 3) if name == "test" and "group" in table else 1
            count = max(1, least, round(share * len(available)))
            # One huge group, such as all blank pictures, must not be most of a held-out split.
            usual = available[sizes <= max(share * sizes.sum(), 5 * np.median(sizes))]
            chosen = rng.choice(usual if "group" in table else available, count, replace=False)
            split[np.isin(units, chosen) & (split == "train")] = name
    return table.assign(split=split)


def connected(*keys: NDArray[Any]) -> NDArray[np.int64]:
    """A number for each set of rows that are chained together by equal values of any key."""
    from scipy.sparse import coo_array, csgraph

    first, *others = (pd.factorize(key)[0] for key in keys)
    if not others:
        return first
    rows = len(first)
    ends = np.concatenate([other + rows * position for position, other in enumerate(others, 1)])
    links = coo_array((np.ones(len(ends)), (np.tile(first, len(others)), ends)), (rows * len(keys),) * 2)
    return csgraph.connected_components(links, directed=False)[1][first]


def regrouped(table: pd.DataFrame, groups: pd.Series, name: str) -> pd.DataFrame:
    """Draw the splits again so that no group is divided. A split that came with the data is kept."""
    if groups.isna().any():
        file = table["file"][groups.isna()].iloc[0]
        raise CrlkitError(f"--groups {name}: {file} has no {name}. Give every row a value.")
    table = table.assign(group=groups.map(label)).drop(columns="split")
    if "given_split" in table:
        table["split"] = table["given_split"]
        sides = table.groupby("group")["split"].unique()
        if len(divided := sides[sides.map(len) > 1]):
            group, splits = divided.index[0], divided.iloc[0]
            raise CrlkitError(
                f"--groups {name}: the data's own split puts {group!r} in both {splits[0]} and {splits[1]}. "
                "Correct that split, or remove it so that one is drawn."
            )
    table = with_splits(table, test_groups=1)
    if not (table["split"] == "test").any():
        raise CrlkitError(f"--groups {name} ties all rows together, so none is left to test on. Use another.")
    return table


def sampled(table: pd.DataFrame, samples: int | None) -> pd.DataFrame:
    """About `samples` rows, as whole instances drawn in proportion from every split and environment."""
    if samples is None or samples >= len(table):
        return table
    rng = np.random.default_rng([0, 2])
    strata = [column for column in ("split", "environment") if column in table]
    firsts = table.drop_duplicates("instance")
    parts = [part for _, part in firsts.groupby(strata)] if strata else [firsts]
    chosen = [
        rng.permutation(part["instance"].to_numpy())[: max(1, round(len(part) * samples / len(table)))]
        for part in parts
    ]
    return table[table["instance"].isin(np.concatenate(chosen))]


def splits_of_folders(files: Iterable[str]) -> list[str] | None:
    """Each file's split, where they are sorted into folders such as train/ and test/."""
    folders = [file.rpartition("/")[0] for file in files]
    splits = {
        folder: next((SPLIT_NAMES[part] for part in folder.lower().split("/") if part in SPLIT_NAMES), "")
        for folder in dict.fromkeys(folders)
    }
    if set(splits.values()) <= {"", "intervened"}:
        return None
    if not all(splits.values()):
        folder = min(splits, key=splits.__getitem__)
        raise CrlkitError(
            f"Some files are in train or test folders, but those in {folder or 'the top folder'} are in "
            "neither. Move them, or give the labels a `split` column."
        )
    return [splits[folder] for folder in folders]
