"""Turn two tables into arrays, telling their factors and codes from their bookkeeping."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from crlkit.core.errors import CrlkitError, unknown_name
from crlkit.core.files import read_json
from crlkit.core.text import listed
from crlkit.core.variables import Variable
from crlkit.tables.cells import place
from crlkit.tables.columns import is_text, to_numbers, to_variables
from crlkit.tables.numbers import is_counter, is_measured, row_numbers
from crlkit.tables.pairing import pair_rows
from crlkit.tables.roles import (
    MOST_LEVELS,
    ROLES,
    SPLIT_NAMES,
    is_bookkeeping,
    is_discrete,
    named,
    plain_name,
    split_column,
    subject_columns,
    subject_ids,
)
from crlkit.tables.samples import Inputs
from crlkit.tables.split_files import with_split_beside

Side = tuple[pd.DataFrame, np.ndarray]
"""A table, and the positions of its paired rows."""


def unpack_tables(inputs: Inputs) -> None:
    """Replace the tables in `inputs` with arrays whose rows are paired."""
    _unwrap_dataset(inputs)
    given = inputs.variables
    names = None if given is None else [item if isinstance(item, str) else item.name for item in given]
    factors = _frame(inputs.factors, "The factor table", "factor.{}", names)
    factors = with_split_beside(factors, inputs.notes)
    codes = _frame(inputs.codes, "The code table", "code.{}", inputs.code_names)
    left, right, key = pair_rows(factors, codes, inputs.notes)
    sides = [(factors, left), (codes, right)]

    inputs.name_positions(list(factors.columns))
    if unknown := [name for name in names or () if name not in factors]:
        raise unknown_name("column of the factors", unknown[0], factors.columns)
    declared = {
        name for item in (*inputs.categorical, *inputs.circular) for name in (item, item.rpartition(":")[0])
    }
    grouping, is_subject = _group(inputs, sides, declared.union(names or ()))
    names = names or _content(factors, {grouping, *(pair[0] for pair in key)}, keep=declared)
    if not names:
        raise CrlkitError(
            f"{factors.attrs['source']} has only bookkeeping. Name the factors with --variables."
        )
    # A code may be named after a factor such as `view`.
    keep = {name for name in names if name in codes and codes[name].dtype.kind == "f"}
    numeric = codes[[name for name in codes if codes[name].dtype.kind == "b" or not is_text(codes[name])]]
    inputs.code_names = _content(numeric, {grouping, "group", *(pair[1] for pair in key)}, keep)
    unused = [name for name in factors if name not in names and given is None]
    unused += [name for name in codes if name not in inputs.code_names]

    test, seen = _test_rows(sides, inputs.notes)
    scored = np.flatnonzero(test | seen)
    stated = {item.name: item for item in given or () if isinstance(item, Variable)}
    variables, inputs.factors = to_variables(
        factors.iloc[left[scored]][names], inputs.categorical, inputs.circular, inputs.notes, stated
    )
    inputs.variables = [found if found.categories else stated.get(found.name, found) for found in variables]
    inputs.categorical = inputs.circular = ()
    inputs.codes = _code_values(codes.iloc[right[scored]], inputs.code_names, test[scored])
    if inputs.groups is not None and len(inputs.groups) == len(left):
        inputs.groups = inputs.groups[scored]
    if seen.any():
        _keep_unseen(inputs, test[scored], grouping if is_subject else None)
    if unused:
        inputs.notes.append(f"Bookkeeping columns were not scored: {listed(dict.fromkeys(unused))}.")


def _code_values(codes: pd.DataFrame, names: Sequence[str], needed: np.ndarray) -> np.ndarray:
    values = np.empty((len(codes), len(names)))
    for position, name in enumerate(names):
        values[:, position] = to_numbers(codes, name)
        if (empty := np.isnan(values[:, position]) & needed).any():
            raise CrlkitError(
                f"{place(codes, codes.index[empty.argmax()], name)} is empty or NaN, but every code needs a "
                "value. Check the encoder, or drop that row."
            )
    return values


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
    if any(table.index.names) or table.index.dtype.kind == "O":
        table = table.reset_index(drop=bool(set(table.index.names) & set(table.columns)))
    if table.columns.has_duplicates:
        name = table.columns[table.columns.duplicated()][0]
        raise CrlkitError(f"{attrs['source']} has two columns named {name!r}. Rename one.")
    is_frame = isinstance(value, pd.DataFrame)
    table.attrs = attrs | {"indexed": is_frame and attrs["source"] == title, "bare": not is_frame}
    return table


def _test_rows(sides: list[Side], notes: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Which paired rows are to be scored, and which a model was fitted on. The labels' own split decides."""
    count, names = len(sides[0][1]), [split_column(table) for table, _ in sides]
    for (table, rows), name in zip(sides, names, strict=True):
        if name:
            splits = table[name].iloc[rows].astype(str).str.strip().str.lower().map(SPLIT_NAMES)
            if (test := splits.eq("test").to_numpy(bool)).any():
                notes.append(f"Only the {test.sum():,} test rows of {count:,} were scored (column {name}).")
                return test, splits.isin(["train", "validation"]).to_numpy()
    if name := names[0] or names[1]:
        notes.append(f"The column {name} has no test rows, so all {count:,} rows were scored.")
    return np.ones(count, bool), np.zeros(count, bool)


