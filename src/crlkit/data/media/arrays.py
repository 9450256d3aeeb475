"""Observations that come as arrays, in memory or in NumPy and HDF5 files, read a block at a time."""

import hashlib
import math
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from crlkit.core.errors import CrlkitError
from crlkit.data.media.chunks import Chunk
from crlkit.data.media.decoding import CHUNK_BYTES, Observations, Vectors
from crlkit.data.media.formats import MAX_PIXELS
from crlkit.data.media.images import Check, Conversion, Shape
from crlkit.data.media.survey import Survey

HDF5 = (".h5", ".hdf5", ".hdf")
SLAB_BYTES = 2**29
CHANNELS = (1, 3, 4)
SURVEYED_BYTES = 2**23


@dataclass(frozen=True)
class Stack:
    """An array that may be larger than memory."""

    name: str
    shape: Shape
    dtype: np.dtype[Any]
    blocks: Callable[[], Iterator[NDArray[Any]]]

    @classmethod
    def of(cls, array: NDArray[Any], name: str) -> Self:
        step = _block_rows(array.shape, array.dtype)
        return cls(
            name, array.shape, array.dtype, lambda: (array[i : i + step] for i in range(0, len(array), step))
        )

    @classmethod
    def in_file(cls, path: Path, key: str | None = None) -> Self:
        """An .npy file, or one array of an .npz or HDF5 file. Pickled objects are never loaded."""
        if path.suffix.lower() in HDF5:
            with _hdf5(path) as file:
                return cls(
                    f"{path}:{key}", file[key].shape, file[key].dtype, partial(_hdf5_blocks, path, key)
                )
        with _member(path, key) as (_, shape, _, dtype):
            return cls(f"{path}:{key}" if key else str(path), shape, dtype, partial(_file_blocks, path, key))

    @classmethod
    def in_stream(cls, stream: IO[bytes], shape: Shape, dtype: np.dtype[Any], name: str) -> Self:
        """A file of nothing but the rows."""

        def blocks() -> Iterator[NDArray[Any]]:
            stream.seek(0)
            return _stream_blocks(stream, shape, dtype)

        return cls(name, shape, dtype, blocks)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        first = parts[0]
        if part := next((part for part in parts if part.shape[1:] != first.shape[1:]), None):
            raise CrlkitError(
                f"{part.name} has shape {part.shape}, unlike {first.name} {first.shape}. Make them agree."
            )
        shape = (sum(part.shape[0] for part in parts), *first.shape[1:])
        dtype = np.result_type(*(part.dtype for part in parts))
        return cls(
            first.name,
            shape,
            dtype,
            lambda: (b.astype(dtype, copy=False) for part in parts for b in part.blocks()),
        )

    def whole(self) -> NDArray[Any]:
        blocks = list(self.blocks())
        return np.concatenate(blocks).reshape(self.shape) if blocks else np.empty(self.shape, self.dtype)

    def rows(self, wanted: NDArray[np.int64]) -> Iterator[tuple[NDArray[np.int64], NDArray[Any]]]:
        """Blocks of the wanted rows, which must ascend, each with its positions in `wanted`."""
        start = 0
        for block in self.blocks():
            positions = np.arange(*np.searchsorted(wanted, [start, start + len(block)]))
            if len(positions):
                yield positions, block if len(positions) == len(block) else block[wanted[positions] - start]
            start += len(block)
            if not len(wanted) or start > wanted[-1]:
                return


