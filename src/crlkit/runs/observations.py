"""Pictures and vectors in whatever form a user passes them to a run, and the way back to that form."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from PIL import Image

from crlkit.core.arrays import to_array
from crlkit.core.errors import CrlkitError
from crlkit.data.dataset import Dataset, Description
from crlkit.data.media.formats import Picture, holds, read_values, write_values
from crlkit.data.media.images import Conversion, find_images, read_image
from crlkit.data.media.restoring import restored
from crlkit.data.migrations import for_arrays
from crlkit.runs.remembered import conformed, conversion_of
from crlkit.runs.specification import Specification

FILES = str | os.PathLike | Image.Image


@dataclass(frozen=True)
class UserInput:
    """Observations at a model's size, and the form in which they came."""

    data: Dataset
    originals: Sequence[Picture] | NDArray[Any] = ()
    """Files, or values with their channels last. Vectors and datasets have none."""
    conversion: Conversion | None = None
    single: bool = False
    tensor: bool = False
    channel_axis: int | None = -1
    """Of one picture, as it came."""

    def in_same_form(self, edited: NDArray[Any]) -> Any:
        """Edits of `data` at each input's own size, channels, type and range, with its fine detail.

        Pictures that differ in these come as a list.
        """
        if not len(self.originals):
            return self._arranged(edited)
        pictures = [self._restored(row, picture) for row, picture in enumerate(edited)]
        if len({(picture.shape, picture.dtype) for picture in pictures}) == 1:
            return self._arranged(np.stack(pictures))
        return [self._arranged(picture[None])[0] for picture in pictures]

    def at_model_size(self, drawn: NDArray[Any]) -> Any:
        """Pictures that owe nothing to the input's detail. They are floats if the input was."""
        first = self.originals[0] if len(self.originals) else None
        if self.conversion and isinstance(first, np.ndarray) and first.dtype.kind == "f":
            drawn = self.conversion.tones_of(first).to_values(drawn).astype(np.float32)
        return self._arranged(drawn)

    def save(self, row: int, edited: NDArray[np.uint8], path: Path) -> None:
        """Write one row's edit as `in_same_form` gives it, or in 8 bits if the format has no more."""
        values, source = self._restored(row, edited), self.originals[row]
        if self.conversion and not holds(path, values):
            shape = (*values.shape[:2], 3 if values.shape[2] > 2 else 1)
            values = Conversion(shape, self.conversion.tones, self.conversion.floats).convert(
                values, str(path)
            )
        write_values(values, path, Path(source) if isinstance(source, str | os.PathLike) else None)

    def _restored(self, row: int, edited: NDArray[np.uint8]) -> NDArray[Any]:
        assert self.conversion
        original = read_values(self.originals[row], deep_colour=self.conversion.deep_colour)
        return restored(original, self.data.observations(row), edited, self.conversion)

    def _arranged(self, rows: NDArray[Any]) -> Any:
        if self.channel_axis is None:
            rows = rows[..., 0] if rows.shape[-1] == 1 else rows
        elif self.channel_axis == 0:
            rows = np.moveaxis(rows, -1, 1)
        result = rows[0] if self.single else rows
        return torch.from_numpy(np.ascontiguousarray(result)) if self.tensor else result


def read_input(specification: Specification, source: Any) -> UserInput:
    """A Dataset, a folder, paths, Pillow images, or arrays and tensors with channels first or last.

    Pictures are converted as the training data was.
    """
    if isinstance(source, Dataset):
        return UserInput(conformed(specification, source))
    if isinstance(source, str | os.PathLike) and Path(source).is_dir():
        source = find_images(Path(source))
    items = [source] if isinstance(source, FILES) else source
    if not len(items):
        raise CrlkitError("There are no observations in what was given.")
    conversion, are_files = conversion_of(specification), isinstance(items[0], FILES)
    tensor = isinstance(items[0], torch.Tensor)
    if conversion is None:
        return _vectors(items, specification.observation_shape, are_files, tensor)
    if are_files:
        # Pillow forgets a deep picture's file once it has decoded it, so each image is read once.
        deep = conversion.deep_colour
        originals = [read_values(p, deep_colour=deep) if isinstance(p, Image.Image) else p for p in items]
        stored = np.stack([read_image(picture, conversion) for picture in originals])
        return UserInput(unlabelled(stored), originals, conversion, items is not source)
    return _arrays(items, for_arrays(conversion), tensor)


