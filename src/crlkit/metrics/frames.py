"""Turn two tables into arrays, telling their factors and codes from their bookkeeping."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from crlkit.core.errors import CrlkitError, unknown_name
from crlkit.core.files import read_json
from crlkit.core.variables import Variable
from crlkit.metrics.diagnostics import listed
from crlkit.metrics.inputs import Inputs, is_counter
from crlkit.tables.cells import place
from crlkit.tables.columns import REMARKS, SIMULATED, is_text, to_numbers, to_variables
from crlkit.tables.pairing import (
    FILE_COLUMNS,
    INDEX_COLUMNS,
    INSTANCE_COLUMNS,
    WITHIN_INSTANCE,
    find_column,
    pair_rows,
)

BOOKKEEPING = {*FILE_COLUMNS, *INSTANCE_COLUMNS, *WITHIN_INSTANCE, *INDEX_COLUMNS, *REMARKS, "split"}
STORED_BOOKKEEPING = {"time", "environment", "pair"}
"""These may be factors, except beside an `instance` column."""
CONDITIONS = ("environment", "env", "camera")
"""These are factors only if they hold fractions."""


def unpack_tables(inputs: Inputs) -> None:
    """Replace the tables in `inputs` with arrays whose rows are paired."""
    _unwrap_dataset(inputs)
    given = inputs.variables
    names = None if given is None else [item if isinstance(item, str) else item.name for item in given]
    factors = _frame(inputs.factors, "The factor table", "factor.{}", names)
    codes = _frame(inputs.codes, "The code table", "code.{}", inputs.code_names)
    left, right = pair_rows(factors, codes, inputs.notes)
    left, right = _test_rows(factors, codes, left, right, inputs.notes)
    grouping = _group(inputs, [(factors, left), (codes, right)])

    inputs.name_positions(list(factors.columns))
    declared = {
        name for item in (*inputs.categorical, *inputs.circular) for name in (item, item.rpartition(":")[0])
    }
    for name in (name for name in names or () if name not in factors):
        raise unknown_name("column of the factors", name, factors.columns)
    names = names or _content(factors, grouping, keep=declared, labels=True)
    if not names:
        raise CrlkitError(
            f"{factors.attrs['source']} has only bookkeeping. Name the factors with --variables."
        )
    stated = {item.name: item for item in given or () if isinstance(item, Variable)}
    variables, inputs.factors = to_variables(factors.iloc[left][names], inputs.categorical, inputs.circular)
    inputs.variables = [found if found.categories else stated.get(found.name, found) for found in variables]
    inputs.categorical = inputs.circular = ()

    # A code may be named after a factor such as `view`.
    keep = {name for name in names if name in codes and codes[name].dtype.kind == "f"}
    inputs.code_names = _content(codes, grouping, keep, labels=False)
    unused = [name for name in factors if name not in names and given is None]
    unused += [name for name in codes if name not in inputs.code_names]
    if unused:
        inputs.notes.append(f"Bookkeeping columns were not scored: {listed(dict.fromkeys(unused))}.")
    codes = codes.iloc[right]
    inputs.codes = np.empty((len(codes), len(inputs.code_names)))
    for position, name in enumerate(inputs.code_names):
        inputs.codes[:, position] = values = to_numbers(codes, name)
        if np.isnan(values).any():
            raise CrlkitError(
                f"{place(codes, codes.index[np.isnan(values).argmax()], name)} is empty or NaN, but every "
                "code needs a value. Check the encoder, or drop that row."
            )


def _unwrap_dataset(inputs: Inputs) -> None:
    """A dataset's own table has its variables as `factor/NAME`, and their kinds in the file beside it."""
    table = inputs.factors
    columns = getattr(table, "columns", ())
    if not (names := {c: c.removeprefix("factor/") for c in columns if str(c).startswith("factor/")}):
        return
    inputs.factors = table.filter(["file", "split", "instance", *names]).rename(columns=names)
    described = Path(table.attrs["source"]).with_name("dataset.json") if "source" in table.attrs else None
    known = read_json(described).get("variables", ()) if described and described.is_file() else ()
    kinds = {variable["name"]: Variable(**variable) for variable in known}
    inputs.variables = [kinds.get(item, item) for item in inputs.variables or names.values()]


