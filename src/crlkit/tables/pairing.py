"""Find the rows of two tables that belong together: by a shared key of any name, or else by position."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from crlkit.core.errors import CrlkitError
from crlkit.tables.cells import place
from crlkit.tables.columns import is_text, label
from crlkit.tables.roles import (
    ROLES,
    SPLIT_NAMES,
    is_discrete,
    is_id_name,
    named,
    plain_name,
    split_column,
    subject_columns,
)
from crlkit.tables.samples import check_rows

SUFFIX = re.compile(r"\.[a-z][a-z0-9]{1,3}$", re.IGNORECASE)
GENERIC_FOLDERS = ("", "images", "image", "img", "imgs", "pictures", "photos", "frames", "videos", "data")
Key = list[tuple[str, str]]
"""The columns to join on, each under its name in the factors and in the codes."""


class Pairing(NamedTuple):
    left: np.ndarray
    right: np.ndarray
    """Positions in each table of the rows that belong together."""
    key: Key


def pair_rows(factors: pd.DataFrame, codes: pd.DataFrame, notes: list[str]) -> Pairing:
    failure, aligned = None, None
    for key, is_certain in _candidates(factors, codes):
        tables = [(table, [pair[side] for pair in key]) for side, table in enumerate((factors, codes))]
        if not is_certain and any(table[names].isna().any(axis=None) for table, names in tables):
            continue
        left, right = (_texts(table, names) for table, names in tables)
        joined = " and ".join(pair[0] for pair in key)
        partners = _partners(left, right, factors, codes)
        found = partners >= 0
        if found.sum() > (0 if is_certain else min(len(left), len(right)) / 2):
            if any(lost := (len(left) - found.sum(), len(right) - found.sum())):
                notes.append(
                    f"Joined on {joined}: {lost[0]:,} rows of the factors and {lost[1]:,} rows of the "
                    "codes have no partner, and were left out."
                )
            return Pairing(np.flatnonzero(found), partners[found], key)
        if is_certain and left == right:
            aligned = key
        elif is_certain:
            failure = failure or _failure(tables, left, right, joined)
    if failure and not aligned:
        raise CrlkitError(failure)
    if not aligned and (by_index := _by_index(factors, codes, notes)):
        return by_index
    check_rows(factors.shape, codes.shape)
    return Pairing(np.arange(len(factors)), np.arange(len(codes)), aligned or [])


def _candidates(factors: pd.DataFrame, codes: pd.DataFrame) -> Iterator[tuple[Key, bool]]:
    """Keys from the likeliest on. One that is certain must fit; the others count only if most rows match."""
    ours, theirs = (
        [name for name in table if plain_name(name) not in ROLES["index"] and is_discrete(table[name])]
        for table in (factors, codes)
    )
    shared = [(a, b) for a in ours if (b := named(theirs, a))]
    # `encode` calls these view and frame, whatever the labels call them.
    by_role = {role: (named(ours, *ROLES[role]), named(theirs, *ROLES[role])) for role in ROLES}
    within = [(a, b) for a, b in map(by_role.__getitem__, ("view", "time", "pair")) if a and b]
    splits = [pair for pair in shared if pair[0] == split_column(factors)]
    subjects = subject_columns(factors)
    ids = [(a, b) for a, b in shared if plain_name(a) in ROLES["instance"] or is_id_name(a) or a in subjects]
    files = [pair for pair in shared if plain_name(pair[0]) in ROLES["file"]][:1]
    files = files or [(a, b) for a, b in [by_role["file"]] if a and b]
    for key in (files, *([pair] for pair in ids), ids):
        for extra in ([], within, within + splits) if key else ():
            yield key + extra, True

    # Codes may be named after the factors, and then a shared column of numbers is seldom a key.
    fractional = [(a, b) for b in codes if not is_discrete(codes[b]) and (a := named(factors, b))]
    named_codes = len(shared) + len(fractional) > codes.shape[1] / 2 and (
        bool(fractional) or len(shared) == codes.shape[1]
    )
    others = [pair for pair in shared if is_text(factors[pair[0]]) or not named_codes]
    yield from (([(a, b)], False) for a, b in others if factors[a].is_unique and codes[b].is_unique)
    if len(composite := list(dict.fromkeys(ids + others))) > 1:
        yield composite, False
    for a, b in shared + ([] if named_codes else fractional):
        if _shows_other_order(factors[a], codes[b]):
            yield [(a, b)], True

    def names_rows(table: pd.DataFrame, name: str) -> bool:
        return (is_id_name(name) or is_text(table[name])) and table[name].is_unique

    for a in (a for a in factors if names_rows(factors, a)):
        for b in (b for b in codes if names_rows(codes, b)):
            # Two columns of numbers under different names may count different things.
            same = is_text(factors[a]) or is_text(codes[b]) or set(factors[a]) == set(codes[b])
            if same:
                yield [(a, b)], False


def _shows_other_order(ours: pd.Series, theirs: pd.Series) -> bool:
    """Whether a shared column with many values rules out pairing by position."""
    if ours.nunique() <= min(max(10, len(ours) / 10), len(ours) - 1) or ours.tolist() == theirs.tolist():
        return False
    return is_text(ours) or ours.value_counts().to_dict() == theirs.value_counts().to_dict()


def _texts(table: pd.DataFrame, names: list[str]) -> list[tuple[str, ...]]:
    empty = table[names].isna()
    if empty.any(axis=None):
        name = empty.any().idxmax()
        raise CrlkitError(
            f"{place(table, empty[name].idxmax(), name)} is empty, but rows are joined on it. Fill it, or "
            "delete the row."
        )
    columns = [
        [label(cell).replace("\\", "/").removeprefix("./") for cell in table[n].tolist()] for n in names
    ]
    return list(zip(*columns, strict=True))


def _partners(
    left: list[tuple[str, ...]], right: list[tuple[str, ...]], factors: pd.DataFrame, codes: pd.DataFrame
) -> np.ndarray:
    """For each key on the left its position on the right, or -1. A key's first part may be a path."""
    best = _positions(left, right)
    if (best >= 0).sum() == min(len(left), len(right)):
        return best
    paths = [[key[0].lower().split("/") for key in keys] for keys in (left, right)]
    in_folders = [np.array([_split_in(path) for path in side]) for side in paths]
    splits = [_splits(table, known) for table, known in zip((factors, codes), in_folders, strict=True)]
    has_folders = [any(known) for known in in_folders]
    parents = [np.array([["", *path][-2] for path in side]) for side in paths]

    # The same file may be named with more or fewer of its folders, and without its suffix.
    for depth in range(min(max(map(len, side)) for side in paths), 0, -1):
        for keeps_suffix, by_split in ((True, False), (False, False), (False, True)):
            if by_split and not any(has_folders):
                continue
            found = _positions(
                *(
                    [
                        (*path[-depth:-1], _base(path[-1], keeps_suffix), *key[1:], split * by_split)
                        for path, key, split in zip(*side, strict=True)
                    ]
                    for side in zip(paths, (left, right), splits, strict=True)
                )
            )
            # train/0.png is not test/0.png, nor cats/0.png dogs/0.png.
            if any(has_folders):
                found[_differ(splits[0], splits[1][found], ("",))] = -1
            found[_differ(parents[0], parents[1][found], (*GENERIC_FOLDERS, *SPLIT_NAMES))] = -1
            best = found if (found >= 0).sum() > (best >= 0).sum() else best
            if (best >= 0).sum() == min(len(left), len(right)):
                return best
    return best