def unlabelled(stored: NDArray[Any]) -> Dataset:
    return Dataset(Description(()), pd.DataFrame(index=range(len(stored))), stored)


def _vectors(items: Any, shape: tuple[int, ...], are_files: bool, tensor: bool) -> UserInput:
    array = None if are_files else to_array(items, "the observations").astype(np.float32)
    if array is None or array.ndim > 2 or array.shape[-1:] != shape:
        found = "pictures" if array is None else f"observations shaped {array.shape}"
        raise CrlkitError(f"The model takes observations shaped {shape}, but got {found}.")
    if not np.isfinite(array).all():
        raise CrlkitError("The observations hold NaN or infinite values. Remove or fill them.")
    return UserInput(unlabelled(np.atleast_2d(array)), single=array.ndim == 1, tensor=tensor)


def _arrays(items: Any, conversion: Conversion, tensor: bool) -> UserInput:
    is_ragged = isinstance(items, list | tuple) and len({np.shape(item) for item in items}) > 1
    blocks = (
        [to_array(item, "a picture")[None] for item in items]
        if is_ragged
        else [to_array(items, "the pictures")]
    )
    shape = blocks[0].shape
    # Three axes are one picture, unless none of the outer ones can be its channels.
    channels_first = {conversion.shape[2], 1, 3} if tensor or blocks[0].dtype.kind == "f" else set()
    single = not is_ragged and (
        len(shape) == 2 or (len(shape) == 3 and (shape[2] <= 4 or shape[0] in channels_first))
    )
    blocks = [blocks[0][None]] if single else blocks
    axis = _channel_axis(blocks[0])
    blocks = [b[..., None] if axis is None else np.moveaxis(b, 1, -1) if axis == 0 else b for b in blocks]
    if conversion.scale and not is_ragged and blocks[0].shape[1:] == conversion.shape:
        conversion = Conversion(conversion.shape, conversion.tones, conversion.floats)  # Padded already.
    _refuse_fractions(blocks, conversion)
    stored = np.concatenate([conversion.convert_block(block, "the array") for block in blocks])
    originals = [block[0] for block in blocks] if is_ragged else blocks[0]
    return UserInput(unlabelled(stored), originals, conversion, single, tensor, axis)


def _channel_axis(block: NDArray[Any]) -> int | None:
    if block.dtype.kind in "biuf" and block.ndim == 3:
        return None
    if block.dtype.kind in "biuf" and block.ndim == 4 and min(block.shape[1], block.shape[3]) <= 4:
        return 0 if block.shape[3] > 4 or (block.shape[1] <= 4 and block.dtype.kind == "f") else -1
    raise CrlkitError(
        f"Got {block.dtype} pictures shaped {block.shape}. Pass uint8 (batch, height, width, channels), or "
        "floats in [0, 1] as (batch, channels, height, width)."
    )


def _refuse_fractions(blocks: list[NDArray[Any]], conversion: Conversion) -> None:
    """Fractions of white, as a Dataset's items are, would all be black on a large scale of floats."""
    is_large = conversion.floats and conversion.tones and conversion.tones.values[-1] > 32
    if is_large and all(b.dtype.kind == "f" and b.min() >= 0 and 0 < b.max() <= 1 for b in blocks):
        raise CrlkitError(
            f"These floats lie from 0 to 1, but in the training pictures {conversion.tones}. Give them on "
            "that scale, or as uint8."
        )
