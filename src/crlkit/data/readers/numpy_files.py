"""An .npz or HDF5 file of observations and factors, a folder of one a split, or an .npy with --labels."""

from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from crlkit.core.errors import CrlkitError
from crlkit.core.graph import Graph
from crlkit.data.labelling import placeholder_names, renamed_graph
from crlkit.data.media.arrays import HDF5, Stack, array_keys, array_observations, read_array
from crlkit.data.media.decoding import Observations, Vectors
from crlkit.data.readers.base import Listing, Reader, check_row_count
from crlkit.data.readers.label_columns import LABEL_OPTIONS, listing_of
from crlkit.data.splits import SPLIT_NAMES
from crlkit.tables.files import read_table
from crlkit.tables.split_files import split_files, with_split_beside

OBSERVATION_KEYS = ("observations", "images", "imgs", "image", "vectors", "x", "data")
FACTOR_KEYS = ("factors", "labels", "latents", "latents_values", "z", "y")
NAME_KEYS = ("names", "factor_names", "variables", "keys")


class NumpyFiles(Reader):
    name = "numpy-files"
    title = "NumPy arrays"
    may_overlook_labels = True
    generality = 7
    uses = LABEL_OPTIONS

    @cached_property
    def paths(self) -> list[Path]:
        if self.source.path.is_file():
            return [self.source.path] if self.source.ending(".npz", ".npy", *HDF5) else []
        files = self.source.ending(".npz", *HDF5) or self.source.ending("observations.npy")
        paths = [self.source.folder / file for file in files if "/" not in file]
        if self.source.pictures:
            return []
        return paths if len(paths) == 1 else [path for path in paths if path.stem.lower() in SPLIT_NAMES]

    def recognises(self) -> bool:
        return bool(self.paths)

    def inputs(self) -> list[str]:
        return [path.name for path in self.paths]

    def label_inputs(self) -> list[str]:
        """A folder's `observations.npy` goes with its `labels.csv`, as `crlkit sample` writes them."""
        beside = self.inputs() == ["observations.npy"] and "labels.csv" in self.source.files
        tables = [*super().label_inputs()] or [str(self.source.folder / "labels.csv")] * beside
        return [*tables, *(str(path) for table in tables for path in split_files(Path(table)))]

    def read(self) -> Listing:
        stacks = [_observations(path) for path in self.paths]
        counts = [stack.shape[0] for stack in stacks]
        if not (self.options.samples or self.options.stride or self.options.length):
            check_row_count(sum(counts), self.source.location)
        known = pd.DataFrame({"_row": np.arange(sum(counts))})
        if len(self.paths) > 1:
            known["split"] = np.repeat([SPLIT_NAMES[path.stem.lower()] for path in self.paths], counts)
        notes: list[str] = []
        if tables := self.label_inputs():
            labels = with_split_beside(read_table(self.options.labels or tables[0]), notes)
        else:
            parts = [_labels(path, stack) for path, stack in zip(self.paths, stacks, strict=True)]
            labels = pd.concat(parts, ignore_index=True)
            labels.attrs = {"source": self.source.location}
        listing = listing_of_rows(labels, known, self)
        listing = replace(listing, notes=(*notes, *listing.notes))
        key = _keys(self.paths[0]).get("graph")
        names = [variable.name for variable in listing.variables]
        return replace(listing, graph=self._graph(key, names, labels)) if key else listing

    def _graph(self, key: str, names: list[str], labels: pd.DataFrame) -> Graph | None:
        """The file's graph over `names`, which --variables may have chosen or be about to replace."""
        read, given = partial(_read_graph, self.paths[0], key), self.options.variables
        if not given:
            return read(names)
        if not set(given) & set(names):
            return renamed_graph(read(list(given)), names) if len(given) == len(names) else None
        try:
            every = listing_of(labels, self.options.model_copy(update={"variables": None})).variables
        except CrlkitError:  # In a column that was not chosen.
            return None
        graph = read([variable.name for variable in every])
        return graph.restricted(names) if set(names) <= set(graph.names) else None

    def observations(self, table: pd.DataFrame) -> Observations | Vectors:
        return array_observations(Stack.joined([_observations(path) for path in self.paths]), table)


