"""The unit of work in building a store. Worker processes import this file, so it leaves pandas out."""

import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crlkit.core.errors import CrlkitError

WRITE_BUFFER = 2**18


@dataclass(frozen=True)
class Chunk:
    """Some rows, and how to make their observations: as one array that fits in memory, or one by one."""

    rows: NDArray[np.int64]
    load: Callable[[], Iterable[NDArray[Any]]]


def write_chunk(
    path: Path, header: int, shape: tuple[int, ...], dtype: np.dtype[Any], chunk: Chunk
) -> tuple[NDArray[np.int64], list[int]]:
    """Put the rows in their places after the file's header. Gives them with their checksums, never 0."""
    observations, checksums = chunk.load(), []
    if isinstance(observations, np.ndarray) and observations.shape != (len(chunk.rows), *shape):
        raise CrlkitError(f"Expected {len(chunk.rows)} observations of {shape}, got {observations.shape}.")
    # Plain writes, because a memory map grows the process and turns a full disk into a crash.
    with path.open("r+b", buffering=WRITE_BUFFER) as file:
        if isinstance(observations, np.ndarray) and len(observations) and (np.diff(chunk.rows) == 1).all():
            block = np.ascontiguousarray(observations, dtype).reshape(len(observations), -1)
            file.seek(header + int(chunk.rows[0]) * block[0].nbytes)
            file.write(block.data)
            return chunk.rows, [1 + zlib.crc32(row.data) for row in block]
        following = None
        for row, observation in zip(chunk.rows.tolist(), observations, strict=True):
            content = np.ascontiguousarray(observation, dtype).reshape(shape).data
            if row != following:  # Seeking empties the buffer.
                file.seek(header + row * content.nbytes)
            file.write(content)
            checksums.append(1 + zlib.crc32(content))
            following = row + 1
    return chunk.rows, checksums
