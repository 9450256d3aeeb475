"""Decide what each column of a user's table is: a variable, an index of the rows, or neither."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from crlkit.core.errors import CrlkitError, unknown_name
from crlkit.core.variables import Variable
from crlkit.data.dataset import Description
from crlkit.data.labelling import check_variable_count, placeholder_names
from crlkit.data.options import DataOptions
from crlkit.data.readers.base import Listing, factor_columns
from crlkit.data.sequences import in_blocks
from crlkit.scenes.base import SCENES
from crlkit.tables.cells import place
from crlkit.tables.columns import check_spellings, label, to_numbers, to_variables
from crlkit.tables.roles import (
    FRAME_NAMES,
    MOST_LEVELS,
    ROLES,
    SIMULATED,
    SPLIT_NAMES,
    is_bookkeeping,
    is_discrete,
    named,
    plain_name,
    split_column,
    subject_columns,
    subject_ids,
)

LABEL_OPTIONS = frozenset({"labels", "variables", "categorical", "circular", "groups", "like"})
MEANINGS = {
    "split": "gives the split",
    "instance": "ties rows into instances",
    "view": "is the camera",
    "environment": "is the environment",
    "pair": "marks before and after",
    "time": "orders the frames",
}
FLAGS = dict.fromkeys(("1", "true", "yes"), True) | dict.fromkeys(("0", "false", "no"), False)
# These come first, because methods take the first environment and the first of a pair as undisturbed.
BASELINES = ("obs", "observational", "control", "baseline", "none", "before")


def listing_of(
    labels: pd.DataFrame, options: DataOptions, known: pd.DataFrame | None = None, stated: Iterable[str] = ()
) -> Listing:
    """The listing of a table's rows, in order. `known` holds columns that the reader has already settled.

    The kinds of `stated` columns are not inferred from their numbers.
    """
    table = pd.DataFrame(index=range(len(labels))) if known is None else known.reset_index(drop=True)
    chosen = _named_variables(labels, options)
    free = [column for column in labels if column not in (chosen or ()) and column not in options.categorical]
    roles = _fill_roles(table, labels, free)
    notes = [f"The column {column!r} {MEANINGS[role]}." for column, role in roles.items()]
    if "time" in table and ("instance" not in table or table["instance"].nunique() == 1):
        table = in_blocks(table.drop(columns="given_instance", errors="ignore"), options)
        notes.append("One recording was cut into clips. Unless it has a split, its end is the test split.")

    subjects = subject_columns(labels[[column for column in free if column not in roles]])
    if (
        subjects
        and not options.groups
        and "group" not in table
        and not labels[subjects[0]].dropna().is_unique
    ):
        ids = subject_ids(labels[subjects[0]]).to_numpy()
        table["group"] = [text or f"row {row}" for row, text in enumerate(np.where(pd.isna(ids), "", ids))]
        roles[subjects[0]] = "group"
        notes.append(f"The column {subjects[0]!r} names {table['group'].nunique():,} groups of rows.")

    candidates = [c for c in labels if c not in roles and c != options.groups and not c.startswith(SIMULATED)]
    if chosen is None:
        unused = [
            column
            for column in candidates
            if column in free
            and (column in subjects or labels[column].isna().all() or is_bookkeeping(labels, column))
        ]
        unused += [c for c in candidates if "time" in table and c.lower() == "time"]
        chosen = [column for column in candidates if column not in unused]
        if unused:
            notes.append(f"Not used as variables: {', '.join(unused)}. To use one, name it in --variables.")
    check_variable_count(len(chosen))
    declared = [name for name in options.categorical if name in chosen]
    variables, values = to_variables(labels[chosen], declared, notes=notes, stated=stated)
    if not labels.attrs.get("header", True):
        names = placeholder_names(len(variables))
        variables = tuple(
            replace(variable, name=name) for variable, name in zip(variables, names, strict=True)
        )
    columns = factor_columns((variable.name for variable in variables), values)
    for column in (column for column in labels if column.startswith("target/")):
        columns[column] = _flags(labels, column)
    if options.groups and options.groups != "file":
        if options.groups not in labels and options.groups not in table:
            raise unknown_name("column for --groups", options.groups, labels.columns)
        if options.groups in labels and options.groups not in chosen:
            check_spellings(labels, options.groups, groups := labels[options.groups].map(label, "ignore"))
            columns[f"label/{options.groups}"] = groups.to_numpy()
    table = pd.concat([table, pd.DataFrame(columns, table.index)], axis=1)
    if unknown := int(np.isnan(values).sum()):
        notes.append(f"{unknown:,} of {values.size:,} labels are empty, and count as unknown.")
    return Listing(table, with_frame_flags(variables, table), notes=tuple(notes))


def exported_listing(
    labels: pd.DataFrame, options: DataOptions, known: pd.DataFrame, exported: Description
) -> Listing:
    """The listing of a table that crlkit wrote, with the variables as they were. It may have been edited."""
    originals = {variable.name: variable for variable in exported.variables}
    # Categories are written as their positions, which must not be numbered anew.
    declared = tuple(n for n in options.categorical if n not in originals or not originals[n].categories)
    listing = listing_of(labels, options.model_copy(update={"categorical": declared}), known, originals)

    def restored(variable: Variable) -> Variable:
        original, values = originals.get(variable.name), listing.table[f"factor/{variable.name}"].dropna()
        if original is None or variable.categories:
            return variable
        if original.categories and not values.isin(range(len(original.categories))).all():
            return variable
        return replace(original, per_frame=original.per_frame and "time" in listing.table)

    names = [variable.name for variable in listing.variables]
    graph = exported.graph.restricted(names) if exported.graph and originals.keys() >= set(names) else None
    variables = tuple(map(restored, listing.variables))
    return replace(listing, variables=variables, graph=graph, seed=exported.seed)


def with_frame_flags(variables: Iterable[Variable], table: pd.DataFrame) -> tuple[Variable, ...]:
    """A variable is per frame if it changes within any clip."""
    if "time" not in table:
        return tuple(variables)
    clips = table.groupby("instance")
    changes = {v: bool((clips[f"factor/{v.name}"].nunique() > 1).any()) for v in variables}
    return tuple(replace(variable, per_frame=per_frame) for variable, per_frame in changes.items())


def _named_variables(labels: pd.DataFrame, options: DataOptions) -> list[str] | None:
    """The columns that the options ask for, or None to take all that look like variables."""
    unnamed = not labels.attrs.get("header", True) or "factor_0" in labels
    if unnamed and not any(name in labels for name in options.variables or ()):
        return None  # --variables and --like give names here, which comes later.
    if unknown := [name for name in options.variables or () if name not in labels]:
        source = labels.attrs.get("source", "the labels")
        raise unknown_name(f"column of {source}", unknown[0], labels.columns)
    if options.variables:
        return list(dict.fromkeys(options.variables))
    names = SCENES.get(options.like)().scm().graph.names if options.like else ()
    return list(names) if names and all(name in labels for name in names) else None


def _fill_roles(table: pd.DataFrame, labels: pd.DataFrame, free: list[str]) -> dict[str, str]:
    """Add index columns to `table`. A name is not enough: a `time` may well be a causal variable."""
    free = [column for column in free if labels[column].notna().any()]
    roles = {}
    for role in MEANINGS:
        column = split_column(labels[free]) if role == "split" else named(free, *ROLES[role])
        if column is None or (role in table and role != "split"):
            continue
        cells = labels[column]
        levels = cells.nunique()
        repeats = "instance" in table and table["instance"].duplicated().any()
        is_index = {"instance": True, "pair": levels == 2 and repeats, "time": False}
        if role == "split":
            table[role] = _splits(labels, column)
        elif is_index.get(role, is_discrete(cells) and levels <= MOST_LEVELS):
            table[role] = numbered(labels, column)
        elif role == "pair" and not repeats and (cells.value_counts() == 2).all():
            table["instance"] = numbered(labels, column)
            table[role] = table.groupby("instance").cumcount()
        elif role == "time" and (repeats or (plain_name(column) in FRAME_NAMES and "instance" not in table)):
            if not _fill_time(table, labels, column, bool(repeats)):
                continue
        else:
            continue
        roles[column] = role
        keep_as_written(table, role, cells)
    return roles


def keep_as_written(table: pd.DataFrame, role: str, cells: pd.Series) -> None:
    """Index columns count from 0, but codes must join the user's table on its own ids and frame numbers."""
    if role in ("instance", "view") or plain_name(cells.name) in FRAME_NAMES:
        table[f"given_{role}"] = (cells if cells.dtype.kind in "iuf" else cells.map(label)).to_numpy()


