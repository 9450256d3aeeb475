"""Check the factors and codes that are to be scored, and make a `Problem` of them."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from crlkit.core.errors import CrlkitError
from crlkit.core.variables import Variable
from crlkit.metrics.diagnostics import listed
from crlkit.metrics.problem import Problem, Unscorable
from crlkit.tables.kinds import declared_kinds, with_period
from crlkit.tables.numbers import (
    class_notes,
    is_counter,
    is_measured,
    is_two_valued,
    row_numbers,
    without_placeholders,
)
from crlkit.tables.samples import Inputs, check_rows

MIN_ROWS = 5
MOST_FACTORS, MOST_CODES, MOST_CATEGORIES = 1000, 10_000, 256
MEMBER = re.compile(r"(.+)\.\d+")


def prepare(inputs: Inputs, seed: int) -> Problem:
    inputs.load()
    if all(isinstance(x, np.ndarray) and x.dtype.kind in "biuf" for x in (inputs.factors, inputs.codes)):
        check_rows(inputs.factors.shape, inputs.codes.shape)
        _name_factors(inputs)
    else:
        from crlkit.tables.frames import unpack_tables  # Arrays are scored without importing pandas.

        unpack_tables(inputs)
    if len(inputs.factors) < MIN_ROWS:
        raise Unscorable(f"Scores need at least {MIN_ROWS} rows, but there are {len(inputs.factors)}.")
    check_width(inputs.factors.shape[1], inputs.codes.shape[1])
    factors, variables = _checked_factors(inputs)
    codes, names = _checked_codes(inputs)
    return Problem(
        factors, codes, variables, names, _groups(inputs, factors, variables), _blocks(names), seed
    )


def check_width(factors: int, codes: int) -> None:
    if factors > MOST_FACTORS:
        raise CrlkitError(f"{factors:,} factors are over the limit of {MOST_FACTORS:,}. Choose some.")
    if codes > MOST_CODES:
        raise CrlkitError(f"{codes:,} codes are over the limit of {MOST_CODES:,}. Pool or project them.")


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
    undescribed = {item for item in inputs.variables or () if isinstance(item, str)}
    for position, variable in enumerate(variables):
        values = factors[:, position]
        if variable.name in undescribed:
            values[:] = without_placeholders(variable.name, values, inputs.notes)
            categories |= {variable.name} if is_two_valued(values) else set()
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
    plain = undescribed - categories - periods.keys()
    inputs.notes += class_notes({name: factors[:, i] for i, name in enumerate(names) if name in plain})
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
    for column in continuous if len(variables) > 1 or is_measured(factors[:, 0]) else ():
        levels = max(levels, len(np.unique(factors[:, column])))
        if levels > 0.75 * len(factors):
            return np.arange(len(factors))
    if levels >= 30:
        groups = row_numbers(factors)
        count = groups.max() + 1
        if count <= 0.75 * len(factors) and (levels > count / 2 or np.ptp(np.bincount(groups)) == 0):
            inputs.notes.append(f"Rows with equal factors were kept together, as {count:,} instances.")
            return groups
    return np.arange(len(factors))
