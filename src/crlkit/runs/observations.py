"""Pictures and vectors in whatever form a user passes them to a run."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from PIL import Image

from crlkit.core.errors import CrlkitError
from crlkit.data.dataset import Dataset, Description
from crlkit.data.media.images import find_images, read_image
from crlkit.nn.inputs import to_inputs, to_stored


@dataclass(frozen=True)
class Given:
    """Observations at a model's size, and the form in which they came."""

    data: Dataset
    single: bool = False
    floats: bool = False
    tensor: bool = False

    def in_same_form(self, stored: NDArray[Any]) -> Any:
        result = to_inputs(torch.from_numpy(stored)) if self.floats else torch.from_numpy(stored)
        result = result[0] if self.single else result
        return result if self.tensor else result.numpy()


def read_observations(source: Any, shape: tuple[int, ...], white: float | None = None) -> Given:
    """A Dataset, paths, a folder, Pillow images, uint8 (…, height, width, channels), or floats in [0, 1]
    as (…, channels, height, width). Pictures are converted to `shape` as the training data was."""
    if isinstance(source, Dataset):
        if source.shape == shape:
            return Given(source)
        stored = np.stack([_fitted(source.observations(row), shape) for row in range(len(source))])
        return Given(Dataset(source.description, source.table.reset_index(drop=True), stored))
    if isinstance(source, str | os.PathLike) and Path(source).is_dir():
        source = find_images(Path(source))
    single = isinstance(source, str | os.PathLike | Image.Image)
    items = [source] if single else source
    if not len(items):
        raise CrlkitError("There are no observations in what was given.")
    if isinstance(items, list | tuple) and isinstance(items[0], str | os.PathLike | Image.Image):
        return Given(unlabelled(np.stack([_fitted(item, shape, white) for item in items])), single)

    tensor = isinstance(items, torch.Tensor) or isinstance(items[0], torch.Tensor)
    array = (torch.stack(list(items)) if tensor else torch.tensor(np.ascontiguousarray(items))).detach().cpu()
    single = array.ndim <= len(shape)
    array = array[None] if single else array
    if not array.isfinite().all():
        raise CrlkitError("The observations hold NaN or infinite values. Remove or fill them.")
    floats = array.is_floating_point()
    if len(shape) == 1:
        stored = array.float().numpy()
    elif floats and array.ndim == 4 and array.shape[1] <= 4 and array.min() >= 0 and array.max() <= 1 + 1e-4:
        stored = to_stored(array.float())
    elif array.dtype == torch.uint8 and (array.ndim == 3 or array.shape[-1] <= 4):
        stored = array.numpy()
    else:
        raise CrlkitError(
            f"Got {array.dtype} pictures shaped {tuple(array.shape)}. Pass uint8 (batch, height, width, "
            "channels), or floats in [0, 1] as (batch, channels, height, width)."
        )
    if stored.shape[1:] != (*shape[1:], shape[0]):
        stored = np.stack([_fitted(observation, shape) for observation in stored])
    return Given(unlabelled(stored), single, floats, tensor)


def _fitted(item: Any, shape: tuple[int, ...], white: float | None = None) -> NDArray[Any]:
    if len(shape) == 1 or (isinstance(item, np.ndarray) and item.ndim == 1):
        found = f"observations shaped {item.shape}" if isinstance(item, np.ndarray) else "pictures"
        raise CrlkitError(f"The model takes observations shaped {shape}, but got {found}.")
    if isinstance(item, np.ndarray):
        item = Image.fromarray(item[..., 0] if item.ndim == 3 and item.shape[2] == 1 else item)
    return read_image(item, shape=(shape[1], shape[2], shape[0]), white=white)


def unlabelled(stored: NDArray[Any]) -> Dataset:
    return Dataset(Description(()), pd.DataFrame(index=range(len(stored))), stored)
