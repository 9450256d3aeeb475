"""CausalVerse's robotics videos in the hub's form. Much of it is undocumented, so every guess is checked."""

import base64
import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from crlkit.core.errors import CrlkitError
from crlkit.data.media.decoding import Observations
from crlkit.data.media.video import clip_observations
from crlkit.data.readers.base import Listing
from crlkit.data.readers.causalverse import chosen_episodes, episode_truth, video_listing
from crlkit.data.readers.shards import ShardReader, parse_metavalue

REMEDY = "Unpack the data into CausalVerse's folders, or into videos with a table of labels."


class CausalverseVideoShards(ShardReader):
    name = "causalverse-video-shards"
    title = "CausalVerse video shards"
    columns = ("videos", "metavalue", "npz_data")

    def read(self) -> Listing:
        first = np.array([0])
        cameras = len(next(self._videos(first))[1])

        def episodes(wanted: NDArray[np.int64]) -> Iterator[tuple[dict[str, Any], dict[str, Any], list[Any]]]:
            records = self.records(["metavalue", "npz_data"], wanted)
            for number, (path, row, record) in zip(wanted.tolist(), records, strict=True):
                place = f"row {row} of {path.name}"
                truth = episode_truth(
                    parse_metavalue(record["metavalue"], place), _arrays(record, place), place
                )
                yield *truth, [{"file": str(number), "_row": number}] * cameras

        frames = len(next(iter(next(episodes(first))[1].values())))
        chosen = chosen_episodes(sum(self.shards.values()), frames, cameras, self.options)
        note = "Views are numbered as the videos are stored. Which camera is which is not documented."
        return replace(video_listing(episodes(chosen), self.options), notes=(note,))

    def observations(self, table: pd.DataFrame) -> Observations:
        wanted, cameras = np.unique(table["_row"]), table["view"].nunique()

        def named() -> Iterator[tuple[bytes, str]]:
            for place, videos in self._videos(wanted):
                if len(videos) != cameras:
                    raise CrlkitError(
                        f"There are {len(videos)} videos in {place}, but {cameras} in others. {REMEDY}"
                    )
                yield from ((video, f"video {view} in {place}") for view, video in enumerate(videos))

        return clip_observations(table, ["_row", "view"], named)

    def _videos(self, wanted: NDArray[np.int64]) -> Iterator[tuple[str, list[bytes]]]:
        for path, row, record in self.records(["videos"], wanted):
            place = f"row {row} of {path.name}"
            try:
                videos = [base64.b64decode(video, validate=True) for video in record["videos"]]
            except (ValueError, TypeError):
                videos = []
            if not videos:
                raise CrlkitError(f"`videos` in {place} is not a list of base64 files. {REMEDY}")
            yield place, videos


def _arrays(record: dict[str, Any], place: str) -> dict[str, NDArray[Any]]:
    try:
        content = json.loads(record["npz_data"])
        arrays = {key: np.array(values, float) for key, values in content.items() if isinstance(values, list)}
    except (ValueError, TypeError, AttributeError):
        arrays = {}
    if not arrays:
        raise CrlkitError(
            f"`npz_data` in {place} is not JSON with a nested list of numbers for each array: it starts "
            f"{str(record['npz_data'])[:60]!r}. {REMEDY}"
        )
    return arrays
