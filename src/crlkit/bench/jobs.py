"""One cell's work, done in a worker: train or load its subject, then score what is missing."""

import pickle
import sys
import time
import traceback
from contextlib import redirect_stdout
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import torch

from crlkit.bench.cells import Cell
from crlkit.bench.columns import Column, counterfactual_values
from crlkit.bench.sources import data_identity
from crlkit.bench.subjects import Model
from crlkit.core.discovery import load_plugin
from crlkit.core.errors import CrlkitError
from crlkit.core.progress import quiet
from crlkit.core.threads import limited_threads
from crlkit.data.dataset import Dataset
from crlkit.evaluation.evaluate import evaluate
from crlkit.evaluation.sequences import has_both_kinds
from crlkit.metrics.problem import Unscorable
from crlkit.nn.seeding import seeded
from crlkit.runs.run import Run
from crlkit.training.request import Request

FORMAT = 1
RECORDS, RUNS = "scores", "runs"

_opened: dict[str, Dataset] = {}
"""A worker's datasets, by identity. Their observations are mapped from disk, so keeping them costs little."""


@dataclass
class Record:
    """What is known about a cell. It is stored in `scores/`."""

    format: int = FORMAT
    values: dict[str, float | None] = field(default_factory=dict)
    """By `Column.key`. None is a score that does not apply."""
    chance: dict[str, float | None] = field(default_factory=dict)
    counterfactuals: dict[str, Any] = field(default_factory=dict)
    """The figures of each variable, by split."""
    supervision: str = ""
    codes: int | None = None
    seconds: float | None = None
    """Of training or fitting, in the call that finished it."""
    notes: list[str] = field(default_factory=list)
    """What a reader of the table must know."""
    warnings: list[str] = field(default_factory=list)
    error: str = ""
    traceback: str = ""

    def lacks(self, columns: list[Column], context: bool) -> list[Column]:
        return [column for column in columns if column.key not in (self.chance if context else self.values)]

    def failed(self, error: BaseException) -> "Record":
        if isinstance(error, CrlkitError):
            return replace(self, error=str(error), traceback="")
        trace = "".join(traceback.format_exception(error))
        return replace(self, error=f"{type(error).__name__}: {error}", traceback=trace)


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
            model = job.cell.subject.prepare(data, Request.parse(request | {"threads": job.threads}))
            record.seconds = record.seconds or time.perf_counter() - started
            record.supervision, record.notes = model.supervision, list(model.notes)
            _score(model, data, job, record)
    except (Exception, SystemExit) as error:
        record = record.failed(error)
    return record, time.perf_counter() - started


def perform_remotely(plugins: list[str], pickled_job: bytes) -> tuple[Record, float]:
    """The job may refer to a user's modules, so it is unpacked only after they are loaded."""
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


def _score(model: Model, data: Dataset, job: Job, record: Record) -> None:
    @cache
    def encoded(split: str) -> Dataset:
        """Codes in the place of observations, so that `evaluate` treats every kind of row alike."""
        rows = data.split(split)
        codes = np.asarray(model.encode(rows)).reshape(len(rows), -1)
        record.codes = codes.shape[1]
        return replace(rows, table=rows.table.reset_index(drop=True), store=codes, folder=None)

    def way(column: Column) -> tuple[str, ...]:
        return column.split, column.metric or "", column.protocol, column.variables

    for _, group in groupby(sorted(job.columns, key=way), way):
        columns = list(group)
        if columns[0].metric:
            entries = _metric(encoded(columns[0].split), columns[0], job.context, record)
        else:
            entries = _counterfactuals(model.run, data, columns[0].split, record)
        for column in columns:
            record.values[column.key] = entries.get(column.score, {}).get("value")
            if job.context:
                record.chance[column.key] = entries.get(column.score, {}).get("chance")
    record.warnings = list(dict.fromkeys(record.warnings))


def _metric(rows: Dataset, column: Column, context: bool, record: Record) -> dict[str, Any]:
    if not rows.variables:
        raise CrlkitError("The data has no labels to score against. Give them with `labels` in its entry.")
    by_clip = column.variables == "global" and column.protocol == "default" and has_both_kinds(rows)
    if column.variables != "all" and not by_clip:
        variables = tuple(v for v in rows.variables if v.per_frame == (column.variables == "per-frame"))
        if not variables:
            return {}
        rows = replace(rows, description=replace(rows.description, variables=variables, graph=None))
    way = {"split": column.split, "protocol": column.protocol, "metrics": column.metric, "context": context}
    try:
        scores = evaluate(torch.clone, rows, device="cpu", **way)  # type: ignore[arg-type]
    except Unscorable as error:
        record.notes.append(str(error))
        return {}
    record.warnings = [*record.warnings, *scores.warnings]
    return dict((scores.global_scores or {}).get("metrics", {})) if by_clip else scores.metrics


def _counterfactuals(run: Run | None, data: Dataset, split: str, record: Record) -> dict[str, Any]:
    if run is None or not run.can_intervene:
        return {}
    scores = evaluate(run, data, split=split, metrics="mcc", context=False)
    record.warnings = [*record.warnings, *scores.warnings]
    if not scores.counterfactuals:
        return {}
    record.counterfactuals[split] = scores.counterfactuals
    values = counterfactual_values(scores.counterfactuals, data.graph)
    return {score: {"value": value} for score, value in values.items()}
