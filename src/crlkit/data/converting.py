"""Stored pictures in another size, or as another conversion would have given them."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from crlkit.core.errors import CrlkitError
from crlkit.core.files import cache_folder, digest
from crlkit.data.dataset import Dataset
from crlkit.data.media.chunks import Chunk
from crlkit.data.media.decoding import CHUNK_BYTES
from crlkit.data.media.images import Conversion, resized, stored_shape
from crlkit.data.store import Plan, build_store

NEEDS_PICTURES = "This data is vectors, but --size, or a run on pictures, needs pictures."


def at_size(data: Dataset, size: int) -> Dataset:
    if len(data.shape) != 3:
        raise CrlkitError(NEEDS_PICTURES)
    own, shape = _conversion_of(data), stored_shape(data.shape[1], data.shape[2], data.shape[0], size)
    scale = own.scale and own.scale * size / max(data.shape[1:])
    return _rebuilt(data, replace(own, shape=shape, scale=scale))


def converted(data: Dataset, conversion: Conversion) -> Dataset:
    """The pictures as `conversion` gives them, as far as what was stored of them tells."""
    if len(data.shape) != 3:
        raise CrlkitError(NEEDS_PICTURES)
    if data.description.conversion and data.description.conversion.scale != conversion.scale:
        raise CrlkitError(
            "This data and the run's were not padded to the same scale (--pad). Give the original pictures."
        )
    return _rebuilt(data, conversion)


def _conversion_of(data: Dataset) -> Conversion:
    return replace(data.description.conversion or Conversion(()), shape=data.store.shape[1:])


def _rebuilt(data: Dataset, conversion: Conversion) -> Dataset:
    own, shape = _conversion_of(data), conversion.shape
    has_other_tones = bool(own.tones and conversion.tones and own.tones.values != conversion.tones.values)
    if shape == own.shape and not has_other_tones:
        return data

    step = max(1, CHUNK_BYTES // 8 // max(data.store[0].nbytes, math.prod(shape)))
    parts = np.split(np.arange(len(data)), range(step, len(data), step))
    load = partial(_rows, data, conversion, has_other_tones)
    description, table = replace(data.description, conversion=conversion), data.table.reset_index(drop=True)
    if data.folder is None:
        return Dataset(replace(description, checksum=""), table, np.concatenate(list(map(load, parts))))
    key = digest(data.description.checksum, data.table.index.tolist(), conversion)
    chunks = (Chunk(rows, partial(load, rows)) for rows in parts)
    plan = Plan(replace(description, fingerprint=key), data.table, shape, chunks)
    built = build_store(cache_folder("resized", key), plan, "Resizing")
    return replace(built, description=replace(description, checksum=built.description.checksum), table=table)


def _rows(data: Dataset, conversion: Conversion, retone: bool, rows: NDArray[np.int64]) -> NDArray[np.uint8]:
    pictures, own = data.observations(rows), _conversion_of(data)
    if retone and own.tones and conversion.tones:
        pictures = conversion.tones.to_greys(own.tones.to_values(pictures), "the data")
    return resized(pictures, conversion.shape)
