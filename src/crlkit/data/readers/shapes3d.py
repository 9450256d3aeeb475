"""3D Shapes (Burgess and Kim 2018): `3dshapes.h5`."""

from pathlib import Path

import numpy as np
import pandas as pd

from crlkit.data.media.arrays import Stack, read_array
from crlkit.data.readers.base import Listing
from crlkit.data.readers.published import ArrayFile, published_listing

HUES = ("floor_hue", "wall_hue", "object_hue")
NAMES = (*HUES, "scale", "shape", "orientation")


class Shapes3d(ArrayFile):
    name = "shapes3d"
    title = "3D Shapes"

    def picture_keys(self, path: Path, keys: set[str]) -> list[str]:
        if keys != {"images", "labels"} or Stack.in_file(path, "labels").shape[1:] != (len(NAMES),):
            return []
        # Any file may have such arrays, so its name must tell, or else the published first row.
        is_named = "3d" in path.stem.lower() and "shapes" in path.stem.lower()
        first = next(Stack.in_file(path, "labels").blocks(), np.zeros((1, 6)))[0]
        return ["images"] if is_named or first.tolist() == [0, 0, 0, 0.75, 0, -30] else []

    def read(self) -> Listing:
        labels = pd.DataFrame(read_array(self.path, "labels"), columns=NAMES)
        rows = self.numbered_rows(labels)
        return published_listing(labels, rows, self.options, {"shape": ()}, dict.fromkeys(HUES, 1))
