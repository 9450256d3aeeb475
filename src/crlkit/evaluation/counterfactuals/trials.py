"""The edits to ask for, and their true results where a simulator or a real picture gives them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from crlkit.data.dataset import Dataset
from crlkit.data.simulation import Simulator
from crlkit.evaluation.counterfactuals.features import shrunk
from crlkit.evaluation.counterfactuals.reference import SIDE, Reference, labels_of, measured
from crlkit.evaluation.counterfactuals.regression import Array, LabelCoding
from crlkit.evaluation.sequences import subjects_of

FEWEST_PAIRS, MOST_PARTNERS, MOST_TRIED = 12, 256, 2048
SAME_WITHIN = 0.05
"""Labels that are this close, in standard deviations, count as equal."""


@dataclass(frozen=True)
class Trial:
    """One edit for each of some rows."""

    rows: Array
    """Their positions in the held-out data."""
    inputs: Array
    before: Array
    values: Array
    """What is asked for, (rows, variables), with NaN for a variable that is not set."""
    after: Array
    """The labels that the results should have."""
    subjects: Array
    truth: Array | None = None
    truth_source: str | None = None


class Trials:
    def __init__(self, data: Dataset, reference: Reference, rows: Array, simulator: Simulator | None) -> None:
        self.data, self.reference, self.rows, self.simulator = data, reference, rows, simulator
        self._labels, self._subjects = labels_of(data, reference.variables), subjects_of(data)
        self.inputs = measured(data, rows)
        self.labels = reference.completed(self._labels[rows], self.inputs)

    def drawn(self, column: int, rng: np.random.Generator) -> Trial:
        """Set a variable to values from its training labels."""
        asked = _other_values(self.reference.codings[column], self.labels[:, column], rng)
        shared = self.rows, self.inputs, self.labels, self._only(column, asked)
        if self.simulator is None:
            return Trial(
                *shared, self.reference.consequences(self.labels, column, asked), self._subjects[self.rows]
            )
        truth, factors = self.simulator.counterfactual(self.rows, {self.reference.names[column]: asked})
        after = factors[:, [*map(self.data.names.index, self.reference.names)]]
        return Trial(*shared, after, self._subjects[self.rows], shrunk(truth, SIDE), "simulator")

    def paired(self, column: int | None, rng: np.random.Generator) -> Trial | None:
        """Ask for the labels of another real observation of the same subject.

        With a column, the two differ only in that variable and its effects. None if there are too few.
        """
        pairs = self._pairs(column, rng)
        if len(pairs) < FEWEST_PAIRS:
            return None
        rows, partners = np.transpose(pairs)
        after = self._labels[partners]
        values = after if column is None else self._only(column, after[:, column])
        inputs, truth = measured(self.data, rows), measured(self.data, partners)
        return Trial(rows, inputs, self._labels[rows], values, after, self._subjects[rows], truth, "pairs")

    def _pairs(self, column: int | None, rng: np.random.Generator) -> list[tuple[Any, Any]]:
        table = self.data.table
        if "time" in table:
            return []
        usable = np.flatnonzero(np.isfinite(self._labels).all(axis=1))
        # A pair shares its noise, which is more than the other rows of its group do.
        subject = table["instance"].to_numpy() if "pair" in table else self._subjects
        keys = np.column_stack([subject, table.get("view", 0 * subject)])[usable]
        _, group, sizes = np.unique(keys, axis=0, return_inverse=True, return_counts=True)
        members, pairs = np.split(usable[np.argsort(group, kind="stable")], np.cumsum(sizes)[:-1]), []
        kept = [] if column is None else self.reference.unaffected(column)
        for position in rng.permutation(np.flatnonzero(sizes[group] > 1))[:MOST_TRIED]:
            row, others = usable[position], rng.permutation(members[group[position]])[:MOST_PARTNERS]
            differs = np.column_stack(
                [
                    coding.misses(self._labels[others, c], self._labels[row, c]) > SAME_WITHIN
                    for c, coding in enumerate(self.reference.codings)
                ]
            )
            fits = (differs.any(axis=1) if column is None else differs[:, column]) & ~differs[:, kept].any(
                axis=1
            )
            pairs += [(row, partner) for partner in others[fits][:1]]
            if len(pairs) == max(len(self.rows), FEWEST_PAIRS):
                break
        return pairs

    def _only(self, column: int, values: Array) -> Array:
        return np.where(np.arange(len(self.reference.names)) == column, values[:, None], np.nan)


def _other_values(coding: LabelCoding, own: Array, rng: np.random.Generator) -> Array:
    """A category is never set to itself, which for a common one would mostly ask for nothing."""
    asked = rng.choice(coding.known, len(own))
    if coding.variable.kind == "categorical":
        for row in np.flatnonzero(asked == own):
            if len(others := coding.known[coding.known != own[row]]):
                asked[row] = rng.choice(others)
    return asked
