"""Decode videos with PyAV, one frame at a time, so that memory does not grow with a clip's length."""

import io
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image

from crlkit.core.errors import CrlkitError
from crlkit.data.media.chunks import Chunk
from crlkit.data.media.containers import is_truncated
from crlkit.data.media.decoding import Observations
from crlkit.data.media.formats import MAX_PIXELS
from crlkit.data.media.images import Check, Conversion
from crlkit.data.media.survey import Survey

Video = Path | bytes

SUFFIXES = (".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg")
# FFmpeg goes by content, and a playlist named .mp4 would make it open other files or addresses.
PLAIN_CONTAINERS = {"format_whitelist": "mov,avi,matroska,mpeg,mpegts", "protocol_whitelist": "file"}


def frame_count(video: Video, name: str) -> int:
    """Counted without decoding. The number in a header is often absent or wrong."""
    with _opened(video, name) as (container, stream):
        count = sum(1 for packet in container.demux(stream) if packet.size and not packet.is_discard)
        with io.BytesIO(video) if isinstance(video, bytes) else video.open("rb") as file:
            if is_truncated(container, stream, file):
                raise CrlkitError(
                    f"{name} is truncated: it is shorter than it declares. Copy or download it again; or, to "
                    "use the frames that are left, save them anew (ffmpeg -i OLD -c copy NEW)."
                )
    if not count:
        raise CrlkitError(f"{name} has no frames. Replace the video.")
    return count


def clip_observations(
    table: pd.DataFrame, by: list[str], videos: Callable[[], Iterable[tuple[Video, str]]]
) -> Observations:
    """The columns `by` tell the videos apart, and `videos` gives each with its name, in their sorted order.

    `_frame` is a row's frame, and `_frames` how many of its video's have labels.
    """

    def survey(everything: bool) -> Survey:
        sizes = Counter(_frame_size(*named) for named in islice(videos(), None if everything else 1))
        return Survey(channels=3, sizes=sizes)

    def chunks(conversion: Conversion, _: Check | None) -> Iterator[Chunk]:
        index, frames, counts = (part.to_numpy() for part in (table.index, table["_frame"], table["_frames"]))
        groups = table.groupby(by).indices
        for key, (video, name) in zip(sorted(groups), videos(), strict=True):
            rows = groups[key][frames[groups[key]].argsort()]
            wanted, labelled = frames[rows].tolist(), int(counts[rows[0]])
            yield Chunk(
                index[rows], partial(_frames, video, name, wanted, labelled, conversion, len(groups) == 1)
            )

    return Observations(survey, chunks)


def video_observations(folder: Path, table: pd.DataFrame) -> Observations:
    """The frames of a table whose `file` names videos."""
    paths = [folder / file for file in sorted(table["file"].unique())]
    return clip_observations(table, ["file"], lambda: ((path, str(path)) for path in paths))


def _frame_size(video: Video, name: str) -> tuple[int, int]:
    """(height, width), upright."""
    with _opened(video, name) as (container, stream):
        for frame in container.decode(stream):
            return (frame.width, frame.height) if _quarter_turns(frame) % 2 else (frame.height, frame.width)
    raise CrlkitError(f"{name} has no frames. Replace the video.")


def _check_frames(video: Video, name: str, frames: int, labelled: int) -> None:
    if frames != labelled:
        frame_count(video, name)  # Truncation is the likelier cause, and has its own message.
        raise CrlkitError(
            f"{name} has {frames:,} frames, but labels for {labelled:,}. Give one row for each frame; "
            "a cell whose value is unknown may be empty."
        )


def _frames(
    video: Video, name: str, wanted: list[int], labelled: int, conversion: Conversion, alone: bool
) -> Iterator[NDArray[np.uint8]]:
    from av.video.reformatter import VideoReformatter

    reformatter, numbers, count = VideoReformatter(), set(wanted), 0
    if stops_early := labelled - wanted[-1] > 2:
        _check_frames(video, name, frame_count(video, name), labelled)
    with _opened(video, name) as (container, stream):
        # Videos are decoded side by side, unless there is only one.
        stream.codec_context.thread_type, stream.codec_context.thread_count = "AUTO", 0 if alone else 1
        for count, frame in enumerate(container.decode(stream), 1):
            if frame.is_corrupt:
                raise CrlkitError(f"Frame {count - 1} of {name} is damaged. Replace the video.")
            if count - 1 in numbers:
                if count - 1 == wanted[0]:
                    turns = _quarter_turns(frame)
                    if turns % 2:
                        height, width = conversion.size_of(frame.height, frame.width, name)
                    else:
                        width, height = conversion.size_of(frame.width, frame.height, name)
                small = reformatter.reformat(frame, width, height, "rgb24", interpolation="AREA", threads=1)
                pixels: NDArray[Any] = np.rot90(small.to_ndarray(), turns) if turns else small.to_ndarray()
                if conversion.shape[2] == 1:
                    pixels = np.asarray(Image.fromarray(pixels).convert("L"))[..., None]
                yield conversion.padded(pixels)
            if stops_early and count > wanted[-1]:
                return
    _check_frames(video, name, count, labelled)


def _quarter_turns(frame: Any) -> int:
    """Anticlockwise. A phone stores an upright clip on its side, with this note."""
    return int(round(frame.rotation / 90) % 4)


@contextmanager
def _opened(video: Video, name: str) -> Iterator[tuple[Any, Any]]:
    import av

    source = io.BytesIO(video) if isinstance(video, bytes) else str(video)
    try:
        with av.open(source, "r", container_options=PLAIN_CONTAINERS) as container:
            if not container.streams.video:
                raise CrlkitError(f"{name} has no video stream. Replace it.")
            stream = container.streams.video[0]
            if (codec := stream.codec_context) is None:
                raise CrlkitError(f"{name} has a codec that FFmpeg cannot decode. Save it again as H.264.")
            if codec.width * codec.height > MAX_PIXELS:
                raise CrlkitError(
                    f"{name} is over the limit of {MAX_PIXELS:,} pixels a frame. Scale it down."
                )
            yield container, stream
    except av.FFmpegError as error:
        raise CrlkitError(f"Cannot read the video {name}: {error.strerror}. Restore or replace it.") from None
