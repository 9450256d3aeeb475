"""What the training rows say about pictures and labels, with no model involved."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.spatial.distance import cdist

from crlkit.core.graph import Graph
from crlkit.core.variables import Variable
from crlkit.data.dataset import Dataset
from crlkit.evaluation.counterfactuals.features import BATCH, shrunk, texture
from crlkit.evaluation.counterfactuals.predictor import Predictor
from crlkit.evaluation.counterfactuals.regression import Array, LabelCoding, LabelRegression
from crlkit.evaluation.sequences import subjects_of

SIDE = 128
"""Larger pictures are reduced before they are measured."""
MOST_ROWS, MOST_BYTES, TEXTURE_ROWS, NEIGHBOUR_ROWS = 4000, 32_000_000, 400, 64
NOTHING_TO_LOSE = 0.15
"""Where the labels leave less than this share of the variance, pictures have no identity apart from them."""
PREDICTABLE, ALIKE = 0.5, 0.3


class Reference:
    """Its observations are those of `measured`, and its labels (rows, variables) without gaps."""

    def __init__(self, data: Dataset, variables: Sequence[Variable], graph: Graph | None, seed: int) -> None:
        self.variables, self.names = tuple(variables), [variable.name for variable in variables]
        self.graph = graph or Graph.of(self.names)
        count = min(MOST_ROWS, MOST_BYTES // measured(data, np.arange(1)).nbytes)
        rows = best_labelled(
            labels_of(data, variables), max(count, len(variables)), np.random.default_rng(seed)
        )
        given, self._observations = labels_of(data, variables)[rows], measured(data, rows)
        subjects = np.unique(subjects_of(data)[rows], return_inverse=True)[1]
        self._groups = subjects if "group" in data.table else None
        self._held = (subjects if subjects.max() >= 4 else np.arange(len(rows))) % 5 == 4
        self.codings = [LabelCoding(*item) for item in zip(variables, given.T, strict=True)]
        self.predictor = Predictor(self.codings, self._observations, given, self._held)
        self._labels = self.completed(given, self._observations)
        flat = self._observations.reshape(len(rows), -1)
        self._mean = LabelRegression(self.codings, self._labels, flat, self._held)
        self._mechanisms: dict[tuple[int, ...], LabelRegression] = {}

    def completed(self, labels: Array, observations: Array) -> Array:
        """The labels, and the predictor's readings where they are unknown."""
        if np.isfinite(labels).all():
            return labels
        return np.where(
            np.isfinite(labels), labels, self.predictor.read(self.predictor.features(observations))
        )

    def mean_observation(self, labels: Array) -> Array:
        """As floats in the stored units."""
        return self._mean(labels).reshape(-1, *self._observations.shape[1:])

    @cached_property
    def overall_mean(self) -> Array:
        return self._observations.mean(axis=0, dtype=np.float32)

    def unaffected(self, column: int) -> list[int]:
        """The variables that setting this one must leave alone."""
        affected = {self.names[column], *self.graph.descendants(self.names[column])}
        return [other for other, name in enumerate(self.names) if name not in affected]

    def is_predictable(self, column: int) -> bool:
        """Whether the variables that it does not affect mostly determine it."""
        others = self.unaffected(column)
        return bool(others) and self._mechanism(column, others).explained > PREDICTABLE

    def consequences(self, labels: Array, column: int, values: Array) -> Array:
        """The labels once a variable is set. Each descendant moves as its regression on its parents does."""
        after, descendants = labels.copy(), self.graph.descendants(self.names[column])
        after[:, column] = values
        for name in (name for name in self.graph.order if name in descendants):
            child, parents = self.names.index(name), [*map(self.names.index, self.graph.parents(name))]
            coding, mechanism = self.codings[child], self._mechanism(child, parents)
            change = mechanism(after[:, parents]) - mechanism(labels[:, parents])
            after[:, child] = coding.decode(coding.encode(labels[:, child]) + change)
        return after

    def odd_texture(self, pictures: Array, labels: Array) -> Array:
        """How the pictures' fine detail differs from what is usual for their labels."""
        return texture(pictures) - self._texture(labels)

    @cached_property
    def has_identity(self) -> bool:
        """Whether there is something that the labels leave out, and that an edit could lose."""
        return self._groups_look_alike() or self._equal_labels_differ()

    def _groups_look_alike(self) -> bool:
        """Whether two rows of a group, under other labels, differ from their means in the same way."""
        if self._groups is None:
            return False
        order = np.argsort(self._groups, kind="stable")
        first, second = order[:-1], order[1:]
        relabelled = (self._labels[first] != self._labels[second]).any(axis=1)
        paired = relabelled & (self._groups[first] == self._groups[second])
        if not paired.any():
            return False
        chosen = np.random.default_rng(0).permutation(np.flatnonzero(paired))[:NEIGHBOUR_ROWS]
        one, other = (
            self._observations[rows] - self.mean_observation(self._labels[rows])
            for rows in (first[chosen], second[chosen])
        )
        return bool((one * other).sum() > ALIKE * np.linalg.norm(one) * np.linalg.norm(other))

    def _equal_labels_differ(self) -> bool:
        held, rest = np.flatnonzero(self._held)[:NEIGHBOUR_ROWS], np.flatnonzero(~self._held)
        if not len(held) or not len(rest) or 1 - self._mean.explained < NOTHING_TO_LOSE:
            return False
        # A smooth mean misses thin, moving things that the labels do explain. The nearest labels do not.
        columns = self._mean.encode(self._labels)
        nearest = rest[cdist(columns[held], columns[rest]).argmin(axis=1)]
        own = self._observations[held].astype(np.float32)
        apart = np.square(own - self._observations[nearest]).sum() / 2
        return bool(apart > NOTHING_TO_LOSE * np.square(own - self.overall_mean).sum())

    @cached_property
    def _texture(self) -> LabelRegression:
        rows = slice(TEXTURE_ROWS)
        return LabelRegression(
            self.codings, self._labels[rows], texture(self._observations[rows]), self._held[rows]
        )

    def _mechanism(self, child: int, parents: list[int]) -> LabelRegression:
        if (key := (child, *parents)) not in self._mechanisms:
            codings = [self.codings[parent] for parent in parents]
            target = self.codings[child].encode(self._labels[:, child])
            self._mechanisms[key] = LabelRegression(codings, self._labels[:, parents], target, self._held)
        return self._mechanisms[key]


def measured(data: Dataset, rows: Array) -> Array:
    """These rows at the size at which they are measured. Large pictures are never all in memory."""
    return np.concatenate(
        [shrunk(data.observations(rows[s : s + BATCH]), SIDE) for s in range(0, len(rows), BATCH)]
    )


def labels_of(data: Dataset, variables: Sequence[Variable]) -> Array:
    return data.factors[:, [data.names.index(variable.name) for variable in variables]]


def best_labelled(labels: Array, count: int, rng: np.random.Generator) -> Array:
    """Rows in a random order, in which each variable gets labelled ones in turn."""
    order = rng.permutation(len(labels))
    known = np.isfinite(labels[order])
    turn = np.where(known, known.cumsum(axis=0), len(labels) + 1).min(axis=1)
    return order[np.argsort(turn, kind="stable")[:count]]