def _positions(left: list[tuple[str, ...]], right: list[tuple[str, ...]]) -> np.ndarray:
    places = {key: position for position, key in enumerate(right)}
    if len(places) < len(right) or len(set(left)) < len(left):
        return np.full(len(left), -1)
    return np.array([places.get(key, -1) for key in left], np.int64)


def _base(name: str, keeps_suffix: bool) -> str:
    name = name if keeps_suffix else SUFFIX.sub("", name)
    return name.lstrip("0") or "0" if name.isdigit() else name  # A spreadsheet turns 007 into 7.


def _split_in(path: list[str]) -> str:
    return next((SPLIT_NAMES[folder] for folder in reversed(path[:-1]) if folder in SPLIT_NAMES), "")


def _splits(table: pd.DataFrame, in_folders: np.ndarray) -> np.ndarray:
    """Each file's split, by its folder or else by the table. Validation rows are often in train/."""
    name = None if any(in_folders) else split_column(table)
    splits = table[name].astype(str).str.lower().map(SPLIT_NAMES).fillna("") if name else in_folders
    return np.where(np.asarray(splits, str) == "validation", "" if name else "validation", splits).astype(str)


def _differ(ours: np.ndarray, theirs: np.ndarray, neutral: tuple[str, ...]) -> np.ndarray:
    return (ours != theirs) & ~np.isin(ours, neutral) & ~np.isin(theirs, neutral)


