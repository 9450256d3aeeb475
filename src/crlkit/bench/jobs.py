"""One cell's work, done in a worker: train or load its contender, then score what is missing."""

import pickle
import sys
import time
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from pathlib import Path

from crlkit.bench.cells import Cell
from crlkit.bench.columns import Column
from crlkit.bench.measuring import Measurer
from crlkit.bench.records import RECORDS, Record
from crlkit.bench.sources import data_identity
from crlkit.core.discovery import load_plugin
from crlkit.core.errors import CrlkitError
from crlkit.core.progress import quiet
from crlkit.core.threads import limited_threads
from crlkit.data.dataset import Dataset
from crlkit.nn.seeding import seeded
from crlkit.training.memory import allow_tuning
from crlkit.training.request import Request

_opened: dict[str, Dataset] = {}
"""A worker's datasets, by identity. Their observations are mapped from disk, so keeping them costs little."""


@dataclass(frozen=True)
class Job:
    cell: Cell
    key: str
    data_identity: str
    folder: Path
    """Of its run, if it trains one."""
    columns: list[Column]
    record: Record
    context: bool
    threads: int
    device: str
    work: float


def perform(job: Job) -> tuple[Record, float]:
    """The record, with any failure in it, and the seconds taken."""
    record, started = replace(job.record, error="", traceback=""), time.perf_counter()
    try:
        with quiet(), redirect_stdout(sys.stderr), limited_threads(job.threads), seeded(job.cell.seed or 0):
            data = _data(job)
            request = {"out": job.folder, "seed": job.cell.seed or 0, "device": job.device}
            model = job.cell.contender.prepare(data, Request.parse(request | {"threads": job.threads}))
            record.seconds = record.seconds or time.perf_counter() - started
            record.supervision, record.notes = model.supervision, list(model.notes)
            Measurer(model, data, record, job.context).fill(job.columns)
    except (Exception, SystemExit) as error:
        record = record.failed(error)
    return record, time.perf_counter() - started


def perform_remotely(plugins: list[str], pickled_job: bytes) -> tuple[Record, float]:
    """The job may refer to a user's modules, so it is unpacked only after they are loaded."""
    allow_tuning()
    for plugin in plugins:
        load_plugin(plugin)
    return perform(pickle.loads(pickled_job))


def _data(job: Job) -> Dataset:
    if not (job.folder.parents[1] / RECORDS).is_dir():
        raise CrlkitError(
            f"This worker cannot see {job.folder.parents[1]}. Put --out on a disk that all nodes share."
        )
    if job.data_identity not in _opened:
        data = job.cell.source.load()
        if data_identity(data) != job.data_identity:
            raise CrlkitError(
                "The data has changed since the grid started, or differs on this node. Repeat the command, "
                "on a cluster with one CRLKIT_CACHE for all nodes."
            )
        _opened[job.data_identity] = data
    return _opened[job.data_identity]
