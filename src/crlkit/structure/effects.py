"""The mean of one variable when another is set, from mechanisms fitted to the training labels.

Each training row keeps its own noise while the change passes down the graph, and the results are averaged.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import stdtrit

from crlkit.core.errors import CrlkitError, unknown_name
from crlkit.core.graph import Graph
from crlkit.core.variables import Variable
from crlkit.scm.model import Array
from crlkit.structure.curves import Effect, MechanismCurve
from crlkit.structure.evidence import FEWEST_ROWS, Evidence, Mask
from crlkit.structure.mechanisms import Mechanisms
from crlkit.structure.smoothing import FOLDS, Scale, SmoothMechanism

POINTS, MOST_POINTS = 21, 1000
REFITS, REFITTED_ROWS = 100, 128
LEVEL = 0.95
SUPPORTED_SHARE = 0.8
"""A value is supported if it leaves this share of the rows near training data in every mechanism."""
WIDEST_GAP = 0.15
"""Nor may it be further than this from a label of the cause, in standard deviations. Few rows get more."""
SHOWN_ROWS = 600


@dataclass(frozen=True)
class Step:
    """A mechanism on a path from the cause."""

    child: int
    parents: list[int]
    fitted: SmoothMechanism


class Responses:
    def __init__(self, evidence: Evidence, graph: Graph) -> None:
        if any(edge.lag for edge in graph.edges):
            raise CrlkitError("Effects are of variables within one picture, and this graph has lagged edges.")
        self.evidence, self.graph = evidence, graph
        self.variables, self.names = evidence.variables, [v.name for v in evidence.variables]
        self._whole_step = cache(self._step)

    def effect(self, of: str, on: str, values: Sequence[Any] | None = None, seed: int = 0) -> Effect:
        cause, outcome = self._position(of), self._position(on)
        if seed < 0:
            raise CrlkitError(f"The seed must be 0 or more, but got {seed}.")
        if cause == outcome:
            raise CrlkitError(f"--of and --on both name {of}. Name a cause and one of its effects.")
        effects = self.graph.descendants(of)
        path = [n for n in self.graph.order if n in effects and (n == on or on in self.graph.descendants(n))]
        steps = [self._whole_step(name) for name in path]
        needed = sorted({outcome, *(v for step in steps for v in (step.child, *step.parents))})
        rows = self._rows(needed, untouched=needed)
        own, groups = self.evidence.values[rows], self.evidence.groups[rows]
        grid = self._grid(cause) if values is None else self._parsed(cause, values)
        rng, scale = np.random.default_rng([seed, 5]), Scale(self.variables[outcome])
        chances = rng.random(own.shape)

        # One factor for each group perturbs both its errors and its share of the average.
        factors = rng.normal(size=(REFITS, self.evidence.groups.max() + 1))
        refits = [[step.fitted.refitted(row, rng) for step in steps] for row in factors]
        fitted = [step.fitted.weights for step in steps]
        few, shares = rng.permutation(len(own))[:REFITTED_ROWS], factors[:, groups] / len(own)
        everyone = _Rows(own, chances, steps, cause, outcome, scale)
        some = _Rows(own[few], chances[few], steps, cause, outcome, scale)
        means, replicates, supported = [], [], []
        for value in grid:
            outcomes = everyone.outcomes(value, fitted)
            means.append(outcomes.mean(0))
            # A few rows are enough for the small difference that a refit makes.
            moved = np.array([some.outcomes(value, weights).mean(0) for weights in refits])
            replicates.append(means[-1] + shares @ (outcomes - means[-1]) + moved - outcomes[few].mean(0))
            supported.append(self._was_seen(cause, value) and some.supported(value, fitted))

        table = _table(scale, np.array(means), np.array(replicates), len(np.unique(groups)))
        repeats = len(table) // len(grid)
        table.insert(0, "value", _shown(self.variables[cause], grid.repeat(repeats)))
        table["supported"] = np.repeat(supported, repeats)
        return Effect(self.variables[cause], self.variables[outcome], table, len(own), path)

    def mechanisms(self, most: int) -> Iterator[MechanismCurve]:
        """Up to `most` edges, each with its data. One with too few labels is skipped."""
        edges = [(parent, child) for child in self.graph.order for parent in self.graph.parents(child)][:most]
        for child in dict.fromkeys(child for _, child in edges):
            try:
                step = self._step(child, SHOWN_ROWS)
            except CrlkitError:
                continue
            rows = self._rows([step.child, *step.parents], untouched=[step.child])[:SHOWN_ROWS]
            for parent in (self._position(parent) for parent, other in edges if other == child):
                yield self._curve(step, parent, self.evidence.values[rows])

    def _curve(self, step: Step, parent: int, own: Array) -> MechanismCurve:
        cause, child, grid = self.variables[parent], self.variables[step.child], self._grid(parent)
        scale, few = Scale(child), own[:REFITTED_ROWS]
        some = _Rows(few, np.zeros(few.shape), [step], parent, step.child, scale)
        means = np.array([some.outcomes(value, [step.fitted.weights]).mean(0) for value in grid])
        curve = means if child.kind == "categorical" else scale.number(means)
        others = [self.names[other] for other in step.parents if other != parent]
        return MechanismCurve(cause, child, others, own[:, parent], own[:, step.child], grid, curve)

    def _step(self, name: str, most_rows: int | None = None) -> Step:
        child, parents = self._position(name), [*map(self._position, self.graph.parents(name))]
        columns = [*parents, child]
        rows = self._rows(columns, untouched=[child])[:most_rows]
        variables, values = [self.variables[column] for column in columns], self.evidence.values[rows]
        return Step(
            child, parents, SmoothMechanism(variables, values[:, columns], self.evidence.groups[rows])
        )

    def _rows(self, labelled: list[int], untouched: list[int]) -> NDArray[np.intp]:
        """In a fixed random order: those with these labels, where these mechanisms are the usual ones."""
        usable = np.isfinite(self.evidence.values[:, labelled]).all(1)
        if (usual := usable & ~self._changed[:, untouched].any(1)).sum() >= FEWEST_ROWS:
            usable = usual
        groups = len(np.unique(self.evidence.groups[usable]))
        if usable.sum() < FEWEST_ROWS or groups < FOLDS:
            raise CrlkitError(
                f"{usable.sum()} training rows, of {groups} groups, label all of "
                f"{', '.join(self.names[column] for column in labelled)}. An effect needs {FEWEST_ROWS} rows "
                f"of {FOLDS} groups. Train with more labels."
            )
        return np.random.default_rng(0).permutation(np.flatnonzero(usable))

    @cached_property
    def _changed(self) -> Mask:
        """(rows, variables): where a mechanism was intervened on, by the record or by its fit."""
        evidence, changed = self.evidence, self.evidence.targets.copy()
        if len(evidence.environments) > 1 and not evidence.recorded.all():
            mechanisms = Mechanisms(evidence)
            for child, name in enumerate(self.names):
                parents = frozenset(map(self._position, self.graph.parents(name)))
                for environment in mechanisms.fit(child, parents).changes:
                    changed[evidence.environments[environment], child] = True
        return changed

    def _position(self, name: str) -> int:
        if name not in self.names:
            raise unknown_name("variable", name, self.names)
        return self.names.index(name)

    def _labels(self, column: int) -> Array:
        return self.evidence.values[self._rows([column], untouched=[]), column]

    def _grid(self, column: int) -> Array:
        labels = self._labels(column)
        if len(distinct := np.unique(labels)) <= POINTS or self.variables[column].kind == "categorical":
            return distinct
        low, high = np.quantile(labels, [0.005, 0.995])
        is_skewed = Scale.options(self.variables[column], labels)[-1].floor
        return np.asarray((np.geomspace if is_skewed else np.linspace)(low, high, POINTS))

    def _parsed(self, column: int, values: Sequence[Any]) -> Array:
        if not 1 <= np.size(values) <= MOST_POINTS:
            raise CrlkitError(f"Give 1 to {MOST_POINTS:,} values to set {self.names[column]} to.")
        return np.array([self.variables[column].parse(value) for value in np.ravel(values).tolist()])

    def _was_seen(self, column: int, value: float) -> bool:
        labels, variable = self._labels(column), self.variables[column]
        if variable.kind == "categorical":
            return bool(value in labels)
        scale = Scale.options(variable, labels)[-1]
        gap = np.linalg.norm(scale(labels) - scale(np.array([value])), axis=1).min()
        is_inside = variable.kind == "circular" or labels.min() <= value <= labels.max()
        return bool(is_inside and gap <= WIDEST_GAP + FEWEST_ROWS / len(labels))


class _Rows:
    """Some training rows, and what becomes of each when the cause is set."""

    def __init__(
        self, own: Array, chances: Array, steps: list[Step], cause: int, outcome: int, scale: Scale
    ) -> None:
        self.own, self.chances, self.steps = own, chances, steps
        self.cause, self.outcome, self.scale = cause, outcome, scale
        self._features = [step.fitted.features(own[:, step.parents]) for step in steps]
        self._noise = {
            step.child: step.fitted.noise_at_levels(own[:, step.child], features @ step.fitted.weights)
            for step, features in zip(steps, self._features, strict=True)
            if step.child != outcome and step.fitted.scale.variable.kind == "continuous"
        }
        self._latest: dict[int, tuple[Array, Array]] = {}

    def outcomes(self, value: float, weights: list[Array]) -> Array:
        """(rows, the outcome's columns)."""
        values, shift = self._propagated(value, weights)
        if self.scale.variable.kind == "categorical":
            return self.scale(self.own[:, self.outcome]) + shift  # Smoother than drawing a category.
        return self.scale(values[:, self.outcome])

    def supported(self, value: float, weights: list[Array]) -> bool:
        values = self._propagated(value, weights)[0]
        return all(s.fitted.supports(values[:, s.parents]).mean() >= SUPPORTED_SHARE for s in self.steps)

    def _propagated(self, value: float, weights: list[Array]) -> tuple[Array, Array | float]:
        """All variables, and how far the last mechanism's prediction has moved."""
        values, shift = self.own.copy(), np.zeros(())
        values[:, self.cause] = value
        for step, features, its_weights in zip(self.steps, self._features, weights, strict=True):
            before, after = features @ its_weights, self._features_at(step, values) @ its_weights
            own, scale, shift = self.own[:, step.child], step.fitted.scale, after - before
            if scale.variable.kind == "categorical":
                values[:, step.child] = _category(own, self.chances[:, step.child], before, after)
            elif scale.variable.kind == "circular":
                turn = scale.number(after) - scale.number(before)
                values[:, step.child] = (own + turn) % scale.variable.period
            else:
                noise = self._noise.get(step.child)
                reshaped = noise(after) - noise(before) if noise else 0
                values[:, step.child] = scale.number(scale(own) + shift + reshaped)
        return values, shift

    def _features_at(self, step: Step, values: Array) -> Array:
        """The first mechanism on a path gets the same parents in every refit."""
        parents = values[:, step.parents]
        if step.child not in self._latest or not np.array_equal(self._latest[step.child][0], parents):
            self._latest[step.child] = parents, step.fitted.features(parents)
        return self._latest[step.child][1]


def _category(own: Array, chance: Array, before: Array, after: Array) -> Array:
    """A row keeps its place in the cumulative distribution, so it keeps its category if nothing changes."""
    old, new = (p.clip(1e-6) / p.clip(1e-6).sum(1, keepdims=True) for p in (before, after))
    at_own = np.arange(len(own)), own.astype(int)
    place = old.cumsum(1)[at_own] - chance * old[at_own]
    return (new.cumsum(1)[:, :-1] < place[:, None]).sum(1).astype(float)


def _table(scale: Scale, means: Array, replicates: Array, groups: int) -> pd.DataFrame:
    """`means` is (values, columns), and `replicates` is (values, refits, columns)."""
    variable, reach = scale.variable, stdtrit(min(groups, REFITS) - 1, (1 + LEVEL) / 2)
    if variable.kind == "categorical":
        mean, margin = means.ravel(), reach * replicates.std(1, ddof=1).ravel()
        shares = np.clip([mean, mean - margin, mean + margin], 0, 1)
        columns = dict(zip(("mean", "low", "high"), shares, strict=True))
        return pd.DataFrame({"category": variable.categories * len(means)} | columns)
    mean = scale.number(means)
    gaps = scale.number(replicates) - mean[:, None]
    if variable.kind == "circular":
        gaps = (gaps + variable.period / 2) % variable.period - variable.period / 2
    margin = reach * gaps.std(1, ddof=1)
    return pd.DataFrame({"mean": mean, "low": mean - margin, "high": mean + margin})


def _shown(variable: Variable, values: Array) -> Any:
    return [*map(variable.show, values)] if variable.kind == "categorical" else values
