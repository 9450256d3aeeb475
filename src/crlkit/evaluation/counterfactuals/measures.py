"""The figures of one trial, for any editor's results."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy import ndimage

from crlkit.evaluation.counterfactuals.predictor import VariableReader
from crlkit.evaluation.counterfactuals.reference import Reference
from crlkit.evaluation.counterfactuals.regression import Array
from crlkit.evaluation.counterfactuals.trials import Trial

Edit = Callable[[Array, Array], Array]
"""`edit(observations, values)`, all in stored form. `values` is (rows, variables), and NaN sets nothing."""
Figures = dict[str, Any]

INVISIBLE_BELOW = 1e-7
"""An intervention that changes the mean squared pixel by less than this does not show."""
TEXTURE_TOLERANCE = 0.1
"""Detail that is about a tenth stronger or weaker counts as real, even where real pictures never vary."""
FAINT = 0.1
"""A variable does not touch a pixel that it changes by less than this share of its largest change."""
RELIABLE = 0.5
"""The skill from which a reader can tell whether its variable was disturbed."""


class RealRows:
    """How the measures read real held-out observations. Edits are compared with that."""

    def __init__(self, reference: Reference, observations: Array, labels: Array) -> None:
        self.reference, self.observations, self.labels = reference, observations, labels
        self.features = reference.predictor.features(observations)

    def skill(self, column: int, reader: VariableReader) -> float:
        return reader.coding.skill(reader(self.features), self.labels[:, column])

    def miss(self, column: int, asked: Array) -> float | None:
        """The predictor's mean miss, with each category as common as it is among the values asked for."""
        reader, known = self.reference.predictor.reader(column), np.isfinite(self.labels[:, column])
        actual, weights = self.labels[known, column], np.ones(known.sum())
        if reader.coding.variable.kind == "categorical" and len(actual):
            weights = reader.coding.weights(actual) * ((actual[:, None] == asked).sum(axis=1) + 1e-9)
        misses = reader.coding.misses(reader(self.features[known]), actual)
        return float(np.average(misses, weights=weights)) if len(actual) else None

    def realism(self, pictures: Array, labels: Array) -> float:
        """The share whose fine detail is no more unusual than that of 95% of real pictures."""
        precision, limit = self._usual_texture
        odd = self.reference.odd_texture(pictures, labels)
        return float(np.mean((odd @ precision * odd).sum(axis=1) <= limit))

    @cached_property
    def _usual_texture(self) -> tuple[Array, float]:
        labels = self.reference.completed(self.labels, self.observations)
        odd = self.reference.odd_texture(self.observations, labels)
        precision = np.linalg.inv(odd.T @ odd / len(odd) + TEXTURE_TOLERANCE**2 * np.eye(odd.shape[1]))
        return precision, max(np.quantile((odd @ precision * odd).sum(axis=1), 0.95), odd.shape[1])


