"""Render sampled rows into a dataset folder, on as many cores as pay off."""

import math
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Self

import joblib
import numpy as np
import pandas as pd

from crlkit.core.errors import CrlkitError
from crlkit.data.dataset import Dataset, Description
from crlkit.data.designs.base import Integers, take
from crlkit.data.media.chunks import Chunk
from crlkit.data.store import (
    OBSERVATIONS,
    Plan,
    build_store,
    require_space,
)
from crlkit.scenes.base import Scene
from crlkit.scm.model import Values

CHUNK_SECONDS, CHUNK_BYTES = 0.25, 2**24
WORKER_START_SECONDS = 3
"""A job shorter than this ends before extra processes have imported their libraries."""


@dataclass(frozen=True)
class FirstRows:
    """A few rows rendered before anything is written. They prove the renderer, and size up the job."""

    scene: Scene
    shape: tuple[int, ...]
    seconds: float
    """Per picture. Vectors count as free."""

    @classmethod
    def run(cls, scene: Scene, values: Values, view: Integers) -> Self:
        first = scene.observe(take(values, slice(1)), view[:1])
        if not (first.ndim == 2 or (first.ndim == 4 and first.dtype == np.uint8)) or len(first) != 1:
            raise CrlkitError(
                f"render() gave {first.dtype} {first.shape} for one row. It must give uint8 pictures "
                "(rows, height, width, channels) or floats (rows, features)."
            )
        if first.ndim == 2:
            return cls(scene, first.shape[1:], 0)
        started, timed = time.perf_counter(), slice(8 if first.nbytes < 2**16 else 1)
        count = len(scene.observe(take(values, timed), view[timed]))
        return cls(scene, first.shape[1:], (time.perf_counter() - started) / count)

    @property
    def row_bytes(self) -> int:
        return math.prod(self.shape) * (1 if len(self.shape) == 3 else 4)

    def check_disk(self, folder: Path, rows: int) -> None:
        """A resumed job already has its file."""
        written = (folder / OBSERVATIONS).stat().st_size if (folder / OBSERVATIONS).exists() else 0
        require_space(folder, rows * self.row_bytes - written)

    def plan(self, description: Description, table: pd.DataFrame, values: Values, view: Integers) -> Plan:
        step = max(1, int(min(CHUNK_BYTES / self.row_bytes, CHUNK_SECONDS / max(self.seconds, 1e-9))))
        blocks = (np.arange(start, min(start + step, len(view))) for start in range(0, len(view), step))
        chunks = (Chunk(rows, partial(self.scene.observe, take(values, rows), view[rows])) for rows in blocks)
        return Plan(description, table, self.shape, chunks, self.seconds * len(view) > WORKER_START_SECONDS)


def render_into(folder: Path, plan: Plan, title: str, workers: int | None, force: bool) -> Dataset:
    # Idle workers would hold memory during training, and keep a user's scene as it was before an edit.
    with joblib.parallel_config("loky", idle_worker_timeout=1):
        return build_store(
            folder, plan, title, workers=workers or (None if plan.processes else 1), force=force
        )
