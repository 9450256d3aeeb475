"""Turn a table's columns into variables and an array of floats."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from crlkit.core.errors import CrlkitError
from crlkit.core.variables import Variable
from crlkit.tables.cells import DECORATED_NUMBER, MISSING, SPREADSHEET_ERROR, is_unknown, place
from crlkit.tables.kinds import declared_kinds, with_period
from crlkit.tables.numbers import class_notes, is_two_valued, without_placeholders

MARKUP = re.compile(r"\x1b\[[\d;]*m|</?[bi]>|&nbsp;|^\*\*(?=\w)|(?<=\w)\*\*$|[\x00-\x1f\u200b]")
"""What pasting leaves around a label."""


def to_variables(
    table: pd.DataFrame,
    categorical: Iterable[str] = (),
    circular: Iterable[str] = (),
    notes: list[str] | None = None,
    stated: Iterable[str] = (),
) -> tuple[tuple[Variable, ...], np.ndarray]:
    """A variable for each column, and the values (rows, variables), with NaN for an empty cell.

    Text is categories, and so are numbers with two values. Other numbers are continuous unless named in
    `categorical`, or in `circular` as NAME or NAME:PERIOD. Nothing is inferred from the numbers of `stated`
    columns, whose kinds the caller knows.
    """
    names = [str(name) for name in table.columns]
    if table.columns.has_duplicates:
        raise CrlkitError(
            f"Two columns are named {table.columns[table.columns.duplicated()][0]!r}. Rename one."
        )
    categories, periods = declared_kinds(names, categorical, circular)
    notes, stated = [] if notes is None else notes, set(stated)
    variables, values, continuous = [], np.empty(table.shape), {}
    for position, (name, column) in enumerate(zip(names, table.columns, strict=True)):
        cells = table[column]
        is_category = name in categories or (name not in periods and is_text(cells))
        if not is_category or cells.dtype.kind in "iuf":
            numbers = to_numbers(table, column, f" If these are categories, add --categorical {name!r}.")
            numbers = numbers if name in stated else without_placeholders(name, numbers, notes)
            is_category |= name not in stated and name not in periods and is_two_valued(numbers)
            cells = cells.where(~np.isnan(numbers))
        if is_category:
            labels, values[:, position] = _categories(table, cells, declared=name in categories)
            variables.append(Variable(name, "categorical", labels))
            continue
        values[:, position] = numbers
        variables.append(with_period(name, periods[name], numbers) if name in periods else Variable(name))
        if name not in periods and name not in stated:
            continuous[name] = numbers
    notes += class_notes(continuous)
    return tuple(variables), values


def is_text(column: pd.Series) -> bool:
    """Whether a column holds labels, and not numbers with or without stray text."""
    if column.dtype.kind == "b" or isinstance(column.dtype, pd.CategoricalDtype):
        return True
    if column.dtype.kind != "O":
        return False
    cells = [str(cell).strip() for cell in column.dropna().unique()]
    cells = [cell for cell in cells if cell.lower() not in MISSING and not is_unknown(cell)]
    if not cells or pd.to_numeric(pd.Series(cells), errors="coerce").notna().any():
        return False
    return not all(DECORATED_NUMBER.fullmatch(cell) for cell in cells)


def to_numbers(table: pd.DataFrame, name: object, remedy: str = "") -> np.ndarray:
    """A column as floats. Text or infinity is an error that names the cell."""
    column = table[name]
    if column.dtype.kind in "biuf":
        values = column.to_numpy(float, na_value=np.nan)
        wrong = np.isinf(values)
    else:
        text = column.astype("string").str.strip().fillna("")
        values = pd.to_numeric(text, errors="coerce").to_numpy(float, na_value=np.nan)
        wrong = ~np.isfinite(values) & ~text.str.lower().isin(MISSING).to_numpy(bool)
    if wrong.any():
        row = int(wrong.argmax())
        raise CrlkitError(
            f"{place(table, table.index[row], name)} holds {str(column.iloc[row])!r}, which is not a finite "
            f"number. Write a plain number, or leave the cell empty if it is unknown.{remedy}"
        )
    return values


def label(cell: object) -> str:
    """A cell as the name of a category or a key: 3.0 is "3", and accents have one spelling."""
    if isinstance(cell, str):
        return unicodedata.normalize("NFC", cell.strip())
    whole = isinstance(cell, float | np.floating) and math.isfinite(cell) and cell == int(cell)
    return str(int(cell) if whole else cell).strip()  # type: ignore[call-overload]


def check_spellings(table: pd.DataFrame, name: object, cells: pd.Series, remedy: str = "rename one") -> None:
    """Refuse labels such as Ball beside ball, which would pass for two things."""
    spellings: dict[str, str] = {}
    for text in filter(None, cells.dropna().unique()):
        other = spellings.setdefault(
            unicodedata.normalize("NFKC", MARKUP.sub("", text)).casefold().rstrip("."), text
        )
        if other != text:
            rare, common = sorted((text, other), key=lambda spelling: cells.eq(spelling).sum())
            raise CrlkitError(
                f"{place(table, cells.eq(rare).idxmax(), name)} holds {rare!r}, and other rows {common!r}. "
                f"Spell them alike; or, if they do differ, {remedy}."
            )


def _categories(table: pd.DataFrame, column: pd.Series, declared: bool) -> tuple[tuple[str, ...], np.ndarray]:
    rows, distinct = pd.factorize(column)
    # A single-precision 0.1 is shown as 0.1 only while it keeps its type.
    texts = [None if is_unknown(text := label(cell)) else text for cell in np.asarray(distinct)]
    cells = pd.Series(np.array([*texts, None], object)[rows], column.index, object)
    labels = _sorted(list(set(filter(None, texts))))
    if error := next(filter(SPREADSHEET_ERROR.fullmatch, labels), None):
        raise CrlkitError(
            f"{place(table, cells.eq(error).idxmax(), column.name)} holds {error!r}. Mend the formula, or "
            "leave the cell empty if it is unknown."
        )
    if not declared:
        check_spellings(table, column.name, cells, f"add --categorical {column.name!r}")
    positions = pd.Index(labels, dtype=object).get_indexer(cells)
    return labels, np.where(positions < 0, np.nan, positions)


def _sorted(labels: Sequence[str]) -> tuple[str, ...]:
    try:
        return tuple(sorted(sorted(labels), key=float))
    except ValueError:
        return tuple(sorted(labels))
