"""Scores on rows whose variables were set independently.

Where causes determine an effect, a code can follow the effect by reading its causes. Here it cannot.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crlkit.data.dataset import INTERVENED, Dataset
from crlkit.data.simulation import Simulator
from crlkit.evaluation.sequences import Scorer, subjects_of
from crlkit.metrics.problem import Unscorable

ROWS, FEWEST_ROWS, PIXELS = 512, 128, 512 * 128 * 128


def score_intervened(
    data: Dataset,
    simulator: Callable[[], Simulator | None],
    encode: Callable[[Dataset], NDArray[Any]],
    scorer: Scorer,
    seed: int,
) -> dict[str, Any] | None:
    """From the data's own intervened split, or else from its simulator. None if it has neither."""
    given, unseen = (data.table["split"] == INTERVENED).to_numpy(), set()
    if given.any():
        rows, source = data.subset(given), "split"
    elif world := simulator():
        rng = np.random.default_rng([seed, 3])
        rows, source = world.independent(_whole_instances(world.data, rng), rng), "simulator"
        unseen = set(world.scene.unseen)  # Nothing shows these once they are cut from the others.
        if "time" in rows.table:  # The clips are too few to score global variables.
            unseen |= {variable.name for variable in rows.variables if not variable.per_frame}
    else:
        return None
    kept = [position for position, name in enumerate(rows.names) if name not in unseen]
    if not kept:
        return None
    try:
        scores = scorer(
            rows.factors[:, kept],
            encode(rows),
            groups=subjects_of(rows) if source == "split" else rows.table["instance"].to_numpy(),
            variables=[rows.variables[position] for position in kept],
        )
    except Unscorable:
        return None
    return scores.to_dict() | {"source": source}


def _whole_instances(data: Dataset, rng: np.random.Generator) -> NDArray[np.int64]:
    """The positions of about as many rows as are cheap to draw."""
    wanted = np.clip(PIXELS // np.prod(data.store.shape[1:3]), FEWEST_ROWS, ROWS)
    instance = data.table["instance"].to_numpy()
    instances = rng.permutation(np.unique(instance))
    return np.flatnonzero(np.isin(instance, instances[: max(5, wanted * len(instances) // len(data))]))
