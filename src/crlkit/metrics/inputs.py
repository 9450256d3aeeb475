"""From what the user has (files, arrays, tensors, data frames) to a checked `Problem`."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from crlkit.core.arrays import ARRAY_SUFFIXES, read_array, split_key, to_array
from crlkit.core.errors import CrlkitError
from crlkit.core.variables import Variable
from crlkit.metrics.diagnostics import listed
from crlkit.metrics.problem import Problem, Unscorable
from crlkit.tables.kinds import declared_kinds, with_period

MIN_ROWS = 5
MOST_FACTORS, MOST_CODES, MOST_CATEGORIES = 1000, 10_000, 256
MEMBER = re.compile(r"(.+)\.\d+")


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


def prepare(inputs: Inputs, seed: int) -> Problem:
    inputs.factors, inputs.codes = _load(inputs.factors, "the factors"), _load(inputs.codes, "the codes")
    if isinstance(inputs.groups, str | Path) and split_key(inputs.groups)[0].is_file():
        inputs.groups = _load(inputs.groups, "the groups")
    if inputs.groups is not None and not isinstance(inputs.groups, str):
        inputs.groups = to_array(inputs.groups, "the groups")
    _flatten(inputs)
    if any(not is_numeric(side) for side in (inputs.factors, inputs.codes)):
        from crlkit.metrics.frames import unpack_tables

        unpack_tables(inputs)
    else:
        check_rows(inputs.factors.shape, inputs.codes.shape)
        _name_factors(inputs)
    if len(inputs.factors) < MIN_ROWS:
        raise Unscorable(f"Scores need at least {MIN_ROWS} rows, but there are {len(inputs.factors)}.")
    check_width(inputs.factors.shape[1], inputs.codes.shape[1])
    factors, variables = _checked_factors(inputs)
    codes, names = _checked_codes(inputs)
    return Problem(
        factors, codes, variables, names, _groups(inputs, factors, variables), _blocks(names), seed
    )


def is_numeric(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind in "biuf"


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
        "column (file, id or render_path)."
    )


def check_width(factors: int, codes: int) -> None:
    if factors > MOST_FACTORS:
        raise CrlkitError(f"{factors:,} factors are over the limit of {MOST_FACTORS:,}. Choose some.")
    if codes > MOST_CODES:
        raise CrlkitError(f"{codes:,} codes are over the limit of {MOST_CODES:,}. Pool or project them.")


def is_counter(values: np.ndarray) -> bool:
    """Whether a column just counts the rows, from 0 or 1."""
    return len(values) >= 10 and values[0] in (0, 1) and bool((np.diff(values) == 1).all())


def _load(value: Any, what: str) -> Any:
    """An array or a data frame."""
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


def _flatten(inputs: Inputs) -> None:
    """Clips (episodes, frames, columns) become grouped rows, and codes (rows, blocks, k) named blocks."""
    factors, codes = inputs.factors, inputs.codes
    if factors.ndim == 3:
        if codes.ndim != 3 or codes.shape[:2] != factors.shape[:2]:
            raise CrlkitError(
                f"The factors have shape {factors.shape} and the codes {codes.shape}. Give clips as "
                "(episodes, frames, columns) on both sides, or factors as (rows, columns)."
            )
        episodes = np.arange(len(factors)) if inputs.groups is None else inputs.groups
        inputs.groups = (
            np.repeat(episodes, factors.shape[1]) if np.size(episodes) == len(factors) else episodes
        )
        inputs.factors, inputs.codes = (side.reshape(-1, side.shape[2]) for side in (factors, codes))
        inputs.notes.append(f"The input was read as {len(factors)} episodes of {factors.shape[1]} frames.")
    elif codes.ndim == 3:
        inputs.codes = codes.reshape(len(codes), -1)
        if inputs.code_names is None:
            inputs.code_names = [f"block{block}.{k}" for block, k in np.ndindex(codes.shape[1:])]


def _name_factors(inputs: Inputs) -> None:
    if inputs.variables is None:
        inputs.variables = names = [f"factor.{column}" for column in range(inputs.factors.shape[1])]
        inputs.name_positions(names)
        if inputs.factors.shape[1] > 1 and is_counter(inputs.factors[:, 0]):
            inputs.notes.append("The first column of the factors only counts the rows, and was left out.")
            inputs.factors, inputs.variables = inputs.factors[:, 1:], inputs.variables[1:]
    if len(inputs.variables) != inputs.factors.shape[1]:
        raise CrlkitError(
            f"{len(inputs.variables)} variables were named for {inputs.factors.shape[1]} columns of factors. "
            "Name each column."
        )


def _checked_factors(inputs: Inputs) -> tuple[np.ndarray, tuple[Variable, ...]]:
    variables = [Variable(item) if isinstance(item, str) else item for item in inputs.variables or ()]
    names = _distinct([variable.name for variable in variables], "factor")
    inputs.name_positions(names)
    categories, periods = declared_kinds(names, inputs.categorical, inputs.circular)
    factors = np.array(inputs.factors, float)
    if np.isinf(factors).any():
        row, column = np.argwhere(np.isinf(factors))[0]
        raise CrlkitError(f"Factor {names[column]} is infinite at index {row}. Use NaN for an unknown value.")
    for position, variable in enumerate(variables):
        values = factors[:, position]
        if variable.name in periods:
            variables[position] = with_period(variable.name, periods[variable.name], values)
        elif variable.name in categories or variable.kind == "categorical":
            known = ~np.isnan(values)
            if not np.isin(values[known], np.arange(len(variable.categories))).all():
                levels, values[known] = np.unique(values[known], return_inverse=True)
                variable = replace(variable, categories=tuple(f"{level:.15g}" for level in levels))
            variables[position] = replace(variable, kind="categorical")
            if (count := len(np.unique(values[known]))) > MOST_CATEGORIES:
                raise Unscorable(
                    f"The factor {variable.name} has {count} categories, and the limit is {MOST_CATEGORIES}. "
                    "Score it as a number, or leave it out with --variables."
                )
    return factors, tuple(variables)


def _checked_codes(inputs: Inputs) -> tuple[np.ndarray, tuple[str, ...]]:
    codes = np.asarray(inputs.codes, float)
    given = [f"code.{i}" for i in range(codes.shape[1])] if inputs.code_names is None else inputs.code_names
    names = _distinct([str(name) for name in given], "code")
    if len(names) != codes.shape[1]:
        raise CrlkitError(f"{len(names)} names were given for {codes.shape[1]} codes. Name each column.")
    content = [column for column, name in enumerate(names) if not re.fullmatch(r"style\.\d+", name)]
    if not content:
        raise CrlkitError("There are no codes to score, apart from style codes and bookkeeping. Add some.")
    if len(content) < len(names):
        codes, names = codes[:, content], [names[column] for column in content]
    if not np.isfinite(codes).all():
        wrong = np.argwhere(~np.isfinite(codes))
        raise CrlkitError(
            f"The codes hold {len(wrong)} NaN or infinite values, the first in {names[wrong[0, 1]]} at index "
            f"{wrong[0, 0]}. Check the encoder, or drop those rows."
        )
    return codes, tuple(names)


def _distinct(names: list[str], kind: str) -> list[str]:
    if len(set(names)) < len(names):
        repeated = {name for name in names if names.count(name) > 1}
        raise CrlkitError(
            f"Each {kind} needs a name of its own, but these repeat: {listed(sorted(repeated))}."
        )
    return names


def _blocks(names: Sequence[str]) -> dict[str, list[int]]:
    """`angle.0` and `angle.1` form the block `angle`; `code.0` and `code.1` stay apart."""
    blocks: dict[str, list[int]] = {}
    for column, name in enumerate(names):
        member = MEMBER.fullmatch(name)
        blocks.setdefault(member[1] if member and member[1] != "code" else name, []).append(column)
    return blocks if len(blocks) < len(names) else {}


def _groups(inputs: Inputs, factors: np.ndarray, variables: Sequence[Variable]) -> np.ndarray:
    if isinstance(inputs.groups, str):
        raise CrlkitError(
            f"Arrays have no column {inputs.groups!r} to group by. Give a file with an id for each row."
        )
    if inputs.groups is None:
        return _repeated_instances(inputs, factors, variables)
    groups = np.asarray(inputs.groups)
    if groups.size != len(factors):
        raise CrlkitError(
            f"There are {groups.size} group ids for {len(factors)} rows. Give one for each row."
        )
    return np.unique(groups.astype(str) if groups.dtype == object else groups, return_inverse=True)[1].ravel()


def _repeated_instances(inputs: Inputs, factors: np.ndarray, variables: Sequence[Variable]) -> np.ndarray:
    """Rows with equal factors are views of one instance, unless the factors are coarse and tie by luck."""
    continuous = [column for column, variable in enumerate(variables) if variable.kind != "categorical"]
    levels = 0
    for column in continuous if len(variables) > 1 else ():
        levels = max(levels, len(np.unique(factors[:, column])))
        if levels > 0.75 * len(factors):
            return np.arange(len(factors))
    if levels >= 30:
        rows = np.ascontiguousarray(factors + 0.0).view(f"V{8 * factors.shape[1]}").ravel()
        distinct, groups = np.unique(rows, return_inverse=True)
        if len(distinct) <= 0.75 * len(factors) and (
            levels > len(distinct) / 2 or np.ptp(np.bincount(groups)) == 0
        ):
            inputs.notes.append(
                f"Rows with equal factors were kept together, as {len(distinct):,} instances."
            )
            return groups
    return np.arange(len(factors))
