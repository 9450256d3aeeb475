"""Fill in a record's columns for one model."""

from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crlkit.bench.columns import Column, counterfactual_values
from crlkit.bench.contenders import PreparedModel
from crlkit.bench.records import Record
from crlkit.core.errors import CrlkitError
from crlkit.data.dataset import INTERVENED, Dataset
from crlkit.data.leaks import unseen
from crlkit.data.simulation import simulator_for
from crlkit.evaluation.codes import score_codes
from crlkit.evaluation.collapse import collapse
from crlkit.evaluation.evaluate import evaluate
from crlkit.evaluation.intervened import score_intervened
from crlkit.evaluation.sequences import has_both_kinds
from crlkit.metrics.base import METRICS
from crlkit.metrics.problem import Unscorable
from crlkit.metrics.scoring import score

Entries = dict[str, dict[str, Any]]
"""For each score, its `value` and perhaps its `chance`."""


@dataclass
class Measurer:
    model: PreparedModel
    data: Dataset
    record: Record
    context: bool

    def __post_init__(self) -> None:
        self._encoded = cache(self._encode)

    def fill(self, columns: list[Column]) -> None:
        """Columns that one computation gives are taken together."""

        def way(column: Column) -> tuple[str, ...]:
            _, source, _, metric = column.definition
            own = (metric or "", column.protocol, column.variables) if source == "codes" else ()
            return source, column.split, *own

        if not self.data.variables:
            raise CrlkitError(
                "The data has no labels to score against. Give them with `labels` in its entry."
            )
        takers = {
            "codes": self._metric,
            "intervened": self._intervened,
            "counterfactuals": self._edits,
            "structure": self._structure,
        }
        for (source, *_), group in groupby(sorted(columns, key=way), way):
            together = list(group)
            entries = takers[source](together)
            for column in together:
                self.record.values[column.key] = entries.get(column.score, {}).get("value")
                if self.context:
                    self.record.chance[column.key] = entries.get(column.score, {}).get("chance")

    def _encode(self, split: str) -> tuple[Dataset, NDArray[Any]]:
        rows, warnings = unseen(self.data, split)
        self._warn(warnings)
        codes = np.asarray(self.model.encode(rows)).reshape(len(rows), -1)
        self.record.codes = codes.shape[1]
        return rows, codes

    def _options(self, columns: list[Column]) -> dict[str, Any]:
        metrics = [METRICS.get(str(column.definition.metric)) for column in columns]
        # Names form blocks, whose matrices are slow to fill, and most columns do not use them.
        names = self.model.code_names if any(metric.uses_blocks for metric in metrics) else None
        return {"metrics": metrics, "context": self.context, "code_names": names}

    def _metric(self, columns: list[Column]) -> Entries:
        column, (rows, codes) = columns[0], self._encoded(columns[0].split)
        by_clip = column.variables == "global" and column.protocol == "default" and has_both_kinds(rows)
        if column.variables != "all" and not by_clip:
            variables = tuple(v for v in rows.variables if v.per_frame == (column.variables == "per-frame"))
            if not variables:
                return {}
            rows = replace(rows, description=replace(rows.description, variables=variables, graph=None))
        try:
            scores, of_clips = score_codes(rows, codes, protocol=column.protocol, **self._options(columns))
        except Unscorable as error:
            self.record.notes.append(str(error))
            return {}
        self._warn(scores.warnings)
        # Only the codes are judged: these lack the style that the run's decoder would need.
        if self.model.run and (problem := collapse(None, rows, codes, scores)):
            self.record.notes.append(problem)
        return (of_clips.metrics if of_clips else {}) if by_clip else scores.metrics

    def _intervened(self, columns: list[Column]) -> Entries:
        split, data = columns[0].split, self.data
        if split != "test":  # The data's own intervened rows are for testing, not for choosing settings.
            data = data.subset((data.table["split"] != INTERVENED).to_numpy())
        simulator = (lambda: None) if self.model.is_file else partial(simulator_for, data.split(split))
        scorer = partial(score, **self._options(columns))
        try:
            scores = score_intervened(data, simulator, self.model.encode, scorer, 0)
        except CrlkitError:
            if not self.model.is_file:
                raise
            self.record.notes.append("The file has no codes for the intervened rows.")
            return {}
        return {f"{key}_intervened": entry for key, entry in (scores["metrics"] if scores else {}).items()}

    def _structure(self, columns: list[Column]) -> Entries:
        if (run := self.model.run) is None:
            return {}
        way: dict[str, Any] = {"context": False, "intervened": False, "counterfactual_rows": 0}
        return evaluate(run, self.data, split=columns[0].split, metrics="mcc", **way).metrics

    def _edits(self, columns: list[Column]) -> Entries:
        run, split = self.model.run, columns[0].split
        if run is None or not run.can_intervene or not run.is_named:
            return {}
        scores = evaluate(run, self.data, split=split, metrics="mcc", context=False, intervened=False)
        self._warn(scores.warnings)
        if not scores.counterfactuals:
            return {}
        self.record.counterfactuals[split] = scores.counterfactuals
        values = counterfactual_values(scores.counterfactuals, self.data.graph)
        return {key: {"value": value} for key, value in values.items()}

    def _warn(self, warnings: list[str]) -> None:
        self.record.warnings = list(dict.fromkeys([*self.record.warnings, *warnings]))
