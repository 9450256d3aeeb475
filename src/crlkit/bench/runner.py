"""`run_bench`: do what a grid's folder still lacks, and write the tables."""

import re
import time
from collections.abc import Iterable, Mapping
from contextlib import closing
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any

from pydantic import Field

from crlkit.bench import executors
from crlkit.bench.cells import Cell, Layout
from crlkit.bench.columns import Split
from crlkit.bench.contenders import Baseline, work
from crlkit.bench.formats import JSON, OUTPUTS, write_tables
from crlkit.bench.grid import Grid, within
from crlkit.bench.jobs import Job
from crlkit.bench.page import write_report
from crlkit.bench.records import FORMAT, RECORDS, RUNS, Record
from crlkit.bench.results import Outcome, Results
from crlkit.bench.sources import data_identity
from crlkit.bench.suites import find_grid
from crlkit.core.errors import CrlkitError, unknown_name
from crlkit.core.files import adopt, claiming, digest, is_description, locked, read_json, write_json
from crlkit.core.progress import say
from crlkit.core.settings import CommaSeparated, Names, Settings, read_toml
from crlkit.data.dataset import Dataset

TABLE_SECONDS = 10
"""The tables are brought up to date this often while a grid runs."""


class BenchOptions(Settings):
    quick: bool = False
    """One seed, little data and a few steps: for trying out."""
    only: Names = ()
    """Run only these methods, references or data entries: a,b,c. The tables still show all that is done."""
    seeds: Annotated[tuple[str | int, ...], CommaSeparated] = ()
    """Run only these of the grid's seeds: 0,1."""
    protocol: str | None = None
    """Score by this protocol instead of the grid's. Nothing is trained again."""
    split: Split | None = None
    """Score this split instead of the grid's. Choose settings on validation."""
    rescore: bool = False
    """Score finished runs again."""
    tables_only: bool = False
    """Run nothing, and write the tables from what is done."""
    workers: int | None = Field(None, ge=0, le=1024)
    """Processes. By default one for each GPU, or as many as the cores allow. 0 runs in this process."""
    ray: str | None = None
    """Run on the Ray cluster at this address."""
    device: str = Field("auto", pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$")
    """cpu, cuda, cuda:1 or mps. By default, all CUDA GPUs if there are any."""


def run_bench(
    grid: str | Path | Mapping[str, Any],
    out: str | Path,
    *,
    data: Mapping[str, Any] | None = None,
    **options: Any,
) -> Results:
    """Run a grid of methods, data and seeds, and write its tables. Repeating the call does what is left.

    Args:
        grid: A suite's name, a TOML file, or the same as a dictionary, which may hold classes and modules.
        out: The folder for the runs and the tables.
        data: Sources that replace those of the grid's data entries, by name.
        options: The fields of `BenchOptions`.
    """
    chosen, out = BenchOptions.parse(options), Path(out).expanduser().absolute()
    if chosen.ray and chosen.workers is not None:
        raise CrlkitError("On Ray the cluster's CPUs decide how many runs go at once. Leave out --workers.")
    if chosen.ray and chosen.device not in ("auto", "cpu", "cuda"):
        raise CrlkitError(f"Ray hands out CUDA GPUs itself. Use --device cuda in place of {chosen.device}.")
    if chosen.ray:
        executors.check_cluster(chosen.ray)
    if isinstance(grid, Mapping):
        file, values = None, grid
    else:
        values = read_toml(file := find_grid(grid))
    with within(file.name if file else "The grid"):
        parsed = Grid.parse({"title": file.stem if file else "Results", **values})
        columns = parsed.columns(chosen.protocol, chosen.split)
        layout = Layout(parsed, file.parent if file else Path.cwd(), bool(file), chosen.quick, data or {})
    wanted = _selected(layout, chosen)
    outputs = [out / name for name in OUTPUTS]
    if is_description(out / JSON, "title"):
        adopt("bench", out / JSON, outputs)
    with locked(out, wait=False), claiming("bench", outputs):
        (out / RECORDS).mkdir(exist_ok=True)
        bench = Bench(Results(layout, columns, out), chosen)
        jobs = bench.plan(wanted)
        try:
            bench.run(jobs)
        finally:
            write_tables(bench.results)
            write_report(bench.results)
    return bench.results


@dataclass
class Bench:
    results: Results
    options: BenchOptions
    datasets: dict[str, tuple[Dataset, str]] = field(default_factory=dict)

    def plan(self, wanted: list[bool]) -> list[Job]:
        """Open the data, fill in the finished cells, and return the others' jobs, longest first."""
        folder, layout = self.results.folder, self.results.layout
        known = {path.name.partition("-")[0] for path in (folder / RECORDS).glob("*.json")}
        runs = {path.name.rpartition("-")[2]: path for path in (folder / RUNS).glob("*")}
        jobs: dict[str, Job] = {}
        for cell, is_wanted in zip(layout.cells, wanted, strict=True):
            outcome = Outcome(cell)
            self.results.outcomes.append(outcome)
            # Data is not generated only to find that nothing was run on it.
            if not is_wanted and cell.source.key not in known:
                continue
            data, identity = self._open(cell)
            try:
                outcome.key = key = digest(cell.contender.identity(data), identity, cell.seed)
            except Exception as error:
                outcome.record = Record().failed(error)
                continue
            if (stored := self._record_file(outcome)).exists():
                outcome.record = Record(**read_json(stored, FORMAT))
            outcome.folder = runs.setdefault(key, folder / RUNS / f"{_slug(cell)}-{key}")
            record = outcome.record
            if self.options.rescore:
                record = Record(seconds=record.seconds)
            if is_wanted and (columns := record.lacks(self.results.columns, layout.grid.context)):
                settings = layout.grid.context, layout.grid.threads, self.options.device
                effort = work(cell.contender, data) if record.seconds is None else work(Baseline(""), data)
                jobs[key] = Job(cell, key, identity, outcome.folder, columns, record, *settings, effort)
        return sorted(jobs.values(), key=lambda job: -job.work)

    def run(self, jobs: list[Job]) -> None:
        done = sum(outcome.status(self.results.columns) == "done" for outcome in self.results.outcomes)
        say(f"{len(self.results.outcomes):,} runs: {done:,} are done, {len(jobs):,} to do now.")
        if not jobs:
            return
        if self.options.ray:
            ending = executors.on_ray(jobs, self.options.ray)
        elif self.options.workers == 0:
            ending = executors.in_this_process(jobs)
        else:
            ending = executors.in_pool(jobs, self.options.workers)
        clock, written = Clock(jobs), time.monotonic()
        with closing(ending):
            for count, (job, record, seconds) in enumerate(ending, 1):
                self._keep(job, record)
                left = clock.left_after(job, seconds)
                future = f" About {duration(left)} left." if left and count < len(jobs) else ""
                say(f"[{count}/{len(jobs)}] {job.cell}: {self._headline(record)} ({seconds:.0f} s).{future}")
                if time.monotonic() - written > TABLE_SECONDS:
                    write_tables(self.results)
                    written = time.monotonic()

    def _open(self, cell: Cell) -> tuple[Dataset, str]:
        if cell.source.key not in self.datasets:
            with within(f"Data {cell.source.name!r}"):
                data = cell.source.load()
            self.datasets[cell.source.key] = data, data_identity(data)
            self.results.graphs[cell.source.key] = data.graph
        self.results.datasets.setdefault(cell.source.name, self.datasets[cell.source.key][0])
        return self.datasets[cell.source.key]

    def _keep(self, job: Job, record: Record) -> None:
        for outcome in (outcome for outcome in self.results.outcomes if outcome.key == job.key):
            outcome.record = record
            file = self._record_file(outcome)
            # A failure to score again must not cost the scores that were there.
            if not (self.options.rescore and record.error and file.exists()):
                write_json(file, asdict(record))

    def _record_file(self, outcome: Outcome) -> Path:
        return self.results.folder / RECORDS / f"{outcome.cell.source.key}-{outcome.key}.json"

    def _headline(self, record: Record) -> str:
        if record.unsupported:
            return f"unsupported. {record.unsupported.rstrip('.')}"
        if record.error:
            return f"failed. {record.error.rstrip('.')}"
        values = ((column.title, record.values[column.key]) for column in self.results.columns)
        return ", ".join(f"{title} {value:.3f}" for title, value in values if value is not None) or "no score"


class Clock:
    """Estimates the time left from the jobs that have ended."""

    def __init__(self, jobs: Iterable[Job]) -> None:
        self.started, self.waiting = time.monotonic(), {job.key: job for job in jobs}
        self.ended: list[tuple[Job, float]] = []

    def left_after(self, job: Job, seconds: float) -> float:
        del self.waiting[job.key]
        self.ended.append((job, seconds))
        rates: dict[str, list[float]] = {}
        for other, taken in self.ended:
            rates.setdefault(other.cell.entry, []).append(taken / other.work)
        busy = sum(taken for _, taken in self.ended)
        usual = busy / sum(other.work for other, _ in self.ended)
        rate = {entry: fmean(values) for entry, values in rates.items()}
        needed = sum(other.work * rate.get(other.cell.entry, usual) for other in self.waiting.values())
        # The ratio of waited to worked seconds stands for the number of workers, which on Ray can change.
        return needed * min(1, (time.monotonic() - self.started) / busy) if busy else 0


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def _selected(layout: Layout, options: BenchOptions) -> list[bool]:
    rows, seeds = {*layout.grid.methods, *layout.grid.references}, [*map(str, options.seeds)]
    if unknown := [name for name in options.only if name not in rows | layout.data.keys()]:
        raise unknown_name("name for --only", unknown[0], [*layout.data, *sorted(rows)])
    if absent := [seed for seed in seeds if seed not in map(str, layout.seeds)]:
        raise CrlkitError(
            f"The seeds are {layout.seeds}, without {absent[0]}. Add it to `seeds` in the grid."
        )
    entries, sources = rows & {*options.only}, layout.data.keys() & {*options.only}
    return [
        not options.tables_only
        and (not entries or cell.entry in entries)
        and (not sources or cell.source.name in sources)
        and (not seeds or cell.seed is None or str(cell.seed) in seeds)
        for cell in layout.cells
    ]


def _slug(cell: Cell) -> str:
    """A part of a folder's name, whatever the names in the grid hold."""
    names = (
        re.sub(r"[^a-z0-9]+", "-", name.lower())[:40].strip("-") for name in (cell.source.name, cell.row)
    )
    return "_".join((*names, f"seed{cell.seed}"))
