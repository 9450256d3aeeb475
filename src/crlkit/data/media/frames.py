"""Which frames of a clip --stride, --length and --spread keep."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from crlkit.data.options import DataOptions


def kept_frames(count: int, options: DataOptions) -> NDArray[np.int64]:
    frames = np.arange(0, count, options.stride or 1)[: options.length]
    if options.spread and options.length and len(frames) < options.length:
        return np.unique(np.linspace(0, count - 1, options.length).astype(np.int64))
    return frames


def spread_out(table: pd.DataFrame, options: DataOptions) -> pd.DataFrame:
    """Under --spread, choose the frames of short clips, and time them as if they were --stride apart."""
    if not (options.spread and options.stride and options.length) or "time" not in table:
        return table
    clips = table.groupby("instance")["time"]
    is_short = (clips.transform("max") < (options.length - 1) * options.stride).to_numpy()
    counts, ranks = clips.transform("nunique").to_numpy(), clips.rank(method="dense").to_numpy(np.int64) - 1
    time = table["time"].to_numpy(copy=True)
    for count in np.unique(counts[is_short]):
        rows = is_short & (counts == count)
        time[rows] = options.stride * pd.Index(kept_frames(count, options)).get_indexer(ranks[rows])
    return table.assign(time=time)[time >= 0]
