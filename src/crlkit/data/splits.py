"""Seeded splits that keep the rows of an instance together."""

import numpy as np
import pandas as pd

TEST_SHARE = 0.2
VALIDATION_SHARE = 0.1


def with_splits(table: pd.DataFrame, seed: int = 0) -> pd.DataFrame:
    """Add what the `split` column lacks: test is drawn from all instances, validation from train."""
    rng = np.random.default_rng([seed, 1])
    split = (
        table["split"].to_numpy(object, copy=True) if "split" in table else np.full(len(table), "train", "O")
    )
    for name, share in (("test", TEST_SHARE), ("validation", VALIDATION_SHARE)):
        instances = np.unique(table["instance"].to_numpy()[split == "train"])
        if name not in split and len(instances) > 1:
            chosen = rng.choice(instances, max(1, round(share * len(instances))), replace=False)
            split[np.isin(table["instance"], chosen) & (split == "train")] = name
    return table.assign(split=split)
