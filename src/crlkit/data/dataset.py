"""Observations and, apart from them, the truth about each one."""

import mmap
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from crlkit.core.errors import CrlkitError, unknown_name
from crlkit.core.graph import Graph
from crlkit.core.variables import Variable

if TYPE_CHECKING:
    import torch

    from crlkit.data.media.images import Conversion

SPLITS = ("train", "validation", "test")
INTERVENED = "intervened"
"""A further split, never trained on, whose variables were set independently of one another."""
INDEX_COLUMNS = ("file", "split", "instance", "view", "time", "environment", "pair")


@dataclass(frozen=True)
class Description:
    """What `dataset.json` holds."""

    variables: tuple[Variable, ...]
    graph: Graph | None = None
    """None when it is unknown."""
    source: str = ""
    """What `load_data` takes to give this data again, together with `options`."""
    options: dict[str, Any] = field(default_factory=dict)
    fingerprint: str = ""
    """Changes whenever the observations, labels or splits do."""
    design: str = "iid"
    scene: dict[str, Any] | None = None
    """The scene that can draw these rows again: its reference and settings."""
    seed: int = 0
    notes: tuple[str, ...] = ()
    """What the user should know about how the data was read."""
    split_note: str = ""
    """How the split was made. It is empty for simulated data."""
    checksum: str = ""
    """Of the stored observations. The store fills it in."""
    conversion: "Conversion | None" = None
    """How imported pictures became observations."""


@dataclass(frozen=True, eq=False)
class Dataset:
    """One row per observation, that is, per picture, frame or vector.

    The columns of `table`:

    - `file`, `split` and `instance`, always. Rows of one instance share a split.
    - `view`, `time` (the frame), `environment` and `pair` (0 before, 1 after), where they apply, as
      integers from 0.
    - `factor/NAME` for each variable, NaN where unknown.
    - `target/NAME`, true where the variable was intervened on, if that is recorded.
    - `label/NAME` for columns that are not variables, and `group` for rows that must share a split.
    - `given_split`, `given_instance`, `given_view` and `given_time`, where the source has its own.
    - `noise/NAME`, and `value/NAME`, `shift/NAME` and `noise_scale/NAME` for interventions, if simulated.

    It works as a PyTorch dataset of `(observation, factors)` tensors.
    """

    description: Description
    table: pd.DataFrame
    store: NDArray[Any]
    """Observations, often memory-mapped, at the positions in `table.index`: uint8 (rows, height, width,
    channels) or float32 (rows, features)."""
    folder: Path | None = None

    @property
    def variables(self) -> tuple[Variable, ...]:
        return self.description.variables

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(variable.name for variable in self.variables)

    @property
    def graph(self) -> Graph | None:
        return self.description.graph

    @property
    def shape(self) -> tuple[int, ...]:
        """One observation as a model sees it: (channels, height, width) or (features,)."""
        return (self.store.shape[-1], *self.store.shape[1:-1])

    @cached_property
    def factors(self) -> NDArray[np.float64]:
        """(rows, variables)."""
        return self.table[[f"factor/{name}" for name in self.names]].to_numpy(np.float64, copy=True)

    @property
    def row_keys(self) -> pd.DataFrame:
        """What tells the rows apart, in the source's own numbering, so that other tables can be joined."""
        present = [column for column in INDEX_COLUMNS if column in self.table and column != "environment"]
        keys = {column: self.table.get(f"given_{column}", self.table[column]) for column in present}
        keys["split"] = self.table["split"]
        return pd.DataFrame(keys).rename(columns={"time": "frame"}).reset_index(drop=True)

    def observations(self, rows: Any = slice(None)) -> NDArray[Any]:
        """Read rows, in their stored form, into memory."""
        return np.array(self.store[self.table.index.to_numpy()[rows]], copy=None, subok=False)

    def blocks(self, size: int) -> Iterator[tuple[slice, NDArray[Any]]]:
        """All observations, `size` rows at a time, without the store's pages piling up in this process."""
        for start in range(0, len(self), size):
            rows = slice(start, start + size)
            yield rows, self.observations(rows)
            if (
                isinstance(self.store.base, mmap.mmap)
                and hasattr(mmap, "MADV_DONTNEED")
                and not self.store.flags.writeable
            ):
                self.store.base.madvise(mmap.MADV_DONTNEED)

    def subset(self, rows: Any) -> Self:
        """The rows at some positions, or under a mask. No observation is copied."""
        return replace(self, table=self.table.iloc[rows])

    def split(self, name: str) -> Self:
        """The rows of `train`, `validation`, `test`, `intervened` or `all`."""
        if name == "all":
            return self
        if name not in (*SPLITS, INTERVENED):
            raise unknown_name("split", name, (*SPLITS, INTERVENED, "all"))
        chosen = (self.table["split"] == name).to_numpy()
        if not chosen.any():
            raise CrlkitError(f"The data has no {name} rows. Choose another --split, or add such rows.")
        return self.subset(chosen)

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, row: int) -> "tuple[torch.Tensor, torch.Tensor]":
        import torch

        observation = torch.tensor(self.observations(row))
        if observation.ndim == 3:
            observation = observation.permute(2, 0, 1) / 255
        return observation, torch.tensor(self.factors[row], dtype=torch.float32)

    def __repr__(self) -> str:
        return f"Dataset({self.description.source!r}, {len(self)} rows of {self.shape}, {list(self.names)})"

    def _repr_html_(self) -> str:
        from crlkit.data.summary import as_html

        return as_html(self)