def _frame(value: Any, title: str, pattern: str, names: Any) -> pd.DataFrame:
    """A table with text for column names. `names` are given to the columns of one that has none."""
    table = pd.DataFrame(value).infer_objects()
    attrs = {"source": title, **getattr(value, "attrs", {})}
    if not attrs.get("header", True) or list(table.columns) == list(range(table.shape[1])):
        named = names is not None and len(names) == table.shape[1]
        table.columns = list(names) if named else [pattern.format(i) for i in range(table.shape[1])]
    table = table.rename(columns=str)
    if any(table.index.names):
        table = table.reset_index(drop=bool(set(table.index.names) & set(table.columns)))
    for name in table.columns[table.columns.duplicated()]:
        raise CrlkitError(f"{attrs['source']} has two columns named {name!r}. Rename one.")
    table.attrs = attrs | {"indexed": isinstance(value, pd.DataFrame) and attrs["source"] == title}
    return table


def _test_rows(
    factors: pd.DataFrame, codes: pd.DataFrame, left: np.ndarray, right: np.ndarray, notes: list[str]
) -> tuple[np.ndarray, np.ndarray]:
    for table, rows in ((codes, right), (factors, left)):
        if name := find_column(table, "split"):
            splits = table[name].iloc[rows].astype(str).str.lower()
            if (test := splits.eq("test").to_numpy()).any():
                notes.append(
                    f"Only the {test.sum():,} test rows of {len(test):,} were scored (column {name})."
                )
                return left[test], right[test]
            notes.append(f"The column {name} has no test rows, so all {len(test):,} rows were scored.")
            break
    return left, right


def _group(inputs: Inputs, sides: list[tuple[pd.DataFrame, np.ndarray]]) -> str | None:
    """Set the ids of the paired rows. Returns the column that held them."""
    if inputs.groups is not None and not isinstance(inputs.groups, str):
        table, rows = sides[0]
        inputs.groups = inputs.groups[rows] if len(inputs.groups) == len(table) else inputs.groups
        return None
    for wanted in INSTANCE_COLUMNS if inputs.groups is None else [inputs.groups.lower()]:
        for table, rows in sides:
            if name := find_column(table, wanted):
                ids = pd.factorize(table[name].iloc[rows])[0]
                if (ids < 0).any():
                    cell = place(table, table.index[rows[ids.argmin()]], name)
                    raise CrlkitError(f"{cell} is empty, but rows are grouped by it. Fill it in.")
                if inputs.groups is None and ids.max() + 1 == len(ids):
                    continue
                if inputs.groups is None:
                    inputs.notes.append(
                        f"Rows with the same {name} were kept together, as {ids.max() + 1:,} groups."
                    )
                inputs.groups = ids
                return name
    if inputs.groups is not None:
        raise unknown_name(
            "column for --groups", inputs.groups, [n for table, _ in sides for n in table.columns]
        )
    return None


def _content(table: pd.DataFrame, grouping: str | None, keep: set[str], labels: bool) -> list[str]:
    """The columns that hold factors (`labels`, which may be text) or codes."""
    reserved = BOOKKEEPING | (STORED_BOOKKEEPING if find_column(table, "instance") else set())

    def is_bookkeeping(name: str) -> bool:
        column = table[name]
        if name.lower() in reserved or name == grouping or name.startswith(SIMULATED):
            return True
        if name.lower() in CONDITIONS and column.dtype.kind != "f":
            return True
        if is_text(column):
            # Text that never repeats names rows, as a file name or a comment does.
            return column.nunique() > max(len(column) / 2, 4) if labels else column.dtype.kind != "b"
        first = name == table.columns[0] and table.shape[1] > 1
        return first and column.dtype.kind in "iuf" and is_counter(column.to_numpy(float, na_value=np.nan))

    return [name for name in table.columns if name in keep or not is_bookkeeping(name)]
