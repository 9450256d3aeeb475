"""CausalVerse's image splits as parquet shards, on the hub or in a folder."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from crlkit.core.errors import CrlkitError
from crlkit.data.media.decoding import Observations, streamed_observations
from crlkit.data.media.formats import Named
from crlkit.data.readers.base import Listing
from crlkit.data.readers.causalverse import image_listing
from crlkit.data.readers.shards import ShardReader, parse_metavalue

BATCH = 8


class CausalverseShards(ShardReader):
    name = "causalverse-shards"
    title = "CausalVerse image shards"
    columns = ("image", "metavalue")

    def read(self) -> Listing:
        records, files, places = [], [], []
        for path, row, record in self.records(["metavalue", "render_path"], batch=4096):
            places.append(f"{row} of {path.name}")
            records.append(parse_metavalue(record["metavalue"], f"row {places[-1]}"))
            files.append(PureWindowsPath(record.get("render_path") or "").name)
        known = pd.DataFrame({"_row": np.arange(len(records))})
        if all(files) and len(set(files)) == len(files):
            known["file"] = files
        labels = pd.DataFrame(records, index=places).rename(columns=str)
        labels.attrs = {"source": self.source.location}
        listing = image_listing(labels, known)
        return replace(listing, notes=listing.notes + self.completeness_note())

    def observations(self, table: pd.DataFrame) -> Observations:
        wanted = table["_row"].to_numpy()
        return streamed_observations(len(wanted), lambda positions: self._pictures(wanted[positions]))

    def _pictures(self, wanted: NDArray[np.int64]) -> Iterator[Named]:
        for path, row, record in self.records(["image"], wanted, BATCH):
            yield _picture(record["image"], path, f"the image in row {row} of {path.name}")


def _picture(cell: Any, shard: Path, name: str) -> Named:
    content, file = (cell.get("bytes"), cell.get("path")) if isinstance(cell, dict) else (cell, None)
    if isinstance(content, bytes):
        return content, name
    if not file:
        raise CrlkitError(f"There is nothing stored as {name}. Fetch the shard again.")
    return shard.parent / file, f"{file} ({name})"