def array_keys(path: Path) -> list[str]:
    if path.suffix.lower() in HDF5:
        keys: list[str] = []
        with _hdf5(path) as file:
            file.visit(keys.append)
            return [key for key in keys if hasattr(file[key], "shape")]
    try:
        with zipfile.ZipFile(path) as archive:
            return [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
    except zipfile.BadZipFile:
        raise CrlkitError(f"{path} is damaged, or is not an .npz file. Save or download it again.") from None


def read_array(path: Path, key: str | None = None) -> NDArray[Any]:
    return Stack.in_file(path, key).whole()


def array_observations(stack: Stack, table: pd.DataFrame, *, channels: int = 1) -> Observations | Vectors:
    """The rows `table["_row"]` as vectors or pictures. With 4 `channels`, the last is not alpha."""
    wanted = table["_row"].to_numpy()
    if stack.dtype.kind not in "biuf" or not 2 <= len(stack.shape) <= 4 or 0 in stack.shape:
        raise CrlkitError(
            f"{stack.name} is {stack.dtype} of shape {stack.shape}. Observations must be numbers: "
            "(rows, features) or (rows, height, width[, channels]). For clips, give one row per frame with "
            "`instance` and `time`."
        )
    if len(stack.shape) == 2:
        parts = stack.rows(wanted)
        vectors = (Chunk(rows, partial(_vectors, block, wanted[rows], stack.name)) for rows, block in parts)
        return Vectors(stack.shape[1:], vectors)
    channels_last(np.empty((0, *stack.shape[1:])), stack.name)

    begun: list[Iterator[tuple[NDArray[np.int64], NDArray[Any]]]] = []

    def survey(everything: bool) -> Survey:
        found, parts, seen = Survey(channels=channels), stack.rows(wanted), []
        for rows, block in parts:
            found.add_block(channels_last(block, stack.name), stack.name)
            seen += [] if everything else [(rows, block)]
            if block.dtype == np.uint8 and not found.is_of_masks:
                break  # Bytes need no curve, and all rows have one shape.
            if sum(block.nbytes for _, block in seen) > SURVEYED_BYTES:
                found.complete = False
                break
        begun[:] = [] if everything else [chain(seen, parts)]  # What was unpacked is not unpacked again.
        return found

    def chunks(conversion: Conversion, check: Check | None) -> Iterator[Chunk]:
        def convert(block: NDArray[Any]) -> NDArray[np.uint8]:
            block = channels_last(block, stack.name)
            if check and conversion.is_of_masks:
                check(np.full(block.shape[1:], block.max()))
            return conversion.convert_block(block, stack.name)

        parts = begun.pop() if begun else stack.rows(wanted)
        return (Chunk(rows, partial(convert, block)) for rows, block in parts)

    return Observations(survey, chunks)


def channels_last(block: NDArray[Any], name: str) -> NDArray[Any]:
    """Pictures as (rows, height, width, channels)."""
    if block.ndim == 3:
        return block[..., None]
    if block.shape[3] in CHANNELS:
        return block
    if block.shape[1] in CHANNELS:
        return np.moveaxis(block, 1, -1)
    raise CrlkitError(
        f"The pictures in {name} have shape {block.shape[1:]}, so {min(block.shape[1::2])} channels, but "
        "must have 1, 3 or 4 (RGBA). Choose channels, or project a stack onto one plane."
    )


def content_key(stack: Stack) -> str:
    key = hashlib.sha256(repr((stack.shape, stack.dtype)).encode())
    for block in stack.blocks():
        key.update(block.tobytes())
    return key.hexdigest()[:16]


def _vectors(block: NDArray[Any], rows: NDArray[np.int64], name: str) -> NDArray[np.float32]:
    finite = (np.abs(block.astype(np.float64)) <= np.finfo(np.float32).max).all(axis=1)
    if not finite.all():
        raise CrlkitError(
            f"Row {rows[finite.argmin()]} of {name} (from 0) is not finite. Fill or remove that row."
        )
    return block.astype(np.float32)


def _block_rows(shape: Shape, dtype: np.dtype[Any]) -> int:
    return int(np.clip(CHUNK_BYTES // 4 // max(1, math.prod(shape[1:]) * dtype.itemsize), 1, 4096))


@contextmanager
def _member(path: Path, key: str | None) -> Iterator[tuple[IO[bytes], Shape, bool, np.dtype[Any]]]:
    name = f"{path}:{key}" if key else path
    try:
        with zipfile.Path(path, f"{key}.npy").open("rb") if key else path.open("rb") as stream:
            version = np.lib.format.read_magic(stream)
            read_header = (
                np.lib.format.read_array_header_1_0
                if version[0] == 1
                else np.lib.format.read_array_header_2_0
            )
            shape, transposed, dtype = read_header(stream)
            if dtype.hasobject:
                raise CrlkitError(
                    f"{name} holds pickled objects, which could run code. Save it as numbers or as text, "
                    "for example with .astype(str)."
                )
            if math.prod(shape[1:]) > 4 * MAX_PIXELS:
                raise CrlkitError(f"{name} has shape {shape}, over the limit of {MAX_PIXELS:,} pixels a row.")
            yield stream, shape, transposed, dtype
    except FileNotFoundError:
        raise CrlkitError(f"{name} is missing. Check that the file is complete.") from None
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise CrlkitError(f"{name} is damaged ({error}). Save or download it again.") from None


def _file_blocks(path: Path, key: str | None) -> Iterator[NDArray[Any]]:
    with _member(path, key) as (stream, shape, transposed, dtype):
        if transposed or not shape:  # Rows are not contiguous in the file.
            array = np.frombuffer(stream.read(), dtype).reshape(shape or (1,), order="F")
            yield from Stack.of(array, "").blocks()
            return
        yield from _stream_blocks(stream, shape, dtype)


def _stream_blocks(stream: IO[bytes], shape: Shape, dtype: np.dtype[Any]) -> Iterator[NDArray[Any]]:
    step = _block_rows(shape, dtype)
    for start in range(0, shape[0], step):
        part = (min(step, shape[0] - start), *shape[1:])
        yield np.frombuffer(stream.read(math.prod(part) * dtype.itemsize), dtype).reshape(part)


@contextmanager
def _hdf5(path: Path) -> Iterator[Any]:
    import h5py

    try:
        with h5py.File(path, "r", locking=False) as file:  # Clusters' file systems often have no locks.
            yield file
    except (OSError, KeyError) as error:
        raise CrlkitError(f"{path} is damaged ({error}). Save or download it again.") from None


def _hdf5_blocks(path: Path, key: str | None) -> Iterator[NDArray[Any]]:
    with _hdf5(path) as file:
        array = file[key]
        if not array.shape:
            yield np.atleast_1d(array[()])
            return
        # A compressed chunk is unpacked whole, and each of Shapes3D's holds a few pixels of 15,000 pictures.
        depth, step = (array.chunks or (1,))[0], _block_rows(array.shape, array.dtype)
        most = max(1, SLAB_BYTES // max(1, math.prod(array.shape[1:]) * array.dtype.itemsize))
        step = min(most, depth * math.ceil(step / depth))
        for start in range(0, len(array), step):
            yield from Stack.of(array[start : start + step], "").blocks()
