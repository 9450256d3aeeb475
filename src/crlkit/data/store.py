"""The dataset folder: built chunk by chunk on all cores, resumable, and complete once dataset.json exists."""

import hashlib
import math
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from rich import filesize

from crlkit.core.arrays import is_whole
from crlkit.core.errors import CrlkitError
from crlkit.core.files import (
    cache_folder,
    check_folder,
    is_description,
    locked,
    read_json,
    replacing,
    replacing_folder,
    write_json,
)
from crlkit.core.graph import Graph
from crlkit.core.progress import progress
from crlkit.core.variables import Variable
from crlkit.data.dataset import Dataset, Description
from crlkit.data.media.chunks import Chunk, write_chunk
from crlkit.data.media.images import Conversion

FORMAT = 2
DESCRIPTION, TABLE, OBSERVATIONS = "dataset.json", "factors.parquet", "observations.npy"
FILES = (OBSERVATIONS, TABLE, DESCRIPTION)
UNFINISHED, DONE_ROWS = "unfinished.json", "unfinished.rows"


@dataclass(frozen=True)
class Plan:
    """All that is known of a dataset before its observations are decoded or drawn."""

    description: Description
    table: pd.DataFrame
    shape: tuple[int, ...]
    """Of one stored observation: (height, width, channels) or (features,)."""
    chunks: Iterable[Chunk]
    processes: bool = False
    """Whether chunks need processes because their work holds the interpreter lock."""

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(np.uint8 if len(self.shape) == 3 else np.float32)


def is_store(folder: Path) -> bool:
    return (folder / DESCRIPTION).is_file()


def open_store(folder: Path) -> Dataset:
    description = read_description(folder / DESCRIPTION)
    try:
        table = _read_rows(folder / TABLE)
        store = np.load(folder / OBSERVATIONS, mmap_mode="r")
        if len(store) != len(table):
            raise ValueError(f"{len(table)} rows but {len(store)} observations")
        return Dataset(description, table, store, folder)
    except (OSError, ValueError, EOFError, KeyError, TypeError) as error:
        raise CrlkitError(
            f"The dataset {folder} is damaged ({error}). Delete it and make it again."
        ) from None


def finished_store(folder: Path, fingerprint: str) -> Dataset | None:
    """The cached dataset, if it is complete and was built from this fingerprint."""
    try:
        return open_store(folder) if is_store(folder) and fingerprint_in(folder) == fingerprint else None
    except CrlkitError:
        (folder / DESCRIPTION).unlink(missing_ok=True)  # A damaged cache entry is simply made again.
        return None


@contextmanager
def lean_tables() -> Iterator[None]:
    """Arrow's own allocator keeps what is freed, which comes to several times the size of a table."""
    before = pa.default_memory_pool()
    pa.set_memory_pool(pa.system_memory_pool())
    try:
        yield
    finally:
        pa.set_memory_pool(before)


@lean_tables()
def _read_rows(path: Path) -> pd.DataFrame:
    # Each of Arrow's threads would keep a heap of its own, which together outweigh the table.
    with pq.ParquetFile(path, pre_buffer=False) as file:
        return file.read(use_threads=False).to_pandas(use_threads=False)


@lean_tables()
def _write_rows(path: Path, table: pd.DataFrame) -> None:
    # Dictionaries of values that never repeat take several times the table's memory.
    with replacing(path) as temporary:
        rows = pa.Table.from_pandas(table, preserve_index=False, nthreads=1)
        pq.write_table(rows, temporary, use_dictionary=False, data_page_size=2**15)


def read_description(path: Path) -> Description:
    content = read_json(path, FORMAT)
    try:
        return description_from_json(content)
    except (ValueError, KeyError, TypeError) as error:
        raise CrlkitError(f"{path} is damaged ({error}). Restore it, or make the folder again.") from None


def write_description(path: Path, description: Description) -> None:
    write_json(path, {"format": FORMAT} | description_to_json(description))


def description_to_json(description: Description) -> dict[str, Any]:
    graph = description.graph
    return asdict(description) | {"graph": None if graph is None else graph.to_list()}


def description_from_json(content: dict[str, Any]) -> Description:
    variables = tuple(Variable(**variable) for variable in content["variables"])
    graph = None if content["graph"] is None else Graph.of((v.name for v in variables), content["graph"])
    fields = {key: value for key, value in content.items() if key != "format"}
    fields |= {"variables": variables, "graph": graph, "notes": tuple(content["notes"])}
    if content.get("conversion"):
        fields["conversion"] = Conversion.from_json(content["conversion"])
    return Description(**fields)


