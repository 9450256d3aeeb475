"""Data given in Python: arrays, tensors and data frames, or a PyTorch or Hugging Face data set."""

from collections.abc import Mapping
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from crlkit.core.arrays import to_array
from crlkit.core.errors import CrlkitError
from crlkit.core.files import digest
from crlkit.data.media.arrays import Stack, array_observations, content_key
from crlkit.data.media.decoding import Observations, Vectors, streamed_observations
from crlkit.data.options import DataOptions
from crlkit.data.readers.base import Listing, Reader, Source, table_key
from crlkit.data.readers.hugging_face import HuggingFace
from crlkit.data.readers.label_columns import LABEL_OPTIONS
from crlkit.data.readers.numpy_files import factor_frame, listing_of_rows
from crlkit.data.readers.torch_dataset import Spool, label_frame, spooled


class InMemory(Reader):
    """It has no `name`, so no path is ever offered to it."""

    title = "arrays in memory"
    uses = LABEL_OPTIONS - {"labels"}

    def __init__(self, content: Stack | Spool, labels: pd.DataFrame, options: DataOptions) -> None:
        self.content, self.labels = content, labels
        self.labels.attrs = {"source": "the factors"}
        key = content.key if isinstance(content, Spool) else content_key(content)
        super().__init__(Source(digest(key, table_key(labels), options.categorical)), options)

    def recognises(self) -> bool:
        return False

    def stamp(self) -> str:
        return self.source.location

    def read(self) -> Listing:
        rows = len(self.content.forms) if isinstance(self.content, Spool) else self.content.shape[0]
        labels = self.labels if len(self.labels.columns) else pd.DataFrame(index=range(rows))
        return listing_of_rows(labels, pd.DataFrame({"_row": np.arange(rows)}), self)

    def observations(self, table: pd.DataFrame) -> Observations | Vectors:
        content, wanted = self.content, table["_row"].to_numpy()
        if isinstance(content, Stack):
            return array_observations(content, table)
        if stack := content.stack():
            return array_observations(stack, table)
        return streamed_observations(len(wanted), lambda positions: content.pictures(wanted[positions]))


class LoadedHuggingFace(HuggingFace):
    def __init__(self, dataset: Any, options: DataOptions) -> None:
        self._given = dict(dataset) if isinstance(dataset, Mapping) else {"train": dataset}
        if not all(hasattr(split, "_fingerprint") for split in self._given.values()):
            raise CrlkitError("A streamed data set cannot be imported. Load it without streaming=True.")
        super().__init__(Source(digest({str(n): s._fingerprint for n, s in self._given.items()})), options)

    def stamp(self) -> str:
        return self.source.location

    def load(self) -> dict[str, Any]:
        return self._given


def reader_of(source: Any, options: DataOptions) -> Reader:
    kinds = {f"{kind.__module__.partition('.')[0]}.{kind.__name__}" for kind in type(source).__mro__}
    if any(kind.startswith("datasets.") and "Dataset" in kind for kind in kinds) and hasattr(
        source, "cast_column"
    ):
        return LoadedHuggingFace(source, options)
    if "torch.DataLoader" in kinds:
        return reader_of(source.dataset, options)
    if type(source).__name__ == "TensorDataset":
        content: Stack | Spool = _stack(source.tensors[0])
        columns = [c for part in source.tensors[1:] for c in _as_array(part).reshape(len(source), -1).T]
        labels = label_frame(pd.DataFrame(dict(enumerate(columns))), source)
    elif "torch.Dataset" in kinds or _is_indexed(source):
        content, labels = spooled(source)
    else:
        observations, factors = source if isinstance(source, tuple) and len(source) == 2 else (source, None)
        is_list = isinstance(observations, list) and observations
        one_by_one = is_list and (
            isinstance(observations[0], Image.Image | str | PathLike) or _differ(observations)
        )
        return InMemory(
            spooled(observations)[0] if one_by_one else _stack(observations), _frame(factors), options
        )
    if list(labels) == ["label"] and labels["label"].dtype.kind != "f":
        options = options.model_copy(update={"categorical": (*options.categorical, "label")})
    return InMemory(content, labels, options)


def _is_indexed(source: Any) -> bool:
    """PyTorch takes any object with a length and items for a data set."""
    is_array = hasattr(source, "shape") or isinstance(source, tuple | Mapping)
    if is_array or not (hasattr(source, "__len__") and hasattr(source, "__getitem__")):
        return False
    if not isinstance(source, list) or not source:
        return not isinstance(source, list)
    return isinstance(source[0], Mapping) or (isinstance(source[0], tuple) and not np.isscalar(source[0][0]))


def _differ(observations: list[Any]) -> bool:
    return len({tuple(getattr(observation, "shape", ())) for observation in observations}) > 1


def _frame(factors: Any) -> pd.DataFrame:
    if factors is None or isinstance(factors, pd.DataFrame | pd.Series | Mapping):
        return pd.DataFrame(factors).rename(columns=str)
    return factor_frame(_as_array(factors), "The array of factors")


def _stack(observations: Any) -> Stack:
    return Stack.of(_as_array(observations), "the array of observations")


def _as_array(value: Any) -> np.ndarray:
    array = to_array(value, "the arrays")
    if not array.ndim:
        raise CrlkitError(
            f"Cannot load data from this {type(value).__name__}. Give a path, a scene, a PyTorch Dataset, or "
            "(observations, factors) as arrays whose rows all have one shape."
        )
    return array
