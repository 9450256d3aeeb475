"""From a list of pictures to the chunks that fill a store."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial

import joblib
import numpy as np

from crlkit.data.media.chunks import Chunk
from crlkit.data.media.images import (
    Named,
    Picture,
    Shape,
    decode,
    is_deep,
    opened,
    stored_shape,
    upright_size,
    white_level,
)
from crlkit.data.options import DataOptions

SURVEYED = 32
CHUNK_BYTES = 8_000_000
# Small pictures spend their time in Python rather than in the decoder, so threads do not help. Past this
# many, processes repay their start.
PROCESS_ROWS, PROCESS_PIXELS = 10_000, 160**2


@dataclass(frozen=True)
class Observations:
    """How to make the observations of some rows."""

    shape: Shape
    chunks: Iterable[Chunk]
    notes: tuple[str, ...] = ()
    white: float | None = None
    processes: bool = False


def picture_observations(pictures: Sequence[Named], options: DataOptions) -> Observations:
    """Choose one shape and one brightness scale for the pictures, from as few headers as will tell."""
    sizes = []
    for position in np.unique(np.linspace(0, len(pictures) - 1, SURVEYED).astype(int)):
        with opened(*pictures[position]) as image:
            sizes.append(upright_size(image))
    # The commonest size, and among equally common ones the middle aspect.
    commonest = max(map(sizes.count, sizes))
    usual = sorted((s for s in sizes if sizes.count(s) == commonest), key=lambda s: (s[0] / s[1], s))
    height, width = usual[len(usual) // 2]

    modes = _modes(pictures)
    shape = stored_shape(height, width, 1 if all(map(_is_grey, modes)) else 3, options.size)
    notes, white = [], options.white
    if len(set(sizes)) > 1:
        notes.append(f"The pictures differ in size. Each was scaled to fit {shape[1]}×{shape[0]}.")
    elif shape[:2] != (height, width):
        notes.append(f"The pictures were scaled from {width}×{height} to {shape[1]}×{shape[0]} (see --size).")
    if white is None and all(map(is_deep, modes)):
        peaks = joblib.Parallel(-1, prefer="threads")(joblib.delayed(_peak)(*named) for named in pictures)
        white = white_level(max(peaks), integers="F" not in modes)
        notes.append(f"The pictures have more than 8 bits. In all of them {white:g} is white (see --white).")

    step = int(np.clip(min(CHUNK_BYTES // (height * width), len(pictures) // 32), 1, 128))
    chunks = (
        Chunk(np.arange(start, start + len(part)), partial(decode, part, shape, white))
        for start in range(0, len(pictures), step)
        for part in [pictures[start : start + step]]
    )
    processes = len(pictures) >= PROCESS_ROWS and height * width <= PROCESS_PIXELS
    return Observations(shape, chunks, tuple(notes), white, processes)


def _is_grey(mode: str) -> bool:
    return mode in ("1", "L", "LA") or is_deep(mode)


def _modes(pictures: Iterable[Named]) -> set[str]:
    """Pillow's modes, up to the first colour picture, which settles both the channels and the scale."""
    modes = set()
    for named in pictures:
        with opened(*named) as image:
            modes.add(image.mode)
        if not _is_grey(image.mode):
            break
    return modes


def _peak(picture: Picture, name: str) -> float:
    with opened(picture, name) as image:
        return float(np.nan_to_num(np.asarray(image), posinf=0).max())
