"""A run's counterfactuals, judged against a simulator's truth and by Monteiro et al.'s (2023) axioms."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from crlkit.core.variables import Variable
from crlkit.data.dataset import Dataset
from crlkit.data.simulation import Simulator
from crlkit.metrics.mechanism import mechanism_error
from crlkit.runs.observations import unlabelled
from crlkit.runs.run import Run
from crlkit.scm.model import Intervention

Array = NDArray[Any]
Figures = dict[str, float | None]

INVISIBLE_BELOW = 1e-7
"""An intervention that changes the mean squared pixel by less than this does not show."""
AXIOM_ROWS = 64
COMPOSITION_EDITS = 10
PARENT_VALUES, NOISE_DRAWS = 48, 192
FULL_UP_TO = 20
"""An edit costs the square of the number of variables, so beyond this many, fewer parent values are tried."""
MOST_VARIABLES = 50


@dataclass
class Examiner:
    """Tests one run on some held-out rows."""

    run: Run
    rows: Dataset
    reference: Dataset
    """The training split, whose labels give the values to ask for."""
    simulator: Simulator | None
    reader: Callable[[Array], Array] | None
    """A separately trained predictor, from observations to (rows, the run's variables)."""
    seed: int

    def scores(self) -> dict[str, Any]:
        variables = {v.name: self._examine(v) for v in self.run.variables[:MOST_VARIABLES]}
        return {"rows": len(self.rows), "variables": variables, "composition": self._composition()}

    def _examine(self, variable: Variable) -> Figures:
        known = self._column(self.reference, variable)
        rng = np.random.default_rng([self.seed, self.run.variables.index(variable)])
        asked = rng.choice(known[np.isfinite(known)], len(self.rows))
        edited = self.run.editor.edit(self.rows, self._setting(variable, asked), codes=self._codes)
        figures: Figures = {}
        if self.simulator is not None:
            truth = self.simulator.counterfactual(np.arange(len(self.rows)), {variable.name: asked})[0]
            figures |= self._against_truth(edited, truth) | self._mechanism(variable, self.simulator, rng)
        if self.reader is not None:
            column, spread = self.run.variables.index(variable), float(np.nanstd(known)) or 1.0
            actual = self._column(self.rows, variable)
            figures |= {
                "effectiveness": _miss(variable, self.reader(edited)[:, column], asked, spread),
                "effectiveness_on_real": _miss(variable, self._read_inputs[:, column], actual, spread),
                "effectiveness_unchanged": _miss(variable, self._read_inputs[:, column], asked, spread),
            }
        undo = self._setting(variable, self._actual[:, self.run.variables.index(variable)])
        restored = self.run.editor.edit(unlabelled(edited[:AXIOM_ROWS]), undo[:AXIOM_ROWS])
        return figures | {"reversibility": squared_distance(restored, self._inputs[:AXIOM_ROWS]) ** 0.5}

    def _against_truth(self, edited: Array, truth: Array) -> Figures:
        unchanged = squared_distance(truth, self._inputs)
        if unchanged < INVISIBLE_BELOW:
            return {"error": None, "error_of_mean_image": None}
        return {
            "error": squared_distance(truth, edited) / unchanged,
            "error_of_mean_image": squared_distance(truth, self._mean_observation) / unchanged,
        }

    def _mechanism(self, variable: Variable, simulator: Simulator, rng: np.random.Generator) -> Figures:
        """Both models with the true parents set to the same values, each with its own noise."""
        names = [other.name for other in self.run.variables]
        parents = simulator.scm.graph.parents(variable.name)
        lagged = any(edge.lag for edge in simulator.scm.graph.edges)
        if lagged or not parents or variable.kind == "categorical" or not set(parents) <= set(names):
            return {}
        count = max(2, round(PARENT_VALUES * min(1, FULL_UP_TO / len(names)) ** 3))
        settings = np.repeat(self._actual[:count], NOISE_DRAWS, axis=0)
        settings[:, ~np.isin(names, parents)] = np.nan
        held = {name: Intervention(value=settings[:, names.index(name)]) for name in parents}
        true = simulator.scm.evaluate(simulator.scm.sample_noise(rng, len(settings)), held)[variable.name]
        editor = self.run.editor
        codes = self._codes[rng.integers(len(self.rows), size=len(settings))]
        learned = editor.values(editor.intervene(codes, settings))[:, names.index(variable.name)]
        period = variable.period if variable.kind == "circular" else None
        distance = mechanism_error(true.reshape(-1, NOISE_DRAWS), learned.reshape(-1, NOISE_DRAWS), period)
        return {
            "mechanism_error": distance / (float(np.nanstd(self._column(self.reference, variable))) or 1.0)
        }

    def _composition(self) -> dict[str, float]:
        """Drift under edits that ask for a variable's present value. Rows take the variables in turn."""
        start = current = self._inputs[:AXIOM_ROWS]
        count = len(self.run.variables)
        turn = np.arange(len(start))[:, None] % count == np.arange(count)
        drift = {}
        for edits in range(1, COMPOSITION_EDITS + 1):
            current = self.run.editor.edit(
                unlabelled(current), np.where(turn, self._actual[:AXIOM_ROWS], np.nan)
            )
            if edits in (1, COMPOSITION_EDITS):
                drift[str(edits)] = squared_distance(current, start) ** 0.5
        return drift

    def _setting(self, variable: Variable, values: Array) -> Array:
        return np.where([other == variable for other in self.run.variables], values[:, None], np.nan)

    @staticmethod
    def _column(data: Dataset, variable: Variable) -> Array:
        return data.factors[:, data.names.index(variable.name)]

    @cached_property
    def _inputs(self) -> Array:
        return self.rows.observations()

    @cached_property
    def _codes(self) -> torch.Tensor:
        return self.run.editor.encode(self.rows)

    @cached_property
    def _actual(self) -> Array:
        """The labels, or the model's own reading where one is missing."""
        labels = np.column_stack([self._column(self.rows, variable) for variable in self.run.variables])
        return np.where(np.isfinite(labels), labels, self.run.editor.values(self._codes))

    @cached_property
    def _read_inputs(self) -> Array:
        assert self.reader is not None
        return self.reader(self._inputs)

    @cached_property
    def _mean_observation(self) -> Array:
        chosen = np.random.default_rng(self.seed).permutation(len(self.reference))[: len(self.rows)]
        return self.reference.observations(chosen).mean(0, dtype=np.float32)


def squared_distance(first: Array, second: Array) -> float:
    """The mean squared difference, with pixels in [0, 1]."""
    difference = np.subtract(first, second, dtype=np.float32)
    return float(np.square(difference, out=difference).mean(dtype=np.float64)) / (
        255**2 if first.dtype == np.uint8 else 1
    )


def _miss(variable: Variable, read: Array, wanted: Array, spread: float) -> float | None:
    """The mean absolute error in standard deviations, or for categories the share that is wrong."""
    gaps = (read - wanted)[np.isfinite(wanted)]
    if not len(gaps):
        return None
    if variable.kind == "categorical":
        return float(np.mean(gaps != 0))
    if variable.kind == "circular":
        gaps = (gaps + variable.period / 2) % variable.period - variable.period / 2
    return float(np.abs(gaps).mean() / spread)
