"""True counterfactuals: draw rows of a dataset again, with their own noise, under an intervention."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from crlkit.core.errors import CrlkitError
from crlkit.core.progress import say
from crlkit.data.dataset import Dataset
from crlkit.data.designs.base import DESIGNS, Design, Draw, Integers, take
from crlkit.data.designs.iid import Iid
from crlkit.data.media.images import resized
from crlkit.scenes.base import SCENES, Scene
from crlkit.scm.model import Array, Values, with_values

CHECKED_ROWS, MATCHED_AT_ONCE = 6, 128
TOLERANCE = 0.3
"""Mean pixel difference, of 255, that rounding on another machine or an unrecorded nuisance may cause."""


class Simulator:
    """The scene behind a generated dataset."""

    def __init__(self, data: Dataset, scene: Scene, design: Design) -> None:
        self.data, self.scene, self.design = data, scene, design
        self.scm = scene.causal_model()

    def counterfactual(
        self, rows: ArrayLike, do: Mapping[str, ArrayLike] | None = None
    ) -> tuple[NDArray[Any], Array]:
        """Observations, in stored form, and factors, (rows, variables), of the rows at these positions.

        `do` gives a variable one value or one per row, in the form of `Dataset.factors`. NaN leaves a row
        alone. In a clip, the value is held in every frame.
        """
        positions = np.atleast_1d(np.arange(len(self.data))[np.asarray(rows)])
        draw, request, chosen = self._recall(positions)
        held = {
            name: np.broadcast_to(np.asarray(value, float), len(positions))[request]
            for name, value in (do or {}).items()
        }
        draw = replace(draw, interventions=with_values(draw.interventions, held))
        values = take(self.design.evaluate(self.scene, self.scm, draw), chosen)
        return self.observe(values, draw.view[chosen]), np.column_stack([values[n] for n in self.data.names])

    def independent(self, rows: Integers, rng: np.random.Generator) -> Dataset:
        """These rows with each variable shuffled among them on its own, which keeps its marginal.

        Noise that no variable describes stays. Clips must be whole. A global variable stays constant in one.
        """
        table = self.data.table.iloc[rows].reset_index(drop=True)
        draw = Draw.from_table(table, self.scm) if "time" in table else self._recall(rows)[0]
        actual, held = self.design.evaluate(self.scene, self.scm, draw), {}
        for variable in self.scm.variables:
            units = table["instance"] if "time" in table and not variable.per_frame else table.index
            _, first, unit = np.unique(units, return_index=True, return_inverse=True)
            held[variable.name] = rng.permutation(actual[variable.name][first])[unit]
        draw = replace(draw, interventions=with_values({}, held))
        observations = self.observe(self.design.evaluate(self.scene, self.scm, draw), draw.view)
        table = table.assign(**{f"factor/{name}": held[name] for name in self.data.names})
        description = replace(self.data.description, source="", scene=None, fingerprint="", checksum="")
        return Dataset(description, table, observations)

    def matches(self) -> bool:
        """Whether the scene draws some rows as they are stored."""
        rows = np.linspace(0, len(self.data) - 1, CHECKED_ROWS, dtype=int)
        drawn, stored = self.counterfactual(rows)[0], self.data.observations(rows)
        tolerance = TOLERANCE if stored.dtype == np.uint8 else 1e-4
        return drawn.shape == stored.shape and bool(_distances(drawn, stored).mean() <= tolerance)

    def _recall(self, positions: Integers) -> tuple[Draw, Integers, Any]:
        """A draw that holds the rows, the request that each of its rows serves, and the rows asked for."""
        table, request = self.data.table, np.arange(len(positions))
        if "time" not in table:
            return Draw.from_table(table.iloc[positions], self.scm), request, request
        # A frame follows from those before it, so each request gets a copy of its whole instance.
        members = table.groupby("instance").indices
        clips = [members[instance] for instance in table["instance"].to_numpy()[positions]]
        rows, request = np.concatenate(clips), np.repeat(request, [len(clip) for clip in clips])
        copies = table.iloc[rows].assign(instance=request)
        return Draw.from_table(copies, self.scm), request, rows == positions[request]

    def observe(self, values: Values, view: Integers) -> NDArray[Any]:
        observations = self.scene.observe(values, view)
        if observations.ndim == 2:
            return observations.astype(np.float32)
        # Data that holds features in place of its pictures then fails to match.
        return resized(observations, self.data.store.shape[1:]) if self.data.store.ndim == 4 else observations


class GridSimulator(Simulator):
    """The scene behind public files, which keep no noise and truncate their labels to integers."""

    def __init__(self, data: Dataset, scene: Scene, grid: Values) -> None:
        super().__init__(data, scene, Iid())
        self._noise, self._values = grid, self.scm.evaluate(grid)
        self._points = np.full(len(data), -1)
        # Labels that the user did not choose as variables still tell which point a row is.
        columns = ((name, f"{kind}/{name}") for name in self.scm.graph.names for kind in ("label", "factor"))
        self._columns = {name: column for name, column in columns if column in data.table}

    def matches(self) -> bool:
        return all(labels in self._candidates for labels in self._labels) and super().matches()

    @cached_property
    def _labels(self) -> list[tuple[float, ...]]:
        return list(map(tuple, self.data.table[list(self._columns.values())].to_numpy().tolist()))

    @cached_property
    def _candidates(self) -> dict[tuple[float, ...], list[int]]:
        """The grid points that have each set of truncated labels."""
        exact = np.column_stack([self._values[name] for name in self._columns])
        candidates: dict[tuple[float, ...], list[int]] = {}
        # An effect that is a whole number up to rounding may have been truncated to either side.
        slack = np.array([1e-9 * bool(self.scm.graph.parents(name)) for name in self._columns])
        exact = np.where(slack, exact, exact.round(9))
        for point, sides in enumerate(
            zip(*(np.trunc(exact + e).tolist() for e in (-slack, slack)), strict=True)
        ):
            for labels in product(*map(set, zip(*sides, strict=True))):
                candidates.setdefault(labels, []).append(point)
        return candidates

    def _recall(self, positions: Integers) -> tuple[Draw, Integers, Any]:
        new = np.unique(positions[self._points[positions] < 0])
        for start in range(0, len(new), MATCHED_AT_ONCE):
            self._locate(new[start : start + MATCHED_AT_ONCE])
        request = np.arange(len(positions))
        return Draw({"instance": request}, take(self._noise, self._points[positions])), request, request

    def _locate(self, positions: Integers) -> None:
        """Where several grid points have a row's labels, the one that looks most like it is taken."""
        candidates = {position: self._candidates[self._labels[position]] for position in positions}
        self._points[positions] = [points[0] for points in candidates.values()]
        if doubtful := [(row, point) for row, points in candidates.items() if points[1:] for point in points]:
            rows, points = np.transpose(doubtful)
            drawn = self.observe(take(self._values, points), np.zeros_like(points))
            order = np.lexsort((_distances(drawn, self.data.observations(rows)), rows))
            closest = order[np.unique(rows[order], return_index=True)[1]]
            self._points[rows[closest]] = points[closest]


