"""The factors and codes that a user hands to `score`: files, arrays, tensors, data frames or batches."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from crlkit.core.arrays import ARRAY_SUFFIXES, read_array, split_key, to_array
from crlkit.core.errors import CrlkitError
from crlkit.core.variables import Variable


@dataclass
class Inputs:
    """The user's arguments, replaced step by step with plain arrays."""

    factors: Any
    codes: Any
    groups: Any = None
    variables: Sequence[Variable | str] | None = None
    code_names: Sequence[str] | None = None
    categorical: Iterable[str] = ()
    circular: Iterable[str] = ()
    notes: list[str] = field(default_factory=list)
    """What was done to the input, for the result's warnings."""

    def name_positions(self, names: Sequence[str]) -> None:
        """Let `categorical` and `circular` refer to a column by its position, counted from 0."""
        by_position = {
            str(position): name for position, name in enumerate(names) if str(position) not in names
        }
        self.categorical, self.circular = (
            [
                by_position.get(name, name) + colon + period
                for name, colon, period in (i.partition(":") for i in items)
            ]
            for items in (self.categorical, self.circular)
        )

    def load(self) -> None:
        """Make each side an array or a data frame with a row for each sample."""
        factors, codes, groups = (
            list(value) if isinstance(value, Iterator) else value
            for value in (self.factors, self.codes, self.groups)
        )
        if _are_batches(factors, codes, groups):
            factors, codes, groups = _joined(factors), _joined(codes), _joined(groups)
        self.factors, self.codes = _load(factors, "the factors"), _load(codes, "the codes")
        if isinstance(groups, str | Path) and split_key(groups)[0].is_file():
            groups = _load(groups, "the groups")
        self.groups = groups if groups is None or isinstance(groups, str) else to_array(groups, "the groups")
        self._flatten()

    def _flatten(self) -> None:
        """Clips (episodes, frames, columns) become grouped rows, and codes (rows, blocks, k) named blocks."""
        factors, codes = self.factors, self.codes
        if factors.ndim == 3:
            if codes.ndim != 3 or codes.shape[:2] != factors.shape[:2]:
                raise CrlkitError(
                    f"The factors have shape {factors.shape} and the codes {codes.shape}. Give clips as "
                    "(episodes, frames, columns) on both sides, or factors as (rows, columns)."
                )
            episodes = np.arange(len(factors)) if self.groups is None else self.groups
            self.groups = (
                np.repeat(episodes, factors.shape[1]) if np.size(episodes) == len(factors) else episodes
            )
            self.factors, self.codes = (side.reshape(-1, side.shape[2]) for side in (factors, codes))
            self.notes.append(f"The input was read as {len(factors)} episodes of {factors.shape[1]} frames.")
        elif codes.ndim == 3:
            self.codes = codes.reshape(len(codes), -1)
            if self.code_names is None:
                self.code_names = [f"block{block}.{k}" for block, k in np.ndindex(codes.shape[1:])]


def check_rows(factors: tuple[int, ...], codes: tuple[int, ...]) -> None:
    """Refuse shapes that cannot be paired row by row, and name the one that looks transposed."""
    shapes = f"The factors have shape {factors} and the codes {codes}"
    if factors[0] == codes[0] and (factors[1] <= max(factors[0], 20) or factors[1] != codes[1]):
        return
    flipped = {"codes": codes[1] == factors[0], "factors": factors[1] == codes[0]}
    culprit = next(
        (name for name, flag in flipped.items() if flag), "two" * (factors[1] == codes[1] > codes[0])
    )
    if culprit:
        raise CrlkitError(
            f"{shapes}, so the {culprit} look transposed. Rows must be samples: transpose them."
        )
    raise CrlkitError(
        f"{shapes}, but both need one row for each sample. Give the same rows, or tables that share a key "
        "column, such as file names or ids."
    )


def _parts(value: Any) -> list[Any]:
    """The items of a list of arrays, tensors, data frames or dictionaries of columns."""
    is_list = isinstance(value, list | tuple) and len(value)
    return list(value) if is_list and (getattr(value[0], "ndim", 0) or isinstance(value[0], Mapping)) else []


def _are_batches(factors: Any, codes: Any, groups: Any) -> bool:
    """Whether lists hold batches of rows, and not single rows or the clips that `groups` numbers."""
    if not (parts := _parts(factors)):
        return bool(_parts(codes)) and hasattr(factors, "shape") and len(codes) != len(factors)
    if isinstance(parts[0], Mapping):
        return True
    if parts[0].ndim == 1:  # a single factor in batches, or else a list of rows
        ragged = len({len(part) for part in parts}) > 1
        rows = sum(map(len, _parts(codes))) if _parts(codes) and codes[0].ndim > 1 else len(codes)
        return rows == sum(map(len, parts)) and (ragged or len(parts[0]) > 1)
    of_clips = getattr(codes, "ndim", 0) == 3 and len(codes) == len(parts)
    numbered = groups is not None and not isinstance(groups, str | Path) and not _parts(groups)
    return not of_clips and not (numbered and len(groups) == len(parts))


def _joined(value: Any) -> Any:
    if not (parts := _parts(value)):
        return value
    if isinstance(parts[0], Mapping):
        columns = {name: [to_array(part[name], "a batch") for part in parts] for name in parts[0]}
        return {name: np.concatenate([np.atleast_1d(x) for x in column]) for name, column in columns.items()}
    if hasattr(parts[0], "iloc"):
        import pandas as pd

        return pd.concat(parts, ignore_index=not any(parts[0].index.names))
    arrays = [to_array(part, "a batch") for part in parts]
    if len(shapes := {array.shape[1:] for array in arrays}) > 1:
        raise CrlkitError(f"The batches have rows of different shapes: {sorted(shapes)}. Make them alike.")
    return np.concatenate(arrays)


def _load(value: Any, what: str) -> Any:
    if isinstance(value, str | Path):
        if split_key(value)[0].suffix.lower() not in ARRAY_SUFFIXES:
            from crlkit.tables.files import read_table

            stored = Path(value, "factors.parquet")  # a dataset folder
            return read_table(stored if stored.is_file() else value)
        value = read_array(value)
    if hasattr(value, "to_pandas"):
        return value.to_pandas()
    if hasattr(value, "iloc"):
        return value.to_frame("factor" if value.name is None else value.name) if value.ndim == 1 else value
    if isinstance(value, Mapping) or getattr(getattr(value, "dtype", None), "names", None):
        import pandas as pd

        names = value if isinstance(value, Mapping) else value.dtype.names
        columns = {name: to_array(value[name], what) for name in names}
        if len({column.shape for column in columns.values()}) != 1 or next(iter(columns.values())).ndim != 1:
            raise CrlkitError(f"The columns of {what} must be one-dimensional and equally long.")
        return pd.DataFrame(columns)
    array = to_array(value, what)
    if not 1 <= array.ndim <= 3 or not array.size or array.dtype.kind == "c":
        raise CrlkitError(
            f"Cannot score {what}: got {array.dtype} of shape {array.shape}. Give real numbers shaped "
            "(rows, columns), or (rows, blocks, k) for blocks of codes."
        )
    return array[:, None] if array.ndim == 1 else array
