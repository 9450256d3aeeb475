"""Which signals a dataset has, and the Task that shows a method only those it declares."""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from crlkit.core.errors import UnsupportedData, unknown_name
from crlkit.data.dataset import Dataset
from crlkit.methods.base import Method, MethodSettings, Signal, Task

REMEDIES: dict[Signal, str] = {
    "labels": "Give a table of labels with --labels FILE.",
    "graph": 'Give it with --graph "a->b, a->c" or --like SCENE, or estimate it with --graph learn.',
    "environment": "Add an `environment` column to the labels, or generate with --design environments.",
    "views": "Add `instance` and `view` columns to the labels, or generate with --design views.",
    "pairs": "Add `instance` and `pair` columns to the labels, or generate with --design pairs.",
    "order": "Use video with a per-frame table, or generate with --design sequences.",
    "groups": "Name the column that tells the subjects apart with --groups.",
    "targets": "Add a true or false column target/NAME for each variable, or generate with "
    "--set intervention_rate=0.1.",
}
GROUPING_COLUMNS: dict[Signal, str] = {"order": "time", "pairs": "pair", "views": "view"}


def subjects(table: pd.DataFrame) -> NDArray[np.int64]:
    """Rows with the same number show one subject, from one camera, under labels that may differ."""
    subject = "instance" if "pair" in table else "group"
    if subject not in table:
        return np.arange(len(table))
    return table.groupby([key for key in (subject, "view") if key in table], dropna=False).ngroup().to_numpy()


def target_columns(table: pd.DataFrame) -> NDArray[np.bool_]:
    """(rows, variables whose interventions are recorded)."""
    return np.asarray(table.filter(regex="^target/").to_numpy(float) == 1)


def _varying_targets(table: pd.DataFrame) -> tuple[int, ...]:
    targets = target_columns(table)
    return tuple(np.flatnonzero(targets.any(0) & ~targets.all(0)).tolist())


def available_signals(data: Dataset) -> frozenset[Signal]:
    table = data.table
    found: dict[Signal, bool] = {
        "labels": bool(np.isfinite(data.factors).any()),
        "graph": data.graph is not None,
        "environment": "environment" in table and table["environment"].nunique() > 1,
        "groups": bool((np.bincount(subjects(table)) > 1).any()),
        "targets": bool(_varying_targets(table)),
    }
    for signal, column in GROUPING_COLUMNS.items():
        found[signal] = column in table and table.groupby("instance")[column].nunique().max() > 1
    return frozenset(signal for signal, present in found.items() if present)


def task_for(method: type[Method], settings: MethodSettings, data: Dataset) -> Task:
    """`data` is the training and validation rows."""
    available = available_signals(data)
    signals = method.signals(settings, available)
    if unknown := signals - REMEDIES.keys():
        raise unknown_name("signal", min(unknown), REMEDIES)
    if lacking := [signal for signal in REMEDIES if signal in signals - available]:
        name = getattr(method, "name", method.__name__)
        raise UnsupportedData(
            f"{name} needs the signal {lacking[0]!r}, which this data lacks. {REMEDIES[lacking[0]]}"
        )

    def count(signal: Signal, column: str) -> int:
        return int(data.table[column].max()) + 1 if signal in signals else 0

    return Task(
        shape=data.shape,
        variable_count=len(data.variables),
        signals=signals,
        variables=data.variables if signals & {"labels", "graph"} else (),
        graph=data.graph if "graph" in signals else None,
        environments=count("environment", "environment"),
        views=count("views", "view"),
        frames=count("order", "time"),
        targets=_varying_targets(data.table) if "targets" in signals else (),
    )


def with_fewer_labels(data: Dataset, fraction: float, seed: int) -> Dataset:
    """Hide the labels of whole instances, in the same proportion in train and validation."""
    if fraction == 1:
        return data
    rng, table = np.random.default_rng([seed, 2]), data.table.copy()
    for split in ("train", "validation"):
        rows = table["split"] == split
        instances = rng.permutation(table.loc[rows, "instance"].unique())
        hidden = instances[max(1, round(fraction * len(instances))) :]
        table.loc[rows & table["instance"].isin(hidden), [f"factor/{name}" for name in data.names]] = np.nan
    return replace(data, table=table)
