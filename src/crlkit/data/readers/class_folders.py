"""A folder for each class, within or around any folders for the splits."""

from functools import cached_property

import pandas as pd

from crlkit.data.labelling import MAX_CATEGORIES
from crlkit.data.readers.base import Listing
from crlkit.data.readers.pictures import Pictures
from crlkit.data.readers.published import published_listing
from crlkit.data.splits import SPLIT_NAMES


class ClassFolders(Pictures):
    name = "class-folders"
    title = "pictures in a folder for each class"
    generality = 9

    @cached_property
    def _classes(self) -> dict[str, str]:
        """The class of each folder that has one: the first name in which the training folders differ."""
        folders = {file.rpartition("/")[0] for file in self.source.pictures}
        paths = {f: [p for p in f.split("/") if p and p.lower() not in SPLIT_NAMES] for f in folders}
        training = [f for f in folders if any(SPLIT_NAMES.get(p) == "train" for p in f.lower().split("/"))]
        for depth in range(max(map(len, paths.values()), default=0)):
            names = {folder: path[depth] for folder, path in paths.items() if len(path) > depth}
            if len(known := {names[folder] for folder in training or folders if folder in names}) > 1:
                # Test pictures that lie together in one other folder have no class.
                others = set(names.values()) - known
                is_heap = len(others) == 1 and not any(
                    names[f] in known for f in names.keys() - set(training)
                )
                return {folder: name for folder, name in names.items() if not is_heap or name in known}
        return {}

    def recognises(self) -> bool:
        count = len(set(self._classes.values()))
        return 2 <= count <= MAX_CATEGORIES and count < len(self.source.pictures)

    def read(self) -> Listing:
        table = super().read().table
        labels = pd.DataFrame(
            {"label": [self._classes.get(file.rpartition("/")[0]) for file in table["file"]]}
        )
        return published_listing(labels, table, self.options)
