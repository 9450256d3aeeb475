"""The listing of a public data set, whose publisher says what kind each label is."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from crlkit.core.errors import CrlkitError
from crlkit.core.variables import Variable
from crlkit.data.options import DataOptions
from crlkit.data.readers.base import Listing
from crlkit.tables.columns import label


def published_listing(
    labels: pd.DataFrame,
    known: pd.DataFrame,
    options: DataOptions,
    categories: Mapping[str, Sequence[str]] | None = None,
    periods: Mapping[str, float] | None = None,
) -> Listing:
    """Every column of `labels` is a variable, and nothing is guessed from its name or its values.

    `categories` names the classes of a column that counts them from 0. Without names they are its values.
    """
    variables, columns = [], {}
    constant = [name for name in labels if len(labels) > 1 and labels[name].nunique() == 1]
    constant = [name for name in constant if name not in (options.variables or ())]
    for name in labels.columns.drop(constant):
        values, variable = labels[name], Variable(name)
        if name in (categories or {}) or values.dtype.kind not in "biuf":
            positions, found = pd.factorize(values, sort=True)
            values = np.where(positions < 0, np.nan, positions)
            variable = Variable(
                name, "categorical", _class_names(name, found, (categories or {}).get(name, ()))
            )
        elif periods and name in periods:
            variable = replace(variable, kind="circular", period=periods[name])
        variables.append(variable)
        columns[f"factor/{name}"] = np.asarray(values, np.float64)
    table = pd.concat([known.reset_index(drop=True), pd.DataFrame(columns, range(len(known)))], axis=1)
    notes = (f"Left out as constant: {', '.join(constant)}.",) if constant else ()
    return Listing(table, tuple(variables), notes=notes)


def _class_names(variable: str, found: pd.Index, names: Sequence[str]) -> tuple[str, ...]:
    if not names:
        return tuple(map(label, found))
    if not found.isin(range(len(names))).all():
        raise CrlkitError(
            f"{variable} should count {len(names)} classes from 0, but runs from {found[0]} to {found[-1]}. "
            "Download the data again."
        )
    return tuple(names[int(position)] for position in found)
