"""Score codes against the factors of a dataset's rows."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crlkit.data.dataset import Dataset
from crlkit.evaluation.sequences import Scorer, has_both_kinds, score_apart, subjects_of
from crlkit.metrics.results import Scores
from crlkit.metrics.scoring import score


def score_codes(
    rows: Dataset, codes: NDArray[Any], *, protocol: str = "default", seed: int = 0, **options: Any
) -> tuple[Scores, Scores | None]:
    """The scores, and for clips those of the global variables apart. `options` are those of `score`."""
    scorer: Scorer = partial(score, protocol=protocol, seed=seed, **options)
    # Published protocols cut the rows in half as they come, and files are often sorted by factor.
    order = np.random.default_rng(seed).permutation(len(rows))
    if protocol == "default" and has_both_kinds(rows):
        return score_apart(rows.subset(order), codes[order], scorer)
    groups = subjects_of(rows)[order]
    return scorer(rows.factors[order], codes[order], groups=groups, variables=rows.variables), None