def build_store(
    folder: Path, plan: Plan, title: str, *, workers: int | None = None, force: bool = False
) -> Dataset:
    """Write the plan into `folder`, continuing an interrupted build of the same fingerprint.

    With `force`, a finished dataset is replaced once the new one is whole.
    """
    try:
        with locked(folder, wait=True):
            is_ours = is_description(folder / DESCRIPTION, "variables") or (folder / UNFINISHED).is_file()
            if not is_ours and folder.parent.parent != cache_folder():
                check_folder(folder, FILES, force=force)
            elif _holds(folder, plan):
                return open_store(folder)
            elif not force and fingerprint_in(folder) not in (None, plan.description.fingerprint):
                raise CrlkitError(f"{folder} holds other content. Use another --out, or add --force.")
            with replacing_folder(folder, FILES) if is_store(folder) else nullcontext(folder) as place:
                _build(place, plan, title, workers)
    except OSError as error:
        error.filename = error.filename or (str(folder) if error.errno else None)
        raise
    return open_store(folder)


def _holds(folder: Path, plan: Plan) -> bool:
    with suppress(CrlkitError):
        return is_store(folder) and open_store(folder).description.fingerprint == plan.description.fingerprint
    return False


def _build(folder: Path, plan: Plan, title: str, workers: int | None) -> None:
    if fingerprint_in(folder) != plan.description.fingerprint:
        _start(folder, plan)
    description = replace(plan.description, checksum=_fill(folder, plan, title, workers))
    _write_rows(folder / TABLE, plan.table)
    write_description(folder / DESCRIPTION, description)
    for name in (UNFINISHED, DONE_ROWS):
        (folder / name).unlink(missing_ok=True)


def fingerprint_in(folder: Path) -> str | None:
    markers = (folder / name for name in (DESCRIPTION, UNFINISHED) if (folder / name).is_file())
    return next((read_json(marker).get("fingerprint") for marker in markers), None)


def require_space(folder: Path, needed: int) -> None:
    """Refuse to start what would fill the disk. The folder need not exist yet."""
    free = shutil.disk_usage(next(path for path in (folder, *folder.parents) if path.exists())).free
    if needed > free:
        raise CrlkitError(
            f"This data needs {filesize.decimal(needed)}, but {folder} has {filesize.decimal(free)} free. "
            "Lower --samples or --size, or use another disk (CRLKIT_CACHE moves the cache)."
        )


def _start(folder: Path, plan: Plan) -> None:
    require_space(folder, len(plan.table) * math.prod(plan.shape) * plan.dtype.itemsize)
    for name in (DESCRIPTION, DONE_ROWS, OBSERVATIONS):
        (folder / name).unlink(missing_ok=True)
    write_json(folder / UNFINISHED, {"fingerprint": plan.description.fingerprint})


def _fill(folder: Path, plan: Plan, title: str, workers: int | None) -> str:
    """Write the rows that are not there yet, and give a checksum of them all."""
    path, rows = folder / OBSERVATIONS, len(plan.table)
    if not (
        is_whole(path) and (folder / DONE_ROWS).exists() and (folder / DONE_ROWS).stat().st_size == 8 * rows
    ):
        (folder / DONE_ROWS).unlink(missing_ok=True)
        np.lib.format.open_memmap(path, "w+", plan.dtype, (rows, *plan.shape))
        with replacing(folder / DONE_ROWS) as temporary:
            temporary.write_bytes(bytes(8 * rows))
    # A row's checksum once it is written, and 0 until then.
    done = np.memmap(folder / DONE_ROWS, np.uint64, "r+")
    header = np.load(path, mmap_mode="r").offset
    jobs = (
        joblib.delayed(write_chunk)(path, header, plan.shape, plan.dtype, chunk)
        for chunk in plan.chunks
        if not done[chunk.rows].all()
    )
    prefer = "processes" if plan.processes else "threads"
    pool = joblib.Parallel(workers or -1, prefer=prefer, return_as="generator_unordered", batch_size=1)
    with progress(title, rows, int(np.count_nonzero(done))) as advance:
        for written, checksums in pool(jobs):
            done[written] = checksums
            advance(len(written))
    if not done.all():
        raise RuntimeError(f"No chunk gave row {int(done.argmin())}.")
    return hashlib.sha256(repr(plan.shape).encode() + done.tobytes()).hexdigest()[:16]
