"""A grid's results, and the tables that all formats show."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby, product
from pathlib import Path
from statistics import fmean, median, stdev
from typing import Any

import pandas as pd

from crlkit.bench.cells import Cell, Layout, spelled
from crlkit.bench.columns import TRIVIAL_EDITORS, Column, counterfactual_values
from crlkit.bench.contenders import Baseline
from crlkit.bench.records import Record
from crlkit.core.graph import Graph
from crlkit.data.dataset import Dataset

AVERAGE = "Mean over the data"


@dataclass
class Outcome:
    cell: Cell
    key: str = ""
    record: Record = field(default_factory=Record)
    folder: Path | None = None

    def status(self, columns: list[Column]) -> str:
        if self.record.unsupported:
            return "unsupported"
        if not self.record.lacks(columns, context=False):
            return "done"
        return "failed" if self.record.error else "not run"


@dataclass
class Line:
    """One row of a table: a method on a dataset, over the seeds."""

    data: str
    point: dict[str, Any]
    row: str
    design: str
    is_reference: bool
    supervision: str
    codes: str
    statuses: list[str]
    values: dict[Column, dict[int | None, float]]
    """By seed."""
    published: dict[str, float]

    @property
    def status(self) -> str:
        return _worst(self.statuses)

    @property
    def dataset(self) -> tuple[str, str]:
        return self.data, spelled(self.point)

    def statistics(self, column: Column) -> dict[str, float | None]:
        values = list(self.values[column].values())
        return {
            "mean": fmean(values) if values else None,
            "median": median(values) if values else None,
            "deviation": stdev(values) if len(values) > 1 else None,
            "minimum": min(values, default=None),
            "maximum": max(values, default=None),
        }


@dataclass(repr=False)
class Results:
    layout: Layout
    columns: list[Column]
    folder: Path
    outcomes: list[Outcome] = field(default_factory=list)
    datasets: dict[str, Dataset] = field(default_factory=dict)
    """One of each data entry's datasets, if any was opened."""
    graphs: dict[str, Graph | None] = field(default_factory=dict)
    """Of every opened dataset, by its source's key."""

    def __repr__(self) -> str:
        return f"Results({str(self.folder)!r}, {len(self.outcomes)} runs, {len(self.failures)} failed)"

    @property
    def failures(self) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if outcome.status(self.columns) == "failed"]

    @property
    def runs(self) -> pd.DataFrame:
        """One row for each run and score."""
        return pd.DataFrame(self.run_entries()).astype(
            {"seed": "Int64", "codes": "Int64", "value": float, "chance": float}
        )

    @property
    def summary(self) -> pd.DataFrame:
        """One row for each dataset, method and score, with statistics over the seeds."""
        return pd.DataFrame(self.summary_entries())

    def to_dict(self) -> dict[str, Any]:
        return {
            "title": self.layout.grid.title,
            "runs": self.run_entries(),
            "summary": self.summary_entries(),
        }

    def run_entries(self) -> list[dict[str, Any]]:
        entries = []
        for outcome in self.outcomes:
            cell, record, status = outcome.cell, outcome.record, outcome.status(self.columns)
            run = outcome.folder if outcome.folder and outcome.folder.is_dir() else None
            before = _identify(cell.source.name, cell.source.point, cell.row, cell.source.design)
            before |= {"supervision": cell.supervision or record.supervision, "seed": cell.seed}
            after = {"status": status, "codes": record.codes, "seconds": record.seconds}
            after |= {"run": str(run.relative_to(self.folder)) if run else ""}
            after |= {"error": record.error if status == "failed" else record.unsupported}
            for column in self.columns:
                figures = {"value": record.values.get(column.key), "chance": record.chance.get(column.key)}
                entries.append(before | column.model_dump() | figures | after)
        return entries

    def summary_entries(self) -> list[dict[str, Any]]:
        return [
            _identify(line.data, line.point, line.row, line.design)
            | {"supervision": line.supervision, **column.model_dump(), **line.statistics(column)}
            | {"runs": len(line.values[column]), "failed": line.statuses.count("failed")}
            | {"published": line.published.get(column.score)}
            for line in self.lines()
            for column in self.columns
        ]

    def lines(self, average: bool = False) -> list[Line]:
        """In the grid's order, and then the means over the data, if the grid or the caller asks for them."""
        groups: dict[tuple[Any, ...], list[Outcome]] = {}
        for outcome in self.outcomes:
            cell = outcome.cell
            place = cell.source.name, spelled(cell.source.point), cell.source.design
            groups.setdefault((*place, cell.row, isinstance(cell.contender, Baseline)), []).append(outcome)
        lines = []
        for _, on_one_dataset in groupby(groups.items(), lambda group: group[0][:2]):
            rows = [outcomes for _, outcomes in on_one_dataset]
            lines += [*map(self._line, rows), *self._trivial_editors(rows)]
        return lines + self._averages(lines) if average or self.layout.grid.average else lines

    def _trivial_editors(self, rows: list[list[Outcome]]) -> Iterator[Line]:
        """They edit the same pictures beside every method, so one run for each design gives their scores."""
        edited = {
            o.cell.source.design: o for row in rows[::-1] for o in row[::-1] if o.record.counterfactuals
        }
        for outcome, (editor, title) in product(edited.values(), TRIVIAL_EDITORS.items()):
            source = outcome.cell.source
            values: dict[Column, dict[int | None, float]] = {}
            for column in self.columns:
                stored = outcome.record.counterfactuals.get(column.split, {"variables": {}})
                value = counterfactual_values(stored, self.graphs[source.key], editor).get(column.score)
                values[column] = {} if value is None else {None: value}
            if any(values.values()):
                labels = "none" if editor == "unchanged" else "labels"
                yield Line(
                    source.name, source.point, title, source.design, True, labels, "", ["done"], values, {}
                )

    def _line(self, outcomes: list[Outcome]) -> Line:
        cell, records = outcomes[0].cell, {outcome.cell.seed: outcome.record for outcome in outcomes}
        values = {
            column: {
                seed: value
                for seed, record in records.items()
                if (value := record.values.get(column.key)) is not None
            }
            for column in self.columns
        }
        published = self.layout.data[cell.source.name].published.get(cell.row, [])
        return Line(
            cell.source.name,
            cell.source.point,
            cell.row,
            cell.source.design,
            isinstance(cell.contender, Baseline),
            cell.supervision or _distinct(record.supervision for record in records.values()),
            _distinct(record.codes for record in records.values()),
            [outcome.status(self.columns) for outcome in outcomes],
            values,
            dict(zip(self.layout.grid.published.scores, published, strict=False)),
        )

    def _averages(self, lines: list[Line]) -> list[Line]:
        """Of each method that ran on all the data, and of the references that had the same designs."""
        datasets = len({line.dataset for line in lines})
        methods = _by_row(line for line in lines if not line.is_reference)
        groups = [group for group in methods if len(group) == datasets > 1]
        # Files have no design, so one row's design may differ between the datasets.
        for had in dict.fromkeys(tuple((line.dataset, line.design) for line in group) for group in groups):
            groups += _by_row(
                line for line in lines if line.is_reference and (line.dataset, line.design) in had
            )
        return [self._average(group) for group in groups]

    def _average(self, lines: list[Line]) -> Line:
        """A seed counts only once it has a score on every dataset, lest a failure raise the mean."""
        return Line(
            AVERAGE,
            {},
            lines[0].row,
            _distinct(line.design for line in lines),
            lines[0].is_reference,
            _distinct(line.supervision for line in lines),
            "",
            [_worst(statuses) for statuses in zip(*(line.statuses for line in lines), strict=False)],
            {column: _means([line.values[column] for line in lines]) for column in self.columns},
            _means([line.published for line in lines]),
        )


def _identify(data: str, point: dict[str, Any], row: str, design: str) -> dict[str, Any]:
    return {"data": data, "setting": spelled(point), "method": row, "design": design}


def _by_row(lines: Iterable[Line]) -> list[list[Line]]:
    groups: dict[str, list[Line]] = {}
    for line in lines:
        groups.setdefault(line.row, []).append(line)
    return list(groups.values())


def _distinct(items: Iterable[Any]) -> str:
    return "; ".join(str(item) for item in dict.fromkeys(items) if item)


def _worst(statuses: Sequence[str]) -> str:
    return min(statuses, key=["unsupported", "failed", "not run", "done"].index)


def _means(tables: Sequence[dict[Any, float]]) -> dict[Any, float]:
    return {key: fmean(t[key] for t in tables) for key in tables[0] if all(key in t for t in tables)}
