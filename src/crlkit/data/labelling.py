"""The options that rename, choose and type variables. They never touch an observation, so need no import."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from crlkit.core.errors import CrlkitError, unknown_name
from crlkit.core.graph import Graph
from crlkit.core.variables import Variable
from crlkit.data.dataset import INDEX_COLUMNS, Dataset
from crlkit.data.options import DataOptions
from crlkit.data.splits import regrouped
from crlkit.scenes.base import SCENES
from crlkit.tables.cells import is_number
from crlkit.tables.columns import label
from crlkit.tables.graphs import read_graph
from crlkit.tables.kinds import declared_kinds, with_period

MAX_VARIABLES = 1000
MAX_CATEGORIES = 1000


def placeholder_names(count: int) -> tuple[str, ...]:
    """For labels that come without names."""
    return tuple(f"factor_{index}" for index in range(count))


def renamed_graph(graph: Graph, names: Sequence[str]) -> Graph:
    new = dict(zip(graph.names, names, strict=True))
    return Graph.of(names, ((new[parent], new[child], lag) for parent, child, lag in graph.edges))


def check_variable_count(count: int) -> None:
    if count > MAX_VARIABLES:
        raise CrlkitError(
            f"The data has {count:,} variables, over the limit of {MAX_VARIABLES:,}. "
            "Choose some with --variables."
        )


def labelled(data: Dataset, options: DataOptions) -> Dataset:
    """Apply `--like`, `--variables`, `--groups`, `--categorical`, `--circular` and `--graph`."""
    for flag in ("like", "variables"):
        if getattr(options, flag) and not data.names:
            raise CrlkitError(
                f"--{flag} names labels, but {data.description.source} has none. Add a table with a "
                "column of file names (--labels FILE)."
            )
    if options.like:
        data = _like(data, options.like, options.variables)
    elif options.variables and _is_unnamed(data) and not set(options.variables) & set(data.names):
        data = _renamed(data, options.variables, "--variables")
    if options.groups:
        data = _grouped(data, options.groups)
    if options.variables:
        data = _chosen(data, options.variables)
    check_variable_count(len(data.names))
    categorical, periods = declared_kinds(data.names, options.categorical, options.circular)
    for name in sorted(categorical):
        data = as_categorical(data, name)
    if variable := next((v for v in data.variables if len(v.categories) > MAX_CATEGORIES), None):
        raise CrlkitError(
            f"{variable.name} has {len(variable.categories):,} categories, over the limit of "
            f"{MAX_CATEGORIES:,}. Leave it out of --categorical or --variables."
        )
    for name, period in periods.items():
        data = _as_circular(data, name, period)
    if options.graph is not None:
        data = _described(data, graph=read_graph(options.graph, data.names))
    return data


def as_categorical(data: Dataset, name: str) -> Dataset:
    variable = _variable(data, name, "--categorical")
    if variable.kind == "categorical":
        return data
    positions, values = pd.factorize(data.table[f"factor/{name}"], sort=True)
    categories = tuple(map(label, values))
    table = data.table.assign(**{f"factor/{name}": np.where(positions < 0, np.nan, positions)})
    # The stored values are no longer those that the scene draws from.
    data = _described(replace(data, table=table), scene=None)
    return _retyped(data, replace(variable, kind="categorical", categories=categories))


def _as_number(data: Dataset, name: str, flag: str) -> Dataset:
    """Undo the guess that two numbers are categories."""
    variable = _variable(data, name, flag)
    if len(variable.categories) != 2 or not all(map(is_number, variable.categories)):
        return data
    values = data.table[f"factor/{name}"].map(dict(enumerate(map(float, variable.categories))))
    data = replace(data, table=data.table.assign(**{f"factor/{name}": values}))
    return _retyped(data, replace(variable, kind="continuous", categories=()))


def _as_circular(data: Dataset, name: str, period: float | None) -> Dataset:
    data = _as_number(data, name, "--circular")
    variable = _variable(data, name, "--circular")
    if variable.kind == "categorical":
        raise CrlkitError(f"{name} is categorical, so it cannot be circular. Drop it from --circular.")
    period = period or (variable.period if variable.kind == "circular" else None)
    period = with_period(name, period, data.table[f"factor/{name}"].to_numpy()).period
    return _retyped(data, replace(variable, kind="circular", period=period))


def _like(data: Dataset, reference: str, chosen: Sequence[str] | None) -> Dataset:
    scm = SCENES.get(reference)().scm()
    if _is_unnamed(data):
        data = _renamed(data, scm.graph.names, f"--like {reference}")
    if name := next((name for name in chosen or scm.graph.names if name not in data.names), None):
        raise CrlkitError(
            f"--like {reference} needs a variable {name!r}, but the data has {', '.join(data.names)}. "
            "Rename its columns, or give --graph instead."
        )
    shared = [variable for variable in scm.variables if variable.name in data.names]
    for variable in shared:
        if variable.kind == "categorical":
            data = as_categorical(data, variable.name)
            continue
        data = _as_number(data, variable.name, "--like")
        if _variable(data, variable.name, "--like").kind == "continuous":
            data = _retyped(data, replace(variable, per_frame=variable.per_frame and "time" in data.table))
    names = [variable.name for variable in shared]
    extra = [name for name in chosen or () if name not in names]
    graph = Graph.of(names + extra, scm.graph.restricted(names).edges)
    return _described(_chosen(data, names + extra), graph=graph)


def _grouped(data: Dataset, name: str) -> Dataset:
    # Rows keep `label/` columns that are not variables, such as a patient or a well.
    columns = {column: column for column in INDEX_COLUMNS if column in data.table}
    columns |= {c.partition("/")[2]: c for c in data.table if c.startswith(("factor/", "label/"))}
    if name not in columns:
        raise unknown_name("column for --groups", name, columns)
    return replace(data, table=regrouped(data.table, data.table[columns[name]], name))


def _renamed(data: Dataset, names: Sequence[str], flag: str) -> Dataset:
    if len(names) != len(data.names):
        raise CrlkitError(
            f"{flag} gives {len(names)} names ({', '.join(names)}), but the data has {len(data.names)} "
            "labels. Give one name for each."
        )
    _check_distinct(names)
    columns = {f"factor/{old}": f"factor/{new}" for old, new in zip(data.names, names, strict=True)}
    variables = tuple(replace(v, name=name) for v, name in zip(data.variables, names, strict=True))
    graph = data.graph and renamed_graph(data.graph, names)
    return _described(
        replace(data, table=data.table.rename(columns=columns)), variables=variables, graph=graph
    )


def _chosen(data: Dataset, names: Sequence[str]) -> Dataset:
    _check_distinct(names)
    variables = tuple(_variable(data, name, "--variables") for name in names)
    dropped = {f"factor/{name}": f"label/{name}" for name in data.names if name not in names}
    return _described(
        replace(data, table=data.table.rename(columns=dropped)),
        variables=variables,
        graph=data.graph and data.graph.restricted(names),
    )


def _check_distinct(names: Sequence[str]) -> None:
    if name := next((name for position, name in enumerate(names) if name in names[:position]), None):
        raise CrlkitError(f"--variables names {name!r} twice. Give each name once.")


def _is_unnamed(data: Dataset) -> bool:
    return data.names == placeholder_names(len(data.names))


def _variable(data: Dataset, name: str, flag: str) -> Variable:
    if name not in data.names:
        raise unknown_name(f"variable for {flag}", name, data.names)
    return data.variables[data.names.index(name)]


def _retyped(data: Dataset, variable: Variable) -> Dataset:
    return _described(
        data, variables=tuple(variable if v.name == variable.name else v for v in data.variables)
    )


def _described(data: Dataset, **changes: object) -> Dataset:
    return replace(data, description=replace(data.description, **changes))  # type: ignore[arg-type]