def _keep_unseen(inputs: Inputs, test: np.ndarray, subject: str | None) -> None:
    """Keep the test rows, without those that repeat another row or its subject."""
    seen = np.isin(inputs.groups, inputs.groups[~test]) if subject else np.zeros(len(test), bool)
    # On a grid of factors, good codes repeat by nature.
    if any(map(is_measured, inputs.factors.T)):
        rows = row_numbers(np.hstack([inputs.factors, inputs.codes]))
        seen |= np.isin(rows, rows[~test])
    cause = f"copy a row outside the test split{f', or share its {subject}' if subject else ''}"
    if seen[test].all():
        raise CrlkitError(
            f"All test rows {cause}, so none is held out. Correct the split. If subjects are shared on "
            "purpose, name another column in --groups."
        )
    if seen[test].any():
        inputs.notes.append(f"{seen[test].sum():,} of {test.sum():,} test rows {cause}, and were left out.")
    kept = test & ~seen
    inputs.factors, inputs.codes = inputs.factors[kept], inputs.codes[kept]
    if inputs.groups is not None and len(inputs.groups) == len(kept):
        inputs.groups = inputs.groups[kept]


def _group(inputs: Inputs, sides: list[Side], variables: set[str]) -> tuple[str | None, bool]:
    """Set the ids of the paired rows. Returns the column that held them, and whether it names subjects."""
    if inputs.groups is not None and not isinstance(inputs.groups, str):
        table, rows = sides[0]
        inputs.groups = inputs.groups[rows] if len(inputs.groups) == len(table) else inputs.groups
        return None, False
    if inputs.groups is None:
        # `encode` writes the `group` of its dataset. Among labels, a group is more often a treatment.
        subjects = [(sides[1], named(sides[1][0], "group"))]
        subjects += [(side, name) for side in sides for name in subject_columns(side[0])]
        wanted = [*subjects, *((side, named(side[0], name)) for name in ROLES["instance"] for side in sides)]
    else:
        subjects, wanted = [], [(side, named(side[0], inputs.groups)) for side in sides]
    for position, ((table, rows), name) in enumerate(wanted):
        if name is None or (inputs.groups is None and (name in variables or not is_discrete(table[name]))):
            continue
        is_subject = position < len(subjects)
        cells = table[name].iloc[rows]
        ids = pd.factorize(subject_ids(cells) if is_subject and name != "group" else cells)[0]
        if (ids < 0).any() and not is_subject:
            cell = place(table, table.index[rows[ids.argmin()]], name)
            raise CrlkitError(f"{cell} is empty, but rows are grouped by it. Fill it in.")
        ids = pd.factorize(np.where(ids < 0, -1 - np.arange(len(ids)), ids))[0]
        if inputs.groups is None and ids.max() + 1 == len(ids):
            continue
        if inputs.groups is None:
            inputs.notes.append(f"Rows with the same {name} were kept together, as {ids.max() + 1:,} groups.")
        inputs.groups = ids
        return name, is_subject
    if inputs.groups is not None:
        raise unknown_name("column for --groups", inputs.groups, [n for table, _ in sides for n in table])
    return None, False


def _content(table: pd.DataFrame, keys: set[str | None], keep: set[str]) -> list[str]:
    """The columns that hold factors or codes."""
    instance = named(table, *ROLES["instance"])
    repeats = instance is not None and not table[instance].is_unique
    unused = {*keys, split_column(table), *subject_columns(table)}

    def is_index(name: str) -> bool:
        plain, cells = plain_name(name), table[name]
        if plain in (*ROLES["view"], *ROLES["environment"]):
            return is_discrete(cells) and cells.nunique() <= MOST_LEVELS
        if plain in ("time", "pair"):
            return repeats or (plain == "pair" and (cells.value_counts() == 2).all())
        if (
            name == table.columns[0]
            and table.shape[1] > 1
            and cells.dtype.kind in "iuf"
            and is_counter(cells.to_numpy(float, na_value=np.nan))
        ):
            return True
        return plain in (*ROLES["file"], *ROLES["instance"])

    return [
        name
        for name in table
        if name in keep or not (name in unused or is_index(name) or is_bookkeeping(table, name))
    ]
