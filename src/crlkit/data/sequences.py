"""Rows that are frames: which to keep, and how one long recording becomes clips."""

import numpy as np
import pandas as pd

from crlkit.core.errors import CrlkitError
from crlkit.data.options import DataOptions
from crlkit.data.splits import TEST_SHARE, VALIDATION_SHARE
from crlkit.tables.roles import SIMULATED

BLOCK_FRAMES = 100


def thinned(table: pd.DataFrame, options: DataOptions) -> pd.DataFrame:
    """Apply `--stride` and `--length`. `time` then counts the frames that were kept."""
    if options.stride is None and options.length is None:
        return table
    if "time" not in table:
        raise CrlkitError("--stride and --length apply to clips, and this data has none. Leave them out.")
    stride = options.stride or 1
    table = table.assign(time=table["time"] // stride)[table["time"] % stride == 0]
    if stride > 1:
        # These describe single steps, most of which are now skipped.
        table = table.loc[:, ~table.columns.str.startswith(SIMULATED)]
    return table[table["time"] < options.length] if options.length else table


def in_blocks(table: pd.DataFrame, options: DataOptions) -> pd.DataFrame:
    """Cut one recording, in order, into clips. Train, validation and test are each one stretch of it.

    Neighbouring frames are nearly the same, so a shuffled split would test on what was trained on.
    """
    stride = options.stride or 1
    position = table["time"].to_numpy() if "time" in table else np.arange(len(table))
    frames = stride * (options.length or int(np.clip((position.max() + 1) // stride // 10, 2, BLOCK_FRAMES)))
    block, time = np.divmod(position, frames)
    table = table.assign(instance=block, time=time)
    if "split" in table:
        return table
    blocks = block.max() + 1
    if blocks < 3:
        raise CrlkitError(
            f"One recording of {position.max() + 1} frames is too short to split into clips of {frames}. "
            "Lower --length or --stride, or add recordings."
        )
    test = blocks - max(1, round(TEST_SHARE * blocks))
    validation = test - max(1, round(VALIDATION_SHARE * test))
    return table.assign(
        split=np.select([block >= test, block >= validation], ["test", "validation"], "train")
    )
