"""What a dataset's training labels can say about its graph, as arrays."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from crlkit.core.variables import Variable
from crlkit.data.dataset import Dataset
from crlkit.scm.model import Array

Mask = NDArray[np.bool_]
FEWEST_ROWS = 20
"""Of a regression, and so of an environment."""
MOST_ROWS = 12_000


@dataclass(frozen=True)
class Evidence:
    variables: tuple[Variable, ...]
    values: Array
    """(rows, variables), NaN where unknown. The rows of an environment are adjacent."""
    environments: list[slice]
    targets: Mask
    """(rows, variables): where a variable is recorded as intervened on."""
    recorded: Mask
    """(variables,): whether its interventions are recorded."""
    forbidden: Mask
    """(parents, children): the edges that pairs rule out."""
    groups: NDArray[np.intp]
    """(rows,): numbered from 0. Rows of one group, such as a subject's, are not independent."""

    @classmethod
    def of(cls, data: Dataset, seed: int = 0, splits: tuple[str, ...] = ("train",)) -> Self:
        """Only these splits are read, and nothing that a simulator left in the table but the targets."""
        labels = [f"factor/{name}" for name in data.names]
        targets = [f"target/{name}" for name in data.names]
        table = data.table[data.table["split"].isin(splits) & data.table[labels].notna().any(axis=1)]
        recorded, forbidden = np.isin(targets, list(table)), np.eye(len(labels), dtype=bool)
        # Views of one instance repeat its labels.
        table = table.drop_duplicates(["instance", *(c for c in ("pair", "environment") if c in table)])
        if "pair" in table:
            before, after = (
                table[table["pair"] == side].groupby("instance")[labels].first() for side in (0, 1)
            )
            forbidden |= _ruled_out(*(side.to_numpy(float) for side in before.align(after, "inner", axis=0)))
            # The second row is no fresh sample. It is kept only where noisy labels hide what changed.
            if forbidden.sum() > len(labels) or not recorded.all():
                table = table[table["pair"] == 0]
        table = table.iloc[np.random.default_rng([seed, 3]).permutation(len(table))[:MOST_ROWS]]
        environment = table["environment"] if "environment" in table else pd.Series(0, table.index)
        sizes = environment.map(environment.value_counts()).to_numpy()
        groups = np.where(sizes < FEWEST_ROWS, -1, environment)
        order = np.argsort(groups, kind="stable")
        starts = np.unique(groups[order], return_index=True)[1]
        table = table.iloc[order]
        return cls(
            data.variables,
            table[labels].to_numpy(float),
            [slice(*ends) for ends in pairwise([*starts.tolist(), len(table)])],
            table.reindex(columns=targets).to_numpy(float) == 1,
            recorded,
            forbidden,
            pd.factorize(table["group" if "group" in table else "instance"])[0],
        )

    def arrays(self) -> dict[str, NDArray[Any]]:
        """All but the variables, for storing."""
        ends = np.array([0, *(part.stop for part in self.environments)])
        return {key: value for key, value in vars(self).items() if key != "variables"} | {
            "environments": ends
        }

    @classmethod
    def from_arrays(cls, variables: tuple[Variable, ...], arrays: dict[str, Any]) -> Self:
        environments = [slice(*ends) for ends in pairwise(arrays["environments"].tolist())]
        return replace(cls(variables, **arrays), environments=environments)

    def largest_environment(self, most_rows: int) -> Self:
        """Within one environment, the graph's independences hold whatever was done there."""
        rows = max(self.environments, key=lambda part: part.stop - part.start)
        values, targets = self.values[rows][:most_rows], self.targets[rows][:most_rows]
        groups = self.groups[rows][:most_rows]
        return replace(
            self, values=values, environments=[slice(0, len(values))], targets=targets, groups=groups
        )


def _ruled_out(before: Array, after: Array) -> Mask:
    """An effect changes whenever its cause does, while a cause stays when only its effect is set."""
    known = np.isfinite(before + after)
    changed = (known & (before != after)).astype(float)
    chances = changed.T @ known
    follows = changed.T @ changed / np.maximum(chances, 1)
    variance = (follows * (1 - follows) + 1 / np.maximum(chances, 1)) / np.maximum(chances, 1)
    # A category or a rounded label can stay as it is although its cause changed.
    smooth = np.array([len(np.unique(column[np.isfinite(column)])) > FEWEST_ROWS for column in before.T])
    lags_behind = (follows.T - follows > 3 * np.sqrt(variance + variance.T)) & (smooth | (follows.T < 1))
    return lags_behind | ((follows == 0) & (chances >= FEWEST_ROWS))
