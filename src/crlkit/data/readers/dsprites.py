"""dSprites (Matthey et al. 2017), as its .npz or its HDF5 file."""

import math
from pathlib import Path

import pandas as pd

from crlkit.data.media.arrays import Stack, array_keys, read_array
from crlkit.data.readers.base import Listing
from crlkit.data.readers.published import ArrayFile, published_listing

NAMES = ("color", "shape", "scale", "orientation", "posX", "posY")
SHAPES = ("square", "ellipse", "heart")
VALUE_KEYS = {"latents_values", "latents/values"}


class Dsprites(ArrayFile):
    name = "dsprites"
    title = "dSprites"

    def picture_keys(self, path: Path, keys: set[str]) -> list[str]:
        has_values = any(Stack.in_file(path, key).shape[1:] == (len(NAMES),) for key in keys & VALUE_KEYS)
        return ["imgs"] if "imgs" in keys and has_values else []

    def read(self) -> Listing:
        labels = pd.DataFrame(
            read_array(self.path, min(VALUE_KEYS & set(array_keys(self.path)))), columns=NAMES
        )
        labels["shape"] -= 1
        rows = self.numbered_rows(labels)
        return published_listing(labels, rows, self.options, {"shape": SHAPES}, {"orientation": math.tau})