def simulator_for(data: Dataset) -> Simulator | None:
    """The simulator that draws this data, or None if there is none or its pictures differ from the data's."""
    recipe = data.description.scene
    if recipe is None or not len(data):
        return None
    try:
        simulator = _simulator(data, recipe)
        if simulator is None or simulator.matches():
            return simulator
        reason = f"the scene {recipe['reference']} does not draw this data as it is stored."
    except CrlkitError as error:
        reason = str(error)
    say(f"No true counterfactuals: {reason}")
    return None


def _simulator(data: Dataset, recipe: dict[str, Any]) -> Simulator | None:
    scene = SCENES.get(recipe["reference"], stored=True).parse(recipe["settings"])
    mechanisms = scene.causal_model().mechanisms
    categories = {name: mechanism.variable.categories for name, mechanism in mechanisms.items()}
    if not data.variables or any(categories.get(v.name) != v.categories for v in data.variables):
        return None
    if all(f"noise/{name}" in data.table for name in mechanisms):
        return Simulator(
            data, scene, DESIGNS.get(data.description.design, stored=True).parse(recipe["design"])
        )
    grid = scene.published_grid()
    return None if grid is None else GridSimulator(data, scene, grid)


def _distances(first: NDArray[Any], second: NDArray[Any]) -> Array:
    return np.abs(first.astype(np.float32) - second).reshape(len(first), -1).mean(axis=1)