class Measures:
    """`column` is the variable that the trial sets, or None if it sets all."""

    def __init__(self, real: RealRows, trial: Trial, column: int | None) -> None:
        self.real, self.reference, self.trial, self.column = real, real.reference, trial, column
        self._mean_before, self._mean_after = map(
            self.reference.mean_observation, (trial.before, trial.after)
        )

    def trivial_editors(self) -> dict[str, Edit]:
        """They are told the labels before and after, and know the mean training observation for each."""

        def stored(floats: Array) -> Array:
            return floats if floats.ndim == 2 else np.rint(floats.clip(0, 255)).astype(np.uint8)

        return {
            "unchanged": lambda inputs, _: inputs,
            "mean": lambda *_: stored(self._mean_after),
            "shifted": lambda inputs, _: stored(inputs + self._mean_after - self._mean_before),
        }

    def __call__(self, edited: Array) -> Figures:
        are_pictures = edited.ndim == 4
        figures = {
            "error": self.error(edited),
            "identity": self.identity(edited),
            "realism": self.real.realism(edited, self.trial.after) if are_pictures else None,
        }
        if self.column is None:
            return figures
        return (
            figures
            | self._readings(edited, self.column)
            | {"spill": self._spill(edited) if are_pictures else None}
        )

    def error(self, edited: Array) -> float | None:
        """The squared distance from the truth, over that of the inputs."""
        if self.trial.truth is None or self._true_change < INVISIBLE_BELOW:
            return None
        return squared_distance(self.trial.truth, edited) / self._true_change

    def identity(self, edited: Array) -> float | None:
        """1 if each result is nearer to its own subject than to any other, and 0 at chance.

        Subjects are compared in what is left of them after the mean for their labels.
        """
        strangers = self.trial.subjects[:, None] != self.trial.subjects
        if not self.reference.has_identity or not strangers.any():
            return None
        own = (edited - self._mean_after).reshape(len(edited), -1)
        distances = np.square(self._gallery).sum(axis=1) - 2 * own @ self._gallery.T
        return float(np.sign(distances - distances.diagonal()[:, None])[strangers].mean().clip(0))

    def _readings(self, edited: Array, column: int) -> Figures:
        predictor, trial = self.reference.predictor, self.trial
        after, others = predictor.features(edited), self.reference.unaffected(column)
        apart = predictor.apart(self._features, after, column, others) if self.is_predictable else {}

        def readers(position: int) -> list[VariableReader]:
            return [predictor.reader(position), *([apart[position]] if position in apart else [])]

        def disturbance(position: int, reader: VariableReader) -> float:
            """0 if it reads as well as before the edit, and 1 if as badly as another row's value."""
            labels, misses = trial.before[:, position], reader.coding.misses
            first, then = (misses(reader(features), labels).mean() for features in (self._features, after))
            shuffled = misses(*np.broadcast_arrays(labels[:, None], labels)).mean()
            return float(np.clip((then - first) / (shuffled - first), 0, None)) if shuffled > first else 0.0

        disturbed = {
            self.reference.names[other]: min(
                disturbance(other, r) for r in readers(other) if self.real.skill(other, r) >= RELIABLE
            )
            for other in others
            if self.real.skill(other, predictor.reader(other)) >= RELIABLE
        }
        missed = min(r.coding.misses(r(after), trial.values[:, column]).mean() for r in readers(column))
        return {
            "effectiveness": float(missed),
            "side_effects": max(disturbed.values(), default=None),
            "most_disturbed": max(disturbed, key=disturbed.__getitem__, default=None),
        }

    def _spill(self, edited: Array) -> float:
        """The share of the squared change that falls on pixels which the variable does not touch."""
        change = _squared_change(edited, self.trial.inputs)
        return float((change * self._untouched).sum() / (change.sum() or 1))

    @cached_property
    def is_predictable(self) -> bool:
        return self.column is not None and self.reference.is_predictable(self.column)

    @cached_property
    def _untouched(self) -> Array:
        """Per picture where the truth is known. Otherwise, the pixels whose mean ignores the variable."""
        if self.trial.truth is None:
            change = _squared_change(self._mean_after, self._mean_before).mean(axis=0, keepdims=True)
        else:
            change = _squared_change(self.trial.truth, self.trial.inputs)
        touched = change > FAINT**2 * change.max(axis=(1, 2), keepdims=True)
        reach = 2 * max(1, max(change.shape[1:]) // 32) + 1
        return ~ndimage.maximum_filter(touched, (1, reach, reach))

    @cached_property
    def _gallery(self) -> Array:
        trial = self.trial
        left = trial.inputs - self._mean_before if trial.truth is None else trial.truth - self._mean_after
        return left.reshape(len(left), -1)

    @cached_property
    def _features(self) -> Array:
        return self.reference.predictor.features(self.trial.inputs)

    @cached_property
    def _true_change(self) -> float:
        assert self.trial.truth is not None
        return squared_distance(self.trial.truth, self.trial.inputs)


def squared_distance(first: Array, second: Array) -> float:
    """The mean squared difference, with pixels in [0, 1]."""
    difference = np.subtract(first, second, dtype=np.float32)
    white = 255 if first.dtype == np.uint8 else 1
    return float(np.square(difference, out=difference).mean(dtype=np.float64)) / white**2


def _squared_change(first: Array, second: Array) -> Array:
    difference = np.subtract(first, second, dtype=np.float32)
    return np.square(difference, out=difference) @ np.ones(first.shape[-1], np.float32)
