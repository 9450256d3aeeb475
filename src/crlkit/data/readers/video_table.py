"""A folder of videos with a table of labels: a row for each frame, or one for each video."""

from dataclasses import replace

import numpy as np
import pandas as pd

from crlkit.core.errors import CrlkitError
from crlkit.data.media.decoding import Observations
from crlkit.data.media.video import SUFFIXES, video_observations
from crlkit.data.readers.base import Listing
from crlkit.data.readers.label_columns import keep_as_written, listing_of, numbered
from crlkit.data.readers.label_table import LabelTable
from crlkit.data.readers.videos import one_row_per_frame
from crlkit.tables.cells import place
from crlkit.tables.columns import to_numbers
from crlkit.tables.roles import FRAME_NAMES, ROLES, named, plain_name


class VideoTable(LabelTable):
    name = "video-table"
    title = "videos with a table of labels"
    generality = 6
    suffixes = SUFFIXES
    noun = "video"

    def read(self) -> Listing:
        labels, rows = self.labels, self.rows.drop(columns="_place")
        clip = pd.factorize(rows["file"])[0]
        # An id that changes within a video numbers the rows, not the episodes.
        episode = self._column("instance")
        if episode and (labels[episode].groupby(clip).nunique() <= 1).all():
            rows["instance"] = numbered(labels, episode)
            keep_as_written(rows, "instance", labels[episode])
            if not self._column("view") and rows["instance"].nunique() <= clip.max():
                rows["view"] = rows.groupby("instance")["file"].rank(method="dense").astype(np.int64) - 1
            labels = labels.drop(columns=episode)
        else:
            rows["instance"] = clip

        if rows["file"].is_unique and not self._column("time"):
            rows = one_row_per_frame(rows, self)
            labels = labels.iloc[rows.index]
        else:
            frames = self._frames(clip)
            rows = rows.assign(time=frames, _frame=frames, _frames=np.bincount(clip)[clip])
            if order := self._column("time"):
                keep_as_written(rows, "time", labels[order])
                labels = labels.drop(columns=order)
        listing = listing_of(labels, self.options, rows)
        return replace(listing, notes=listing.notes + self.notes())

    def observations(self, table: pd.DataFrame) -> Observations:
        return video_observations(self.source.folder, table)

    def _column(self, role: str) -> str | None:
        return named(
            (name for name in self.labels if name not in (self.options.variables or ())), *ROLES[role]
        )

    def _frames(self, clip: np.ndarray) -> np.ndarray:
        """Each row's frame: by the column `frame` (from 0 or 1), else in the order of `time` or the rows."""
        column = self._column("time")
        order = pd.Series(to_numbers(self.labels, column) if column else np.arange(len(clip)))
        frames = order.groupby(clip).rank(method="first").fillna(0).to_numpy(np.int64) - 1
        wrong = order.isna() | pd.DataFrame({"clip": clip, "order": order}).duplicated()
        if column and plain_name(column) in FRAME_NAMES:
            wrong |= order != frames + (order.min() >= 1)
        if wrong.any():
            row = int(order.fillna(-1)[wrong].idxmin())
            raise CrlkitError(
                f"{place(self.labels, self.labels.index[row], column)}: the frames of "
                f"{self.rows['file'][row]} skip or repeat here. Give one row for each frame; a cell whose "
                "value is unknown may be empty."
            )
        return frames
