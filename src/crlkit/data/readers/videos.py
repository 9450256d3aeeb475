"""A folder of videos with no labels."""

import numpy as np
import pandas as pd

from crlkit.data.media.decoding import Observations
from crlkit.data.media.video import SUFFIXES, frame_count, video_observations
from crlkit.data.readers.base import Listing, Reader
from crlkit.data.readers.label_columns import listing_of
from crlkit.data.splits import splits_of_folders


class Videos(Reader):
    name = "videos"
    title = "videos without labels"
    generality = 11
    may_overlook_labels = True

    def recognises(self) -> bool:
        return bool(self.inputs())

    def inputs(self) -> list[str]:
        return self.source.ending(*SUFFIXES)

    def read(self) -> Listing:
        clips = pd.DataFrame({"file": self.inputs(), "instance": range(len(self.inputs()))})
        if splits := splits_of_folders(clips["file"]):
            clips["split"] = splits
        table = one_row_per_frame(clips, self)
        return listing_of(pd.DataFrame(index=table.index), self.options.model_copy(update=UNNAMED), table)

    def observations(self, table: pd.DataFrame) -> Observations:
        return video_observations(self.source.folder, table)


UNNAMED = {"variables": None, "like": None, "groups": None}


def one_row_per_frame(clips: pd.DataFrame, reader: Reader) -> pd.DataFrame:
    """Repeat each video's row for all its frames. The index tells which row that was."""
    paths = [reader.source.folder / file for file in clips["file"]]
    counts = [frame_count(path, str(path)) for path in paths]
    table = clips.assign(_frames=counts).iloc[np.repeat(np.arange(len(clips)), counts)]
    frames = table.groupby("file").cumcount().to_numpy()
    return table.assign(time=frames, _frame=frames)
