"""Test an editor on held-out rows, beside trivial editors and the truth."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from crlkit.core.graph import Graph
from crlkit.core.progress import progress
from crlkit.core.variables import Variable
from crlkit.data.dataset import Dataset
from crlkit.data.simulation import Simulator
from crlkit.evaluation.counterfactuals.features import shrunk
from crlkit.evaluation.counterfactuals.measures import Edit, Figures, Measures, RealRows, squared_distance
from crlkit.evaluation.counterfactuals.reference import SIDE, Reference, best_labelled, labels_of, measured
from crlkit.evaluation.counterfactuals.regression import Array
from crlkit.evaluation.counterfactuals.trials import Trial, Trials
from crlkit.evaluation.counterfactuals.verdicts import verdict

MOST_VARIABLES = 50
EDITS, FEWEST_EDITS, PIXELS, BYTES = 256, 64, 128 * 64 * 64, 64 << 20
REAL_ROWS, FEWEST_LABELS = 256, 16
COMPOSITION_EDITS = 10
SHOWN, USEFUL = 0.05, 0.25
"""The skill from which a variable counts as shown, and from which the predictor can judge its edits."""
RECOGNISABLE = 0.3
"""Groups whose rows are less alike than this, in `identity`, are sites or batches and not subjects."""


class Examiner:
    """`data` is held out, and `training` gives the values to ask for and all that is fitted."""

    def __init__(
        self,
        data: Dataset,
        training: Dataset,
        variables: Sequence[Variable],
        graph: Graph | None,
        simulator: Simulator | None = None,
        count: int | None = None,
        seed: int = 0,
    ) -> None:
        self.data, self.seed = data, seed
        self.reference = Reference(training, variables, graph, seed)
        count, labels = count or _affordable(data), labels_of(data, variables)
        self._order = best_labelled(labels, max(count, REAL_ROWS), np.random.default_rng(seed))
        self.trials = Trials(data, self.reference, self._order[:count], simulator)
        self.real = RealRows(self.reference, measured(data, self._order), labels[self._order])
        self._axiom_rows = max(8, count // 8)

    def scores(self, edit: Edit, read: Callable[[Array], Array] | None = None) -> dict[str, Any]:
        """`read` gives the editor's own reading of observations, (rows, variables), if it has one."""
        names, variables = self.reference.names[:MOST_VARIABLES], {}
        own = None if read is None else self._read_real(read)
        with progress("Testing counterfactuals", len(names)) as advance:
            for column, name in enumerate(names):
                variables[name] = self._examine(column, edit, read, own)
                advance()
        pairs = None
        if any(entry["truth"] is None for entry in variables.values()) and (measures := self._paired(None)):
            pairs = self._figures(measures, self._edited(edit, measures.trial))
        rows = len(self.trials.rows)
        return {"rows": rows, "variables": variables, "pairs": pairs, "composition": self._composition(edit)}

    def _examine(
        self, column: int, edit: Edit, read: Callable[[Array], Array] | None, own: Array | None
    ) -> Figures:
        measures = None if self.trials.simulator else self._paired(column)
        measures = measures or Measures(self.real, self.trials.drawn(column, self._random(column)), column)
        trial, coding = measures.trial, self.reference.codings[column]
        edited, asked = self._edited(edit, trial), trial.values[:, column]
        entry = self._figures(measures, edited)
        start, best = entry["baselines"]["unchanged"]["effectiveness"], self.real.miss(column, asked)
        skill = self.real.skill(column, self.reference.predictor.reader(column))
        own_skill = 0 if own is None else coding.skill(own[:, column], self.real.labels[:, column])
        is_useful = best is not None and skill >= USEFUL and best < (1 - USEFUL) * start
        own_progress = None
        if read is not None and not is_useful and own_skill >= USEFUL and not measures.is_predictable:
            far, left = (
                coding.misses(values, asked).mean()
                for values in (trial.before[:, column], read(edited)[:, column])
            )
            own_progress = float(max(0, 1 - left / far)) if far else None
        entry |= {
            "error_of_mean_image": measures.error(self.reference.overall_mean),
            "effectiveness_on_real": best,
            "effectiveness_unchanged": start,
            "predictor_useful": is_useful,
            "own_progress": own_progress,
            "shown": max(skill, own_skill) > SHOWN or not self._can_tell(column),
            "reversibility": self._reversibility(edit, trial, edited),
        }
        return verdict(entry, coding.variable, measures.is_predictable) | entry

    def _figures(self, measures: Measures, edited: Array) -> Figures:
        trial = measures.trial
        results = {
            name: edit(trial.inputs, trial.values) for name, edit in measures.trivial_editors().items()
        }
        results |= {} if trial.truth is None else {"truth": trial.truth}
        return {
            "rows": len(trial.rows),
            "truth": trial.truth_source,
            **measures(shrunk(edited, SIDE)),
            "baselines": {name: measures(result) for name, result in results.items()},
        }

    def _paired(self, column: int | None) -> Measures | None:
        trial = self.trials.paired(column, self._random(column))
        if trial is None:
            return None
        measures = Measures(self.real, trial, column)
        identity = measures.identity(measures.trivial_editors()["shifted"](trial.inputs, trial.values))
        return measures if not self.reference.has_identity or (identity or 0) > RECOGNISABLE else None

    def _edited(self, edit: Edit, trial: Trial) -> Array:
        return np.ascontiguousarray(edit(self.data.observations(trial.rows), trial.values))

    def _read_real(self, read: Callable[[Array], Array]) -> Array:
        parts = np.array_split(self._order, math.ceil(len(self._order) / len(self.trials.rows)))
        return np.concatenate([read(self.data.observations(part)) for part in parts])

    def _can_tell(self, column: int) -> bool:
        """Whether the held-out rows have enough labels, and different ones, for a constant to be beaten."""
        known = self.real.labels[np.isfinite(self.real.labels[:, column]), column]
        return len(known) >= FEWEST_LABELS and len(np.unique(known)) > 1

    def _reversibility(self, edit: Edit, trial: Trial, edited: Array) -> float:
        """The distance after an edit and its undoing (Monteiro et al. 2023)."""
        rows = slice(self._axiom_rows)
        restored = edit(edited[rows], np.where(np.isnan(trial.values), np.nan, trial.before)[rows])
        return squared_distance(restored, self.data.observations(trial.rows[rows])) ** 0.5

    def _composition(self, edit: Edit) -> dict[str, float]:
        """Drift under edits that ask for a variable's present value. Rows take the variables in turn."""
        labels, drift = self.trials.labels[: self._axiom_rows], {}
        start = current = self.data.observations(self.trials.rows[: self._axiom_rows])
        turn = np.arange(len(start))[:, None] % labels.shape[1] == np.arange(labels.shape[1])
        for edits in range(1, COMPOSITION_EDITS + 1):
            current = edit(current, np.where(turn, labels, np.nan))
            if edits in (1, COMPOSITION_EDITS):
                drift[str(edits)] = squared_distance(current, start) ** 0.5
        return drift

    def _random(self, column: int | None) -> np.random.Generator:
        return np.random.default_rng([self.seed, len(self.reference.names) if column is None else column])


def _affordable(data: Dataset) -> int:
    """Edits for each variable. A generative decoder takes time for every pixel."""
    by_time = np.clip(PIXELS // math.prod(data.store.shape[1:3]), FEWEST_EDITS, EDITS)
    return int(min(by_time, max(16, BYTES // data.store[0].nbytes)))
