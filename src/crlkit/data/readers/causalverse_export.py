"""The folders that CausalVerse's exporter writes: `SPRING/SPRING.csv` beside `SPRING/*.png`."""

from functools import cached_property
from pathlib import Path

import pandas as pd

from crlkit.data.readers.base import Listing, chosen_subset, csv_columns
from crlkit.data.readers.causalverse import image_listing
from crlkit.data.readers.label_table import LabelTable
from crlkit.tables.files import read_table

SPLITS = ("fall", "refraction", "slope", "spring", "scene1", "scene2", "scene3", "scene4")


class CausalverseExport(LabelTable):
    name = "causalverse-export"
    title = "a folder in CausalVerse's export layout"
    generality = 1
    uses = LabelTable.uses - {"labels"} | {"subset"}

    @cached_property
    def _splits(self) -> dict[str, Path]:
        paths = (self.source.folder / file for file in self.source.ending(".csv") if file.count("/") < 3)
        return {
            p.stem.lower(): p for p in paths if p.stem.lower() in SPLITS and "render_path" in csv_columns(p)
        }

    def recognises(self) -> bool:
        return bool(self._splits)

    @cached_property
    def tables(self) -> list[tuple[pd.DataFrame, str]]:
        return [(read_table(chosen_subset(self._splits, self.options, self.source)), "render_path")]

    def unlisted(self) -> list[str]:
        # The other splits' folders are not this one's strays.
        folders = {file.rpartition("/")[0] for file in self.rows["file"]}
        return [file for file in super().unlisted() if file.rpartition("/")[0] in folders]

    def listing(self) -> Listing:
        return image_listing(self.labels, self.rows)