def listing_of_rows(labels: pd.DataFrame, known: pd.DataFrame, reader: Reader) -> Listing:
    """Labels that belong to observations by position."""
    if len(labels) != len(known):
        raise CrlkitError(
            f"There are {len(known):,} observations but {len(labels):,} rows of labels in "
            f"{labels.attrs['source']}. Give one row for each, in the same order."
        )
    return listing_of(labels, reader.options, known)


def factor_frame(factors: Any, name: str, names: list[str] | None = None) -> pd.DataFrame:
    """Factors as columns, under placeholder names unless they have their own."""
    factors = factors[:, None] if factors.ndim == 1 else factors
    if factors.ndim != 2 or (names and len(names) != factors.shape[1]):
        raise CrlkitError(
            f"{name} has shape {factors.shape}. It must be (rows, {len(names or ()) or 'variables'})."
        )
    return pd.DataFrame(factors, columns=names or placeholder_names(factors.shape[1]))


def _keys(path: Path) -> dict[str, str]:
    return {key.lower(): key for key in array_keys(path)} if path.suffix.lower() != ".npy" else {}


def _observations(path: Path) -> Stack:
    if path.suffix.lower() == ".npy":
        return Stack.in_file(path)
    keys = _keys(path)
    named = (Stack.in_file(path, keys[key]) for key in OBSERVATION_KEYS if key in keys)
    if found := next((stack for stack in named if len(stack.shape) > 1), None):
        return found
    others = (Stack.in_file(path, key) for key in keys.values())
    pictures = [stack for stack in others if len(stack.shape) > 2]
    if len(pictures) != 1:
        raise CrlkitError(
            f"Cannot tell which array of {path} holds the observations: it has "
            f"{', '.join(keys.values()) or 'none'}. Save them as `observations`, and the labels as `factors`."
        )
    return pictures[0]


def _labels(path: Path, observations: Stack) -> pd.DataFrame:
    """The matrix of factors, and every array with one value for each row as a further column."""
    keys = {lower: key for lower, key in _keys(path).items() if f"{path}:{key}" != observations.name}
    rows = observations.shape[0]
    names = next(
        (read_array(path, keys.pop(key)).astype(str).tolist() for key in NAME_KEYS if key in keys), None
    )
    keys.pop("graph", None)
    matrix = next((key for key in FACTOR_KEYS if key in keys and key not in ("z", "y")), None)
    if matrix is None:
        matrices = [key for key in keys if len(Stack.in_file(path, keys[key]).shape) == 2]
        matrix = next((key for key in matrices if key in FACTOR_KEYS or len(matrices) == 1), None)
    labels = pd.DataFrame(index=range(rows))
    if matrix:
        labels = factor_frame(read_array(path, keys[matrix]), f"{path}:{keys.pop(matrix)}", names)
        if len(labels) != rows:
            raise CrlkitError(
                f"{path} has {rows:,} observations but {len(labels):,} rows of {matrix}. Make them agree."
            )
    for key in keys.values():
        # Data sets often carry a pickled `metadata`, which need not stop the rest from loading.
        if key != "metadata" and (stack := Stack.in_file(path, key)).shape == (rows,):
            labels[key] = stack.whole().astype(str) if stack.dtype.kind in "SO" else stack.whole()
    return labels


def _read_graph(path: Path, key: str, names: list[str]) -> Graph:
    graph = read_array(path, key)
    if graph.dtype.kind == "U" and graph.ndim < 2 and all("->" in edge for edge in graph.ravel()):
        return Graph.parse(", ".join(graph.ravel()), names)
    if graph.shape != (len(names),) * 2 or graph.dtype.kind not in "biuf":
        raise CrlkitError(
            f'{path}:{key} must be text such as "a->b, a->c", or a {len(names)}×{len(names)} matrix '
            "whose rows are causes."
        )
    return Graph.of(names, [(names[parent], names[child]) for parent, child in np.argwhere(graph)])