def _failure(
    tables: list[tuple[pd.DataFrame, list[str]]],
    left: list[tuple[str, ...]],
    right: list[tuple[str, ...]],
    joined: str,
) -> str:
    for (table, names), keys in zip(tables, (left, right), strict=True):
        repeats = pd.Series(keys).duplicated()
        if repeats.any():
            row = int(repeats.argmax())
            return (
                f"{place(table, table.index[row], names[0])} repeats {', '.join(keys[row])!r}, so rows "
                f"cannot be joined one to one on {joined}. Give both tables a column that tells such rows "
                "apart (file, view or frame)."
            )
    return (
        f"The tables share no value of {joined}: the factors have {', '.join(left[0])!r} and the codes "
        f"{', '.join(right[0])!r}. Write the keys alike, or delete that column to pair rows by their order."
    )


def _by_index(factors: pd.DataFrame, codes: pd.DataFrame, notes: list[str]) -> Pairing | None:
    """Join on the row numbers that pandas keeps, where the codes can only have them from the factors."""
    counting = [pd.RangeIndex(len(table)) for table in (factors, codes)]
    names = [named(table, *ROLES["index"]) for table in (factors, codes)]
    ours, theirs = (
        pd.Index(table[name]) if name else table.index if table.attrs["indexed"] else numbers
        for table, name, numbers in zip((factors, codes), names, counting, strict=True)
    )
    if ours.equals(theirs) or not (ours.is_unique and theirs.is_unique) or codes.attrs["bare"]:
        return None
    if ours.equals(counting[0]) and not theirs.equals(counting[1]) and not theirs.isin(ours).all():
        ids = (pd.Index(factors[name]) for name in factors if is_id_name(name) and factors[name].is_unique)
        if (key := next((key for key in ids if theirs.isin(key).all()), None)) is not None:
            ours, names[1] = key, "index"
    partners = theirs.get_indexer(ours)
    found = partners >= 0
    reordered = found.all() and len(ours) == len(theirs)
    if (
        names[1]
        and not factors.attrs["bare"]
        and (names[0] == names[1] == "index" or not theirs.equals(counting[1]))
    ):
        # Numbers from 1, as R writes them, against numbers from 0 only count the rows.
        in_order = len(ours) == len(theirs) and theirs.equals(counting[1] + 1) and ours.equals(counting[0])
        if found.sum() > min(len(ours), len(theirs)) / 2 and not in_order:
            notes.append(f"{found.sum():,} rows were joined on the tables' index.")
            return Pairing(np.flatnonzero(found), partners[found], [])
    both = all(name or table.attrs["indexed"] for name, table in zip(names, (factors, codes), strict=True))
    if both and (reordered or (found.any() and not any(map(pd.Index.equals, (ours, theirs), counting)))):
        raise CrlkitError(
            "The two tables have the same index in different orders. To join on it, name it id in both; to "
            "pair rows by their order, drop it."
        )
    return None
