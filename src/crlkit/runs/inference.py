"""Apply a network to many observations, a batch at a time."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from crlkit.core.errors import CrlkitError
from crlkit.core.progress import progress
from crlkit.core.variables import Variable
from crlkit.data.dataset import Dataset
from crlkit.nn.inputs import to_inputs

VALUES_PER_BATCH = 2_000_000
CODES_PER_BATCH = 1024
Movable = TypeVar("Movable", Tensor, nn.Module)


def choose_device(name: str | torch.device = "auto") -> torch.device:
    """`auto` is a CUDA GPU if there is one. Apple's GPU is used only when named."""
    gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    usable = ["cpu", *["cuda"] * bool(gpus), *(f"cuda:{index}" for index in range(gpus))]
    usable += ["mps", "mps:0"] * torch.backends.mps.is_available()
    if name == "auto":
        name = "cuda" if gpus else "cpu"
    if str(name) not in usable:
        raise CrlkitError(
            f"The device {str(name)!r} is not available here. Use --device auto, {' or '.join(usable)}."
        )
    return torch.device(name)


def moved_to(device: torch.device, value: Movable) -> Movable:
    """Apple's GPU has no float64, so labels and their scales are float32 there."""
    return (value.float() if device.type == "mps" else value).to(device)


def row_slices(rows: int, shape: tuple[int, ...], most: int = CODES_PER_BATCH) -> Iterator[slice]:
    size = max(1, min(most, VALUES_PER_BATCH // math.prod(shape)))
    return (slice(start, start + size) for start in range(0, rows, size))


def drawing_slices(rows: int, shape: tuple[int, ...]) -> Iterator[slice]:
    """A decoder may be slow, so its progress is shown and kept in smaller steps."""
    return row_slices(rows, shape, 256 if len(shape) == 3 else CODES_PER_BATCH)


@torch.no_grad()
def encode_dataset(
    encoder: Callable[[Tensor], Any], data: Dataset, device: torch.device, context_frames: int = 1
) -> NDArray[np.float32]:
    """The encoder's output for every row. With context, it gets each frame and those before it."""
    rows = np.arange(len(data)) if context_frames == 1 else _windows(data, context_frames)
    parts = []
    with progress("Encoding", len(data)) as advance:
        for part in row_slices(len(data), (context_frames, *data.shape)):
            inputs = to_inputs(torch.from_numpy(data.observations(rows[part])).to(device))
            parts.append(_as_codes(encoder(inputs), len(inputs)))
            advance(len(inputs))
    return np.concatenate(parts)


def _as_codes(output: Any, rows: int) -> NDArray[Any]:
    if isinstance(output, Tensor):
        output = output.detach().cpu()
        output = (output if output.dtype == torch.float64 else output.float()).numpy()
    if not isinstance(output, np.ndarray) or output.ndim == 0 or len(output) != rows:
        found = (
            f"the shape {output.shape}" if isinstance(output, np.ndarray) else f"a {type(output).__name__}"
        )
        raise CrlkitError(
            f"For a batch of {rows} observations the encoder returned {found}. "
            "Wrap it so that it returns one tensor or array of (batch, codes)."
        )
    # A copy, because a view would keep the whole batch of pictures alive.
    return output.reshape(rows, -1).copy() if output.ndim != 3 else output.copy()


@torch.no_grad()
def read_values(method: Any, codes: Tensor) -> NDArray[np.float64]:
    """(rows, variables) in stored form, by a method whose codes are tied to variables."""
    values = torch.cat([method.read_variables(part) for part in codes.split(CODES_PER_BATCH)])
    return values.cpu().double().numpy()


def label_table(variables: Sequence[Variable], values: NDArray[np.float64]) -> pd.DataFrame:
    """Stored values as a user would write them."""
    columns = zip(variables, values.T, strict=True)
    return pd.DataFrame(
        {v.name: [v.show(x) or None for x in c] if v.kind == "categorical" else c for v, c in columns}
    )


def clip_numbers(rows: Dataset) -> NDArray[np.int64]:
    """For each row, its clip: one camera's frames of one episode."""
    return rows.table.groupby([key for key in ("instance", "view") if key in rows.table]).ngroup().to_numpy()


def _windows(data: Dataset, frames: int) -> NDArray[np.int64]:
    """Each row's last `frames` frames. A clip's first frame stands in for those before it."""
    rows = np.arange(len(data))
    if "time" not in data.table:
        return np.repeat(rows[:, None], frames, axis=1)
    clip = clip_numbers(data)
    order = np.lexsort((data.table["time"].to_numpy(), clip))
    first = np.searchsorted(clip[order], clip[order])
    windows = np.empty((len(data), frames), np.int64)
    windows[order] = order[np.maximum(rows[:, None] + np.arange(1 - frames, 1), first[:, None])]
    return windows
