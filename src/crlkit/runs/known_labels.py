"""Values of the variables that a user already knows of the pictures to edit."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import pandas as pd

from crlkit.core.errors import CrlkitError, unknown_name
from crlkit.core.variables import Variable
from crlkit.runs.editing import Values
from crlkit.tables.cells import is_unknown
from crlkit.tables.columns import label
from crlkit.tables.files import read_table
from crlkit.tables.roles import ROLES, named


def known_values(
    labels: Any, variables: Sequence[Variable], rows: int, paths: Sequence[Path] | None = None
) -> Values:
    """(rows, variables) in stored form, NaN where nothing is known.

    `labels` is None; a mapping from names to one value or one per row; an array like `Dataset.factors`; or a
    data frame or its file. A table that names files is joined to `paths`, if there are any.
    """
    names, values = [variable.name for variable in variables], np.full((rows, len(variables)), np.nan)
    if labels is None:
        return values
    labels = read_table(Path(labels)) if isinstance(labels, str | os.PathLike) else labels
    if isinstance(labels, pd.DataFrame):
        if not (present := [name for name in names if name in labels]):
            raise CrlkitError(
                f"The labels have no column for any variable. Name some of: {', '.join(names)}."
            )
        if paths and (
            column := named([c for c in labels if c not in names], *ROLES["file"], "name", "imageid")
        ):
            labels = labels.iloc[_rows_of(paths, labels[column])]
        elif len(labels) != rows:
            raise CrlkitError(
                f"The labels have {len(labels):,} rows for {rows:,} pictures. Give one row for each, or name "
                "each row's picture in a column `file`."
            )
        labels = {name: labels[name] for name in present}
    elif not isinstance(labels, Mapping | pd.Series):
        return _checked(labels, variables, rows)
    for name, cells in labels.items():
        if name not in names:
            raise unknown_name("variable", name, names)
        parsed = [_parsed(variables[names.index(name)], cell) for cell in np.ravel(cells).tolist()]
        if len(parsed) not in (1, rows):
            raise CrlkitError(
                f"{name} got {len(parsed)} labels for {rows} observations. Give one, or one each."
            )
        values[:, names.index(name)] = parsed
    return values


def _parsed(variable: Variable, cell: Any) -> float:
    if pd.isna(cell) or (label(cell) not in variable.categories and is_unknown(label(cell))):
        return np.nan
    return variable.parse(label(cell) if variable.categories else cell)


def _checked(array: Any, variables: Sequence[Variable], rows: int) -> Values:
    values = np.atleast_2d(np.asarray(array))
    if values.dtype.kind not in "biuf" or values.shape != (rows, len(variables)) or np.isinf(values).any():
        raise CrlkitError(
            f"Labels as an array must be numbers shaped ({rows}, {len(variables)}), like Dataset.factors, "
            f"but got {values.dtype} {values.shape}. Or give a dictionary by name."
        )
    for variable, column in zip(variables, values.T, strict=True):
        if (
            variable.categories
            and not np.isin(column[column == column], range(len(variable.categories))).all()
        ):
            raise CrlkitError(
                f"In an array, {variable.name} takes the positions of its categories. "
                "Give a dictionary to use their names."
            )
    return values.astype(float)


def _rows_of(paths: Sequence[Path], cells: pd.Series) -> list[int]:
    """Each picture's row: the one that names the longest end of its path, with or without the suffix."""
    rows: dict[tuple[str, ...], list[int]] = {}
    for row, cell in enumerate(cells):
        parts = PurePosixPath(label(cell).replace("\\", "/")).parts
        rows.setdefault(tuple(part for part in parts if part != ".."), []).append(row)
    found = []
    for path in paths:
        whole = PurePosixPath(path.absolute().as_posix())
        ends = (
            form.parts[start:] for start in range(len(whole.parts)) for form in (whole, whole.with_suffix(""))
        )
        matches = next((rows[end] for end in ends if end in rows), [])
        if len(matches) != 1:
            raise CrlkitError(
                f"The labels have {len(matches) or 'no'} rows for {path} in their column {cells.name!r}. "
                "Give one, whose cells may be empty."
            )
        found.append(matches[0])
    return found
