"""Scores of clips. Per-frame variables are scored on frames, and global ones on whole clips.

Pooled, a room that is easy to tell would hide a motion that was missed, and would count once for each frame.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from crlkit.core.errors import CrlkitError
from crlkit.data.dataset import Dataset
from crlkit.metrics.results import Scores
from crlkit.runs.inference import clip_numbers

Scorer = Callable[..., Scores]
"""`score`, with its options filled in."""


def subjects_of(data: Dataset) -> NDArray[np.int64]:
    """A number for each row's group, or else its instance. Rows that share one are not independent."""
    return data.table["group" if "group" in data.table else "instance"].factorize(sort=True)[0]


def has_both_kinds(rows: Dataset) -> bool:
    """Whether these are clips with global variables and per-frame ones."""
    return "time" in rows.table and len({variable.per_frame for variable in rows.variables}) == 2


def score_apart(rows: Dataset, codes: NDArray[Any], scorer: Scorer) -> tuple[Scores, Scores | None]:
    """The scores of the per-frame variables, and those of the global ones against each clip's mean code."""

    def scored(part: Dataset, codes: NDArray[Any], per_frame: bool) -> Scores:
        kept = [position for position, v in enumerate(part.variables) if v.per_frame == per_frame]
        variables = [part.variables[position] for position in kept]
        return scorer(part.factors[:, kept], codes, groups=subjects_of(part), variables=variables)

    frames, clip = scored(rows, codes, per_frame=True), clip_numbers(rows)
    means = pd.DataFrame(codes.reshape(len(codes), -1)).groupby(clip).mean().to_numpy()
    clips = rows.subset(np.unique(clip, return_index=True)[1])
    try:
        return frames, scored(clips, means.reshape(-1, *codes.shape[1:]), per_frame=False)
    except CrlkitError as error:
        frames.warnings.append(f"The global variables were not scored on these {len(clips)} clips. {error}")
        return frames, None