def _fill_time(table: pd.DataFrame, labels: pd.DataFrame, column: str, clips: bool) -> bool:
    if labels[column].dtype.kind not in "iuf" or labels[column].isna().any():
        return False
    keys = table.filter(["instance", "view"]).assign(time=to_numbers(labels, column))
    if keys.duplicated().any():
        if not clips or "split" not in table or keys.assign(split=table["split"]).duplicated().any():
            return False
        # Each split counts its episodes from the start.
        table["instance"] = keys["instance"] = table.groupby(["split", "instance"]).ngroup()
    order = (keys.groupby("instance") if clips else keys)["time"].rank(method="dense")
    if order.max() < 2:
        return False
    table["time"] = order.astype(np.int64) - 1
    return True


def _splits(labels: pd.DataFrame, column: str) -> np.ndarray:
    splits = labels[column].map(label).str.lower().map(SPLIT_NAMES)
    if splits.isna().any():
        row = int(splits.isna().argmax())
        cell = labels[column].iloc[row]
        problem = "is empty" if pd.isna(cell) else f"holds {label(cell)!r}"
        raise CrlkitError(
            f"{place(labels, labels.index[row], column)} {problem}. Write train, validation or test."
        )
    return splits.to_numpy(object)


def _flags(labels: pd.DataFrame, column: str) -> np.ndarray:
    flags = labels[column].map(lambda cell: False if pd.isna(cell) else FLAGS.get(label(cell).lower()))
    if flags.isna().any():
        row = int(flags.isna().argmax())
        raise CrlkitError(
            f"{place(labels, labels.index[row], column)} holds {label(labels[column].iloc[row])!r}. Write 1 "
            "where the variable was intervened on, and 0 elsewhere."
        )
    return flags.to_numpy(bool)


def numbered(labels: pd.DataFrame, column: str) -> np.ndarray:
    """A column's values as integers from 0."""
    cells = labels[column]
    if cells.isna().any():
        raise CrlkitError(
            f"{place(labels, labels.index[cells.isna().argmax()], column)} is empty. Fill it in; or, if the "
            "column is a variable, name it in --variables."
        )
    if cells.dtype.kind in "biuf":
        return pd.factorize(cells, sort=True)[0]
    check_spellings(labels, column, cells := cells.map(label))
    order = sorted(cells.unique(), key=lambda text: (text.lower() not in BASELINES, text))
    return pd.Index(order).get_indexer(cells)
