"""Find the rows of two tables that belong together: by a shared key, or else by position."""

from collections.abc import Callable
from pathlib import PurePosixPath

import numpy as np
import pandas as pd

from crlkit.core.errors import CrlkitError
from crlkit.metrics.inputs import check_rows
from crlkit.tables.cells import place
from crlkit.tables.columns import label

FILE_COLUMNS = ("file", "render_path", "file_name", "filename", "path", "image", "image_file")
INSTANCE_COLUMNS = ("instance", "episode", "id")
WITHIN_INSTANCE = ("view", "frame")
INDEX_COLUMNS = ("unnamed: 0", "index")


def find_column(table: pd.DataFrame, *names: str) -> str | None:
    """The first of these columns that the table has, in any letter case."""
    columns = {column.lower(): column for column in table.columns}
    return next((columns[name] for name in names if name in columns), None)


def pair_rows(factors: pd.DataFrame, codes: pd.DataFrame, notes: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Positions in each table of the rows that belong together."""

    def shared(names: tuple[str, ...]) -> list[tuple[str, str]]:
        return [
            (a, b) for name in names if (a := find_column(factors, name)) and (b := find_column(codes, name))
        ]

    files = shared(FILE_COLUMNS)[:1]
    if not files and (a := find_column(factors, *FILE_COLUMNS)) and (b := find_column(codes, *FILE_COLUMNS)):
        files = [(a, b)]
    instances, within = shared(INSTANCE_COLUMNS), shared(WITHIN_INSTANCE)
    # The same file may be named with and without its folder or its suffix.
    spellings: list[Callable[[str], str]] = [
        str,
        lambda x: PurePosixPath(x).name,
        lambda x: PurePosixPath(x).stem,
    ]
    attempts = [(keys, spelling) for keys in (files, files + within) if files for spelling in spellings]
    attempts += [(keys, str) for keys in (instances, instances + within) if instances]
    failure, aligned = None, False
    for keys, spelling in attempts:
        left, right = (
            _keys(table, [key[side] for key in keys], spelling) for side, table in enumerate((factors, codes))
        )
        joined = " and ".join(key[0] for key in keys)
        aligned |= spelling is str and left.equals(right)
        if left.has_duplicates or right.has_duplicates:
            table, index, side = (factors, left, 0) if left.has_duplicates else (codes, right, 1)
            row = int(index.duplicated().argmax())
            failure = failure or (
                f"{place(table, table.index[row], keys[0][side])} repeats {index[row]!r}, so rows cannot be "
                f"joined one to one on {joined}. Give both tables a column that tells such rows apart (file, "
                "view or frame)."
            )
        elif (found := (partners := right.get_indexer(left)) >= 0).any():
            lost = len(left) - found.sum(), len(right) - found.sum()
            if any(lost):
                notes.append(
                    f"Joined on {joined}: {lost[0]:,} rows of the factors and {lost[1]:,} rows of the "
                    "codes have no partner, and were left out."
                )
            return np.flatnonzero(found), partners[found]
        else:
            failure = failure or (
                f"The tables share no value of {joined}: the factors have {left[0]!r} and the codes "
                f"{right[0]!r}. Write the keys alike, or delete that column to pair rows by their order."
            )
    if failure and not aligned:
        raise CrlkitError(failure)
    check_rows(factors.shape, codes.shape)
    _check_indexes(factors, codes)
    return np.arange(len(factors)), np.arange(len(codes))


def _keys(table: pd.DataFrame, names: list[str], spelling: Callable[[str], str]) -> pd.Index:
    for name in names:
        if (empty := table[name].isna()).any():
            raise CrlkitError(
                f"{place(table, empty.idxmax(), name)} is empty, but rows are joined on it. Fill it, or "
                "delete the row."
            )
    columns = [
        [spelling(label(cell).replace("\\", "/").removeprefix("./")) for cell in table[n]] for n in names
    ]
    # A spreadsheet turns 007 into 7.
    columns = [[text.lstrip("0") or "0" if text.isdigit() else text for text in column] for column in columns]
    return pd.Index([", ".join(parts) for parts in zip(*columns, strict=True)], dtype=object)


def _check_indexes(*tables: pd.DataFrame) -> None:
    """Indexes in different orders leave it open whether rows pair by index or by position."""
    indexes = [
        pd.Index(table[name]) if (name := find_column(table, *INDEX_COLUMNS)) else table.index
        for table in tables
        if table.attrs["indexed"] or find_column(table, *INDEX_COLUMNS)
    ]
    if len(indexes) == 2 and not indexes[0].equals(indexes[1]) and set(indexes[0]) == set(indexes[1]):
        raise CrlkitError(
            "The two tables have the same index in different orders. To join on it, name it id in both; to "
            "pair rows by their order, drop it."
        )
