"""Score codes against the factors of a dataset's rows."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crlkit.data.dataset import Dataset
from crlkit.evaluation.sequences import has_both_kinds, score_apart
from crlkit.metrics.problem import FOLDS
from crlkit.metrics.results import Scores
from crlkit.metrics.scoring import score


def score_codes(
    rows: Dataset, codes: NDArray[Any], *, protocol: str = "default", seed: int = 0, **options: Any
) -> tuple[Scores, Scores | None]:
    """The scores, and for clips those of the global variables apart. `options` are those of `score`."""
    scorer = partial(score, protocol=protocol, seed=seed, **options)
    # Published protocols cut the rows in half as they come, and files are often sorted by factor.
    order = np.random.default_rng(seed).permutation(len(rows))
    if protocol == "default" and has_both_kinds(rows):
        return score_apart(rows.subset(order), codes[order], scorer)
    # Held-out scores need enough groups to fill their folds.
    unit = "group" if "group" in rows.table and rows.table["group"].nunique() >= FOLDS else "instance"
    groups = rows.table[unit].to_numpy()[order]
    return scorer(rows.factors[order], codes[order], groups=groups, variables=rows.variables), None
