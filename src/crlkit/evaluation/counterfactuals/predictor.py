"""Reads variables off edited observations. It is linear in fixed features, and so unlike any model."""

from dataclasses import dataclass

import numpy as np

from crlkit.evaluation.counterfactuals.features import PictureFeatures, VectorFeatures
from crlkit.evaluation.counterfactuals.regression import Array, LabelCoding, Ridge

QUIET = 0.25
"""A feature's scale is at least this share of the mean one, so that a still background magnifies no noise."""
MOVED, STILL = 0.3, 0.05
"""An edit's change in a feature, as a share of its change in the feature that it moves most."""
MOST_APART = 320


@dataclass(frozen=True)
class VariableReader:
    """From features to one variable's values."""

    coding: LabelCoding
    ridge: Ridge
    chosen: Array
    """The positions of the features that it sees."""
    centres: Array | None
    """Each category's mean score. The nearest wins, since the largest score would overlook a rare one."""

    def __call__(self, features: Array) -> Array:
        scores = self.ridge(features[:, self.chosen])
        if self.centres is not None:
            scores = 2 * scores @ self.centres.T - np.square(self.centres).sum(axis=1)
        return self.coding.decode(scores)

    @property
    def importance(self) -> Array:
        return np.square(self.ridge.weights).sum(axis=1)


class Predictor:
    def __init__(self, codings: list[LabelCoding], observations: Array, labels: Array, held: Array) -> None:
        self._codings, self._labels, self._held = codings, labels, held
        self._raw = (VectorFeatures if observations.ndim == 2 else PictureFeatures)(observations)
        raw = self._raw(observations)
        self._scale = np.hypot(raw.std(axis=0), QUIET * raw.std(axis=0).mean()) + 1e-12
        self._training = raw / self._scale
        self._readers = self._fit(list(range(len(codings))), np.arange(raw.shape[1]))

    def features(self, observations: Array) -> Array:
        return self._raw(observations) / self._scale

    def read(self, features: Array) -> Array:
        """(rows, variables)."""
        return np.column_stack([reader(features) for reader in self._readers.values()])

    def reader(self, column: int) -> VariableReader:
        return self._readers[column]

    def apart(self, before: Array, after: Array, column: int, others: list[int]) -> dict[int, VariableReader]:
        """Readers for an edit that parts a variable from others which predict it in the training data.

        The usual reader would take each from the other. These read the variable only from the features that
        the edit moved, and the others only from those that it left.
        """
        change = np.square(after - before).mean(axis=0)
        if not change.any():
            return {}
        readers = self._fit([column], _best(change, change >= MOVED * change.max()))
        if others and (still := change < STILL * change.max()).any():
            readers |= self._fit(
                others, _best(np.sum([self._readers[other].importance for other in others], axis=0), still)
            )
        return readers

    def _fit(self, columns: list[int], chosen: Array) -> dict[int, VariableReader]:
        """Variables that are known on the same rows share one regression."""
        known, alike, readers = np.isfinite(self._labels), dict[bytes, list[int]](), {}
        for column in columns:
            alike.setdefault(known[:, column].tobytes(), []).append(column)
        for group in alike.values():
            rows = known[:, group[0]]
            features = self._training.take(chosen, axis=1)[rows]
            targets = [self._codings[column].encode(self._labels[rows, column]) for column in group]
            ridge = Ridge.fit(features, np.hstack(targets), self._held[rows])
            ends = np.cumsum([target.shape[1] for target in targets])
            for column, target, end in zip(group, targets, ends, strict=True):
                own = ridge.part(slice(end - target.shape[1], end))
                coding, centres = self._codings[column], None
                if coding.variable.kind == "categorical":
                    centres = target.T @ own(features) / target.sum(axis=0)[:, None]
                readers[column] = VariableReader(coding, own, chosen, centres)
        return dict(sorted(readers.items()))


def _best(merit: Array, allowed: Array) -> Array:
    return np.flatnonzero(allowed)[np.argsort(-merit[allowed])[:MOST_APART]]
