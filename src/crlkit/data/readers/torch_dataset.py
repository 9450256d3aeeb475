"""A PyTorch Dataset, or anything else that gives its observations one by one."""

import hashlib
import math
import os
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image

from crlkit.core.arrays import to_array
from crlkit.core.errors import CrlkitError
from crlkit.core.files import cache_folder
from crlkit.core.progress import progress
from crlkit.data.labelling import placeholder_names
from crlkit.data.media.arrays import Stack, channels_last
from crlkit.data.media.formats import read_values
from crlkit.data.readers.base import MAX_ROWS

OBSERVATION_KEYS = ("image", "img", "pixel_values", "observation", "x", "input", "data")
MAX_UNNAMED_CLASSES = 100


@dataclass(frozen=True)
class Spool:
    """Observations in a temporary file. Items may be random or dear to make, so each is asked for once."""

    file: IO[bytes]
    forms: list[tuple[tuple[int, ...], np.dtype[Any]]]
    key: str

    def stack(self) -> Stack | None:
        """As one array, if they agree in shape and type."""
        if len(set(self.forms)) > 1:
            return None
        (shape, dtype), rows = self.forms[0], len(self.forms)
        return Stack.in_stream(self.file, (rows, *shape), dtype, "the data set")

    def pictures(self, rows: NDArray[np.int64]) -> Iterator[tuple[NDArray[Any], str]]:
        starts = np.cumsum([0, *(math.prod(shape) * dtype.itemsize for shape, dtype in self.forms)])
        for row in rows.tolist():
            self.file.seek(starts[row])
            (shape, dtype), name = self.forms[row], f"item {row}"
            picture = np.frombuffer(self.file.read(starts[row + 1] - starts[row]), dtype).reshape(1, *shape)
            if len(shape) not in (2, 3):
                raise CrlkitError(f"The shape of {name} is {shape}, unlike others. Make them agree.")
            yield channels_last(picture, name)[0], name


def spooled(dataset: Any) -> tuple[Spool, pd.DataFrame]:
    """An item is an observation, `(observation, labels, ...)`, or a dictionary with one under `image`."""
    count = len(dataset) if hasattr(dataset, "__len__") else 0
    is_streamed = any(kind.__name__ == "IterableDataset" for kind in type(dataset).__mro__)
    cache_folder().mkdir(parents=True, exist_ok=True)
    file = tempfile.TemporaryFile(dir=cache_folder())  # noqa: SIM115  The spool keeps it open.
    forms, known_forms, records, key = [], {}, [], hashlib.sha256()  # type: ignore[var-annotated]
    with progress("Reading", count) as advance:
        for item in dataset if is_streamed else map(dataset.__getitem__, range(count)):
            observation, labels = _parted(item)
            is_file = isinstance(observation, Image.Image | str | os.PathLike)
            values = read_values(observation) if is_file else to_array(observation, "an item")
            if values.dtype.kind not in "biuf" or len(forms) == MAX_ROWS:
                raise CrlkitError(
                    f"A data set must give at most {MAX_ROWS:,} pictures or vectors of numbers."
                )
            content = np.ascontiguousarray(values).data
            file.write(content)
            key.update(content)
            forms.append(known_forms.setdefault(form := (values.shape, values.dtype), form))
            records.append(labels)
            advance(1)
    if not forms:
        raise CrlkitError("The data set is empty. Check that it is the right data.")
    key.update(repr(list(known_forms)).encode())
    return Spool(file, forms, key.hexdigest()[:16]), label_frame(pd.DataFrame(records), dataset)


def label_frame(labels: pd.DataFrame, dataset: Any) -> pd.DataFrame:
    """Unnamed columns are numbered. One that counts from 0 is a class, as is PyTorch's custom."""
    if list(labels) == [0] and labels[0].dtype.kind in "iu":
        while not hasattr(dataset, "classes") and hasattr(dataset, "dataset"):  # A Subset.
            dataset = dataset.dataset
        classes = getattr(dataset, "classes", None)
        if classes is not None and labels[0].between(0, len(classes) - 1).all():
            return pd.DataFrame({"label": labels[0].map(dict(enumerate(map(str, classes))))})
        count = labels[0].nunique()
        if labels[0].between(0, count - 1).all() and count <= min(MAX_UNNAMED_CLASSES, len(labels) - 1):
            return labels.rename(columns={0: "label"})
    unnamed = [column for column in labels if not isinstance(column, str)]
    return labels.rename(columns=dict(zip(unnamed, placeholder_names(len(unnamed)), strict=True)))


def _parted(item: Any) -> tuple[Any, dict[str | int, Any]]:
    """The observation, and its labels by name or by position."""
    if isinstance(item, Mapping):
        key = next((key for key in OBSERVATION_KEYS if key in item), None)
        if key is None:
            raise CrlkitError(
                f"The items have the keys {', '.join(map(str, item))}. Call the picture `image`."
            )
        item = item[key], {name: value for name, value in item.items() if name != key}
    if not isinstance(item, tuple | list) or (np.isscalar(item[0]) and not isinstance(item[0], str)):
        return item, {}
    labels: dict[str | int, Any] = {}
    for part in item[1:]:
        for name, value in part.items() if isinstance(part, Mapping) else [(None, part)]:
            values = [value] if isinstance(value, int | float | str) else _flat(value)
            for position, number in enumerate(values):
                labels[
                    len(labels) if name is None else f"{name}_{position}" if len(values) > 1 else str(name)
                ] = number
    return item[0], labels


def _flat(value: Any) -> list[Any]:
    values = to_array(value, "the labels")
    if values.squeeze().ndim > 1:
        raise CrlkitError(f"A label has shape {values.shape}. Give numbers, text or flat lists of them.")
    return list(values.ravel().tolist())
