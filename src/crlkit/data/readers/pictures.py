"""A folder of pictures with no labels: enough to encode, or to train a method that needs none."""

import pandas as pd

from crlkit.data.readers.base import Listing, Reader
from crlkit.data.splits import splits_of_folders
from crlkit.tables.files import TABLE_SUFFIXES


class Pictures(Reader):
    name = "pictures"
    title = "pictures without labels"
    generality = 9

    def recognises(self) -> bool:
        return bool(self.source.pictures)

    def inputs(self) -> list[str]:
        return self.source.pictures

    def read(self) -> Listing:
        table = pd.DataFrame({"file": self.source.pictures})
        splits = splits_of_folders(self.source.pictures)
        return Listing(table.assign(split=splits) if splits else table, notes=self.notes())

    def notes(self) -> tuple[str, ...]:
        tables = [file for file in self.source.ending(*TABLE_SUFFIXES) if not file.lower().endswith(".txt")]
        return (f"No labels were read from {tables[0]}. To use it, give it as --labels.",) if tables else ()
