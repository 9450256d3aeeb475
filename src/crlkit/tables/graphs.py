"""Causal graphs that are given as tables: an adjacency matrix, or a list of edges."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from crlkit.core.arrays import ARRAY_SUFFIXES, read_array, split_key
from crlkit.core.errors import CrlkitError, unknown_name
from crlkit.core.graph import ARROW, Edge, Graph
from crlkit.tables.columns import label, to_numbers
from crlkit.tables.files import TABLE_SUFFIXES, TEXT_SUFFIXES, read_table
from crlkit.tables.roles import named

CAUSES = ("from", "source", "cause", "parent", "src")
EFFECTS = ("to", "target", "effect", "child", "dst")


def read_graph(source: str | Path, names: Sequence[str]) -> Graph:
    """What `Graph.parse` reads, or a table whose rows are causes and whose columns are effects."""
    if ARROW.search(str(source)):
        return Graph.parse(source, names)
    file = split_key(source)[0]
    suffix = file.suffix.lower()
    if suffix in ARRAY_SUFFIXES:
        return _unnamed(read_array(source), names, file)
    if suffix not in TABLE_SUFFIXES or not file.is_file():
        return Graph.parse(source, names)
    if suffix in TEXT_SUFFIXES:
        text = file.read_text(encoding="utf-8", errors="replace")
        if ARROW.search(text) or not text.strip():
            return Graph.parse(source, names)
    table = read_table(source)
    if (
        (cause := named(table, *CAUSES))
        and (effect := named(table, *EFFECTS))
        and table[effect].dtype.kind == "O"
    ):
        pairs = zip(table[cause].map(label), table[effect].map(label), strict=True)
        return Graph.of(names, [Edge.between(*pair) for pair in pairs])
    return _adjacency(table, names, file)


def _adjacency(table: pd.DataFrame, names: Sequence[str], file: Path) -> Graph:
    causes = None
    if table.shape[1] == len(table) + 1 or table.iloc[:, 0].dtype.kind == "O":
        causes, table = table.iloc[:, 0].map(label).tolist(), table.iloc[:, 1:]
    remedy = " An adjacency table holds 1 where the row causes the column, and 0 elsewhere."
    matrix = np.array([np.nan_to_num(to_numbers(table, name, remedy)) for name in table]).T
    effects = list(table.columns)
    if not table.attrs["header"] or effects == [str(position) for position in range(len(effects))]:
        return _unnamed(matrix, names, file)
    if causes is None or causes == [str(position) for position in range(len(causes))]:
        causes = effects
    if sorted(causes) != sorted(effects) or len(causes) != len(matrix):
        raise CrlkitError(
            f"{file} is no adjacency table: its rows and its columns must name the same variables.{remedy}"
        )
    if missing := [name for name in names if name not in effects]:
        raise unknown_name(f"variable in {file}", missing[0], effects)
    # A published graph often has more variables than are used.
    return _graph(matrix, causes, effects).restricted(names)


def _unnamed(matrix: np.ndarray, names: Sequence[str], file: Path) -> Graph:
    if matrix.shape != (len(names),) * 2 or matrix.dtype.kind not in "biuf":
        raise CrlkitError(
            f'{file} holds no edge such as "a->b", and no {len(names)}×{len(names)} matrix whose rows are '
            f"causes, in the order {', '.join(names)}."
        )
    return _graph(matrix, names, names)


def _graph(matrix: np.ndarray, causes: Sequence[str], effects: Sequence[str]) -> Graph:
    return Graph.of(effects, [(causes[row], effects[column]) for row, column in np.argwhere(matrix)])
