"""`(observations, factors)` given in Python, as arrays, tensors or a data frame."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from crlkit.core.arrays import to_array
from crlkit.core.errors import CrlkitError
from crlkit.core.files import digest
from crlkit.data.label_tables import LABEL_OPTIONS
from crlkit.data.media.arrays import Stack, array_observations, content_key
from crlkit.data.media.decoding import Observations, Vectors
from crlkit.data.options import DataOptions
from crlkit.data.readers.base import Listing, Reader, Source, table_key
from crlkit.data.readers.numpy_files import factor_frame, listing_of_rows


class InMemory(Reader):
    """It has no `name`, so no path is ever offered to it."""

    title = "arrays in memory"
    uses = LABEL_OPTIONS - {"labels"}

    def __init__(self, arrays: Any, options: DataOptions) -> None:
        observations, factors = arrays if isinstance(arrays, tuple) and len(arrays) == 2 else (arrays, None)
        self.stack = Stack.of(_as_array(observations), "the array of observations")
        if isinstance(factors, pd.DataFrame | pd.Series | Mapping):
            self.labels = pd.DataFrame(factors).rename(columns=str)
        elif factors is None:
            self.labels = pd.DataFrame(index=range(self.stack.shape[0]))
        else:
            self.labels = factor_frame(_as_array(factors), "The array of factors")
        self.labels.attrs = {"source": "the factors"}
        super().__init__(Source(digest(content_key(self.stack), table_key(self.labels))), options)

    def recognises(self) -> bool:
        return False

    def stamp(self) -> str:
        return self.source.location

    def read(self) -> Listing:
        return listing_of_rows(self.labels, pd.DataFrame({"_row": np.arange(self.stack.shape[0])}), self)

    def observations(self, table: pd.DataFrame) -> Observations | Vectors:
        return array_observations(self.stack, table)


def _as_array(value: Any) -> np.ndarray:
    array = to_array(value, "the arrays")
    if not array.ndim:
        raise CrlkitError(
            f"Cannot load data from this {type(value).__name__}. Give a path, a scene, or "
            "(observations, factors) as arrays whose rows all have one shape."
        )
    return array
