"""One split as batches that hold a method's declared signals and nothing else."""

import copy
import functools
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from crlkit.core.errors import UnsupportedData
from crlkit.data.dataset import Dataset
from crlkit.methods.base import Batch, Signal
from crlkit.nn.inputs import to_inputs
from crlkit.training.signals import GROUPING_COLUMNS, subjects, target_columns

Rows = NDArray[np.int64]
IN_MEMORY_BYTES = 2 << 30
PAIRS_PER_ROW = 32
LABELLED_SHARE = 0.25
"""However few rows have labels, they fill at least this share of a batch."""


class Batches:
    def __init__(
        self, data: Dataset, signals: frozenset[Signal], clip_frames: int, device: torch.device
    ) -> None:
        self.device = device
        self._store, self._positions = data.store, data.table.index.to_numpy()
        self._groups = _groups(data.table, signals, clip_frames)
        self._columns: dict[str, Tensor] = {}
        for signal, column in {**GROUPING_COLUMNS, "environment": "environment"}.items():
            if signal in signals and signal != "pairs":
                self._columns[column] = torch.tensor(data.table[column].to_numpy(np.int64), device=device)
        if "targets" in signals:
            self._columns["targets"] = torch.tensor(target_columns(data.table), device=device)
        self._labelled = np.arange(0)
        if "labels" in signals:
            known = np.isfinite(data.factors)
            exact = torch.float32 if device.type == "mps" else torch.float64  # Apple's GPUs have no float64.
            self._columns["labels"] = torch.tensor(
                np.where(known, data.factors, 0), dtype=exact, device=device
            )
            self._columns["known"] = torch.tensor(known, device=device)
            self._labelled = np.flatnonzero(known[self._groups].reshape(len(self), -1).any(1))
        self._subjects = subjects(data.table) if "groups" in signals else None
        size = len(data) * data.store[0].nbytes
        self._on_disk = size > IN_MEMORY_BYTES
        self._on_device: Tensor | None = None
        if device.type == "cuda" and size < min(torch.cuda.mem_get_info(device)[0] // 4, 8 * IN_MEMORY_BYTES):
            self._on_device, self._on_disk = torch.from_numpy(data.observations()).to(device), False

    def __len__(self) -> int:
        return len(self._groups)

    def labels(self) -> tuple[Tensor, Tensor]:
        return self._columns["labels"], self._columns["known"]

    def pairs(self) -> "Batches | None":
        if self._subjects is None:
            return None
        order, sizes = self._subjects.argsort(kind="stable"), np.bincount(self._subjects)
        starts = sizes.cumsum() - sizes
        first = np.repeat(
            np.flatnonzero(sizes[self._subjects[order]] > 1), min(PAIRS_PER_ROW, sizes.max() - 1)
        )
        start, size = starts[self._subjects[order[first]]], sizes[self._subjects[order[first]]]
        second = start + (first - start + np.random.default_rng(0).integers(1, size)) % size
        paired = copy.copy(self)
        paired._groups, paired._labelled = order[np.column_stack([first, second])], np.arange(0)
        return paired if len(first) else None

    def batches(self, size: int, limit: int | None = None) -> Iterator[Batch]:
        chosen = np.random.default_rng(0).permutation(len(self))
        if limit is not None and 0 < len(self._labelled) < LABELLED_SHARE * len(self):
            first = np.isin(chosen, self._labelled[: round(LABELLED_SHARE * limit)])
            chosen = np.random.default_rng(0).permutation(np.append(chosen[first], chosen[~first])[:limit])
        chosen = chosen[:limit]
        return self._load(np.array_split(chosen, -(-len(chosen) // size)))

    def for_steps(
        self, steps: range, size: int, seed: int, rank: int = 0, devices: int = 1
    ) -> Iterator[Batch]:
        """A step's batch depends on the seed and the step alone, which is what lets a run resume exactly."""
        scarce = 0 < len(self._labelled) < LABELLED_SHARE * len(self)
        extra = round(LABELLED_SHARE * size) if scarce else 0
        chosen = _epoch_slices(len(self), steps, size - extra, seed)
        if extra:
            chosen = np.hstack(
                [chosen, self._labelled[_epoch_slices(len(self._labelled), steps, extra, seed)]]
            )
        return self._load(list(chosen[:, rank::devices]))

    def _load(self, chosen: list[Rows]) -> Iterator[Batch]:
        rows = [self._groups[groups] for groups in chosen]
        if not self._on_disk:
            yield from (self._batch(part, self._read(part)) for part in rows)
            return
        with ThreadPoolExecutor(1) as reader:
            upcoming = reader.submit(self._read, rows[0])
            for position, part in enumerate(rows, 1):
                stored = upcoming.result()
                if position < len(rows):
                    upcoming = reader.submit(self._read, rows[position])
                yield self._batch(part, stored)

    def _read(self, rows: Rows) -> Tensor:
        if self._on_device is not None:
            return self._on_device[self._send(rows)]
        return self._send(np.take(np.asarray(self._store), self._positions[rows], axis=0))

    def _send(self, array: NDArray[Any]) -> Tensor:
        tensor = torch.from_numpy(array)
        return (
            tensor.pin_memory().to(self.device, non_blocking=True) if self.device.type == "cuda" else tensor
        )

    def _batch(self, rows: Rows, stored: Tensor) -> Batch:
        index = self._send(rows)
        return Batch(to_inputs(stored), **{name: column[index] for name, column in self._columns.items()})


@functools.lru_cache(maxsize=4)
def _epoch_order(count: int, seed: int, epoch: int) -> Rows:
    return np.random.default_rng([seed, 3, epoch]).permutation(count)


def _epoch_slices(count: int, steps: range, size: int, seed: int) -> Rows:
    """(steps, size): consecutive stretches of an endless series of shuffled epochs."""
    start, stop = steps.start * size, steps.stop * size
    epochs = [_epoch_order(count, seed, epoch) for epoch in range(start // count, stop // count + 1)]
    return np.concatenate(epochs)[start % count :][: stop - start].reshape(len(steps), size)


def _groups(table: pd.DataFrame, signals: frozenset[Signal], clip_frames: int) -> Rows:
    """What a batch is drawn from: single rows, or (groups, rows of a group)."""
    column = next((column for signal, column in GROUPING_COLUMNS.items() if signal in signals), None)
    if column is None:
        return np.arange(len(table))
    keys = ["instance", *(key for key in GROUPING_COLUMNS.values() if key in table and key != column)]
    group = table.groupby(keys, sort=False).ngroup().to_numpy()
    order = np.lexsort((table[column].to_numpy(), group))
    sizes = np.bincount(group)
    if column == "time":
        if sizes.max() < clip_frames:
            raise UnsupportedData(
                f"The method needs {clip_frames} consecutive frames, but the longest clip has {sizes.max()}. "
                "Use longer clips or a smaller --stride."
            )
        windows = np.lib.stride_tricks.sliding_window_view(order, clip_frames)
        return windows[group[windows[:, 0]] == group[windows[:, -1]]]
    if sizes.max() < 2:
        raise UnsupportedData(
            f"A split has no instance with two values of {column!r}. Add such instances to it."
        )
    # An instance with fewer rows than the fullest one repeats them.
    starts = (sizes.cumsum() - sizes)[sizes > 1]
    return order[starts[:, None] + np.arange(sizes.max()) % sizes[sizes > 1, None]]
