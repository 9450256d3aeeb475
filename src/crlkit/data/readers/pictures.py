"""A folder of pictures with no labels: enough to encode, or to train a method that needs none."""

import pandas as pd

from crlkit.data.readers.base import Listing, Reader
from crlkit.data.splits import splits_of_folders


class Pictures(Reader):
    name = "pictures"
    title = "pictures without labels"
    generality = 10
    may_overlook_labels = True

    def recognises(self) -> bool:
        return bool(self.source.pictures)

    def inputs(self) -> list[str]:
        return self.source.pictures

    def read(self) -> Listing:
        table = pd.DataFrame({"file": self.source.pictures})
        splits = splits_of_folders(self.source.pictures)
        return Listing(table.assign(split=splits) if splits else table)
