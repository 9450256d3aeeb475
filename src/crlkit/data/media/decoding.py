"""From a list of pictures to the chunks that fill a store."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from crlkit.data.media.chunks import Chunk
from crlkit.data.media.formats import Named, opened
from crlkit.data.media.images import Check, Conversion, Shape, decode
from crlkit.data.media.survey import Survey

CHUNK_BYTES = 8_000_000
# Small pictures spend their time in Python rather than in the decoder, so threads do not help. Past this
# many, processes repay their start.
PROCESS_ROWS, PROCESS_PIXELS = 10_000, 160**2


@dataclass(frozen=True)
class Observations:
    """How to make the pictures of some rows."""

    survey: Callable[[bool], Survey]
    """Of all the pictures if asked, and otherwise of as many as are quick to look at."""
    chunks: Callable[[Conversion, Check | None], Iterable[Chunk]]
    """The check is of each picture before it is converted."""
    processes: bool = False


@dataclass(frozen=True)
class Vectors:
    """How to make the observations of rows that are not pictures."""

    shape: Shape
    chunks: Iterable[Chunk]


def picture_observations(pictures: Sequence[Named]) -> Observations:
    """Pictures that can be read in any order."""
    return _observations(len(pictures), lambda rows: (pictures[row] for row in rows.tolist()), in_order=False)


def streamed_observations(count: int, fetch: Callable[[NDArray[np.int64]], Iterator[Named]]) -> Observations:
    """Pictures inside large files. `fetch` gives those at some ascending positions."""
    return _observations(count, fetch, in_order=True)


def _observations(
    count: int, fetch: Callable[[NDArray[np.int64]], Iterator[Named]], *, in_order: bool
) -> Observations:
    def survey(everything: bool) -> Survey:
        wanted = count if everything else min(count, int(np.clip(count // 32, 64, 512)))
        found = Survey(complete=wanted == count)
        for picture, name in fetch(
            np.linspace(0, (wanted if in_order else count) - 1, wanted).round().astype(int)
        ):
            with opened(picture, name) as image:
                found.add(image, name)
        return found

    with opened(*next(fetch(np.arange(1)))) as first:
        pixels = int(np.prod(first.shape[:2] if isinstance(first, np.ndarray) else first.size))
    step = int(np.clip(min(CHUNK_BYTES // pixels, count // 32), 1, 128))

    def chunks(conversion: Conversion, check: Check | None) -> Iterator[Chunk]:
        pictures = fetch(np.arange(count))
        for start in range(0, count, step):
            part = list(islice(pictures, step))
            yield Chunk(np.arange(start, start + len(part)), partial(decode, part, conversion, check))

    return Observations(survey, chunks, count >= PROCESS_ROWS and pixels <= PROCESS_PIXELS)
