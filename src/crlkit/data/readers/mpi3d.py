"""MPI3D (Gondal et al. 2019). Its files hold only pictures: one of every combination of factors, in order."""

import math
from pathlib import Path

import numpy as np
import pandas as pd

from crlkit.core.errors import CrlkitError
from crlkit.data.media.arrays import Stack
from crlkit.data.readers.base import Listing
from crlkit.data.readers.published import ArrayFile, published_listing

SIMPLE = {
    "object_color": ("white", "green", "red", "blue", "brown", "olive"),
    "object_shape": ("cone", "cube", "cylinder", "hexagonal", "pyramid", "sphere"),
    "object_size": ("small", "large"),
    "camera_height": ("top", "center", "bottom"),
    "background_color": ("purple", "sea green", "salmon"),
}
COMPLEX = SIMPLE | {
    "object_color": ("yellow", "green", "olive", "red"),
    "object_shape": ("coffee-cup", "tennis-ball", "croissant", "beer-cup"),
}
AXES = {"horizontal_axis": 40, "vertical_axis": 40}
BY_COUNT = {
    math.prod([*map(len, classes.values()), *AXES.values()]): classes for classes in (SIMPLE, COMPLEX)
}


class Mpi3d(ArrayFile):
    name = "mpi3d"
    title = "MPI3D"

    def picture_keys(self, path: Path, keys: set[str]) -> list[str]:
        if keys != {"images"}:
            return []
        return (
            ["images"]
            if "mpi3d" in path.stem.lower() or Stack.in_file(path, "images").shape[0] in BY_COUNT
            else []
        )

    def read(self) -> Listing:
        if (count := self.stacks[0].shape[0]) not in BY_COUNT:
            raise CrlkitError(
                f"{self.path} has {count:,} pictures, but MPI3D has {max(BY_COUNT):,} or {min(BY_COUNT):,}, "
                "and only their order gives the labels. Use the whole file with --samples, or give --labels."
            )
        sizes = {name: len(classes) for name, classes in BY_COUNT[count].items()} | AXES
        positions = np.indices(list(sizes.values()), np.int8).reshape(len(sizes), -1)
        labels = pd.DataFrame(dict(zip(sizes, positions, strict=True)))
        return published_listing(labels, self.numbered_rows(labels), self.options, BY_COUNT[count])
