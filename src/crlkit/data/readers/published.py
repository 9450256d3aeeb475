"""The listing of a public data set, whose publisher says what kind each label is."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from crlkit.core.errors import CrlkitError
from crlkit.core.variables import Variable
from crlkit.data.media.arrays import HDF5, Stack, array_keys, array_observations
from crlkit.data.media.decoding import Observations, Vectors
from crlkit.data.options import DataOptions
from crlkit.data.readers.base import Listing, Reader, chosen_subset
from crlkit.tables.columns import label

MAX_CANDIDATES = 50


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


class ArrayFile(Reader):
    """A public data set in one .npz or HDF5 file, which is given itself or as its folder."""

    uses = frozenset({"variables", "subset"})

    @abstractmethod
    def picture_keys(self, path: Path, keys: set[str]) -> list[str]:
        """The arrays that hold the pictures, in order, or none if the file is something else."""

    @cached_property
    def _candidates(self) -> dict[str, tuple[Path, list[str]]]:
        found = {}
        files = [file for file in self.source.ending(".npz", *HDF5) if "/" not in file]
        for path in (self.source.folder / file for file in files[:MAX_CANDIDATES]):
            with suppress(CrlkitError):  # The general reader of arrays names a damaged file.
                if keys := self.picture_keys(path, set(array_keys(path))):
                    found[path.stem.lower()] = path, keys
        return found

    @cached_property
    def path(self) -> Path:
        return chosen_subset(self._candidates, self.options, self.source)[0]

    @cached_property
    def stacks(self) -> list[Stack]:
        return [Stack.in_file(self.path, key) for key in self._candidates[self.path.stem.lower()][1]]

    def recognises(self) -> bool:
        return bool(self._candidates)

    def inputs(self) -> list[str]:
        return [self.path.name]

    def numbered_rows(self, labels: pd.DataFrame) -> pd.DataFrame:
        pictures = sum(stack.shape[0] for stack in self.stacks)
        if pictures != len(labels):
            raise CrlkitError(
                f"{self.path} has {pictures:,} pictures but {len(labels):,} labels. Download it again."
            )
        return pd.DataFrame({"_row": np.arange(pictures)})

    def observations(self, table: pd.DataFrame) -> Observations | Vectors:
        return array_observations(Stack.joined(self.stacks), table)
