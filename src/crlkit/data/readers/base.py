"""What every reader provides. A new layout is one new file in this folder."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import numpy as np
import pandas as pd

from crlkit.core.arrays import split_key
from crlkit.core.discovery import Registry
from crlkit.core.errors import CrlkitError, unknown_name
from crlkit.core.graph import Graph
from crlkit.core.variables import Variable
from crlkit.data.media.decoding import Observations, Vectors, picture_observations
from crlkit.data.media.folders import find_files, paths_in, stamp_files
from crlkit.data.media.formats import SUFFIXES
from crlkit.data.options import DataOptions

T = TypeVar("T")

HUB = "hf://"
MAX_ROWS = 5_000_000


@dataclass(frozen=True)
class Source:
    """A file, a folder or a hub address. It is listed once, however many readers look at it."""

    location: str
    chosen: tuple[str, ...] = ()
    """The folder's files that count, if not all do."""

    @property
    def path(self) -> Path:
        return Path(self.location)

    @cached_property
    def folder(self) -> Path:
        """What `files` are relative to."""
        return self.path if self.path.is_dir() else self.path.parent

    @cached_property
    def files(self) -> list[str]:
        if self.location.startswith(HUB):
            return []
        if self.chosen:
            return list(self.chosen)
        return find_files(self.path) if self.path.is_dir() else [self.path.name]

    def ending(self, *suffixes: str) -> list[str]:
        if not any(suffix.rpartition(".")[2] in self._suffixes for suffix in suffixes):
            return []
        return [file for file in self.files if file.lower().endswith(suffixes)]

    @cached_property
    def _suffixes(self) -> set[str]:
        return {file.rpartition(".")[2].lower() for file in self.files}

    @cached_property
    def pictures(self) -> list[str]:
        return self.ending(*SUFFIXES)


@dataclass(frozen=True)
class Listing:
    """The rows of a source, before anything is decoded.

    `table` has the columns of a `Dataset`. `file` and `instance` default to the row's number, and `split` is
    given only if the source has one. Columns that start with `_` are the reader's own, and are not stored.
    """

    table: pd.DataFrame
    variables: tuple[Variable, ...] = ()
    graph: Graph | None = None
    notes: tuple[str, ...] = ()
    scene: dict[str, Any] | None = None
    seed: int = 0
    """Of the splits that are drawn."""


class Reader(ABC):
    """One layout of files."""

    name: ClassVar[str]
    title: ClassVar[str]
    """Completes "Reading PATH as ..."."""
    generality: ClassVar[int] = 0
    """Readers are asked in this order, so a general layout yields to a particular one."""
    uses: ClassVar[frozenset[str]] = frozenset()
    """The options that `read` looks at, which key the cache of its listing."""
    may_overlook_labels: ClassVar[bool] = False
    """Whether other files that look like labels are worth naming. A fixed layout knows all of its own."""

    def __init__(self, source: Source, options: DataOptions) -> None:
        self.source, self.options = source, options

    @abstractmethod
    def recognises(self) -> bool:
        """Whether the source has this layout. Called on every load, so it must be quick."""

    @abstractmethod
    def read(self) -> Listing: ...

    def inputs(self) -> Iterable[str]:
        """The files that the data is made from, relative to the source's folder or absolute."""
        return self.source.files

    def label_inputs(self) -> Iterable[str]:
        """Further files that hold only labels. Editing one does not decode the observations again."""
        return [split_key(self.options.labels)[0].as_posix()] if self.options.labels else []

    def stamp(self) -> str:
        """Changes whenever the observations may have."""
        return stamp_files(self.source.folder, self.inputs())

    def observations(self, table: pd.DataFrame) -> Observations | Vectors:
        """The observations of the listed rows that were kept. By default `file` names a picture."""
        files, folder = table["file"].tolist(), self.source.folder
        places = table["_place"].tolist() if "_place" in table else [""] * len(files)
        paths = paths_in(folder, files)
        named = [
            (path, f"{path} ({place})" if place else path) for path, place in zip(paths, places, strict=True)
        ]
        return picture_observations(named)


def factor_columns(names: Iterable[str], values: Any, kind: str = "factor") -> dict[str, Any]:
    """The columns of a table for (rows, variables) values."""
    values = np.asarray(values, bool if kind == "target" else np.float64)
    return {f"{kind}/{name}": column for name, column in zip(names, values.T, strict=True)}


def chosen_subset(parts: Mapping[str, T], options: DataOptions, source: Source) -> T:
    """The part of a public data set that `--subset` names, which a source of one part can do without."""
    if options.subset is None and len(parts) > 1:
        raise CrlkitError(f"{source.location} holds {', '.join(parts)}. Choose one with --subset.")
    name = (options.subset or next(iter(parts))).lower()
    if name not in parts:
        raise unknown_name("subset", options.subset, parts)
    return parts[name]


def check_row_count(rows: int, location: str) -> None:
    if rows > MAX_ROWS:
        raise CrlkitError(f"{location} has {rows:,} rows, over the limit of {MAX_ROWS:,}. Use --samples.")


def csv_columns(path: Path) -> list[str]:
    """The header of a table that a program wrote, without reading the rest."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return [name.strip('"') for name in file.readline(2**16).strip().split(",")]


def table_key(table: pd.DataFrame) -> str:
    """A key of a table's column names, index and values."""
    rows = pd.util.hash_pandas_object(table, categorize=False).to_numpy()
    return hashlib.sha256(repr(list(table)).encode() + rows.tobytes()).hexdigest()[:16]


READERS = Registry("reader", "crlkit.data.readers", Reader)  # type: ignore[type-abstract]
