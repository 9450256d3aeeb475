"""A supervised network, trained apart from the model under test, that reads variables off edited pictures."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crlkit.core.progress import quiet
from crlkit.data.dataset import Dataset
from crlkit.runs.inference import read_values
from crlkit.runs.run import Run
from crlkit.training.fitting import trained
from crlkit.training.request import Recipe, Request

SEED = 7919
"""Not a usual run's seed, so that the judge does not share the model's initial weights."""


def train_reader(run: Run, data: Dataset) -> Callable[[NDArray[Any]], NDArray[np.float64]]:
    """It trains for a fraction of the run's steps, so harder data gets a better judge. It is cached."""
    steps = max(1, int(run.history["step"].iloc[-1]) // 8)
    settings = {"steps": steps, "batch_size": 32, "learning_rate": 3e-3, "width": 64}
    recipe, request = Recipe.parse("supervised", settings), Request(seed=SEED, device=run.device.type)
    with quiet(), trained(recipe, data, request) as (judge, _):
        columns = [data.names.index(variable.name) for variable in run.variables]
        return lambda observations: read_values(judge.method, judge.encode(observations))[:, columns]
