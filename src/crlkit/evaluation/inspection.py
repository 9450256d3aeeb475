"""`inspect`: what a dataset holds, what is wrong with it, and which methods it can support."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from crlkit.core.errors import CrlkitError
from crlkit.core.files import cache_folder, claiming, replacing
from crlkit.data.dataset import SPLITS, Dataset
from crlkit.data.inspection import contact_sheet, describe_variable, split_warnings
from crlkit.data.loading import load_data
from crlkit.methods.base import METHODS, Signal
from crlkit.metrics.diagnostics import factor_warnings, listed
from crlkit.structure.contradictions import contradictions
from crlkit.structure.learning import wants_learning, with_learned_graph
from crlkit.training.signals import available_signals

CAVEAT = "These are necessary conditions only. They never show that a method can identify the variables."


def inspect(data: Any, *, sheet: str | os.PathLike[str] | None = None, **options: Any) -> dict[str, Any]:
    """Describe anything that `load_data` takes, as JSON-like values.

    A contact sheet of the pictures is written to `sheet`, or else into the cache.
    """
    if sheet is not None and Path(sheet).suffix.lower() != ".png":
        raise CrlkitError(f"The contact sheet is a PNG file, but got {sheet}. End the name with .png.")
    with claiming("inspect", [None if sheet is None else Path(sheet)]):
        return _described(data, sheet, options)


def _described(data: Any, sheet: str | os.PathLike[str] | None, options: dict[str, Any]) -> dict[str, Any]:
    learn = wants_learning(options)
    data = load_data(data, **options)
    data, learned = with_learned_graph(data) if learn else (data, None)
    table, available = data.table, available_signals(data)
    signals = {
        name: method.signals(method.Settings(), available) for name, method in sorted(METHODS.all().items())
    }
    warnings = factor_warnings(data.factors, data.variables, table["instance"].to_numpy())
    warnings += split_warnings(data)
    warnings += _count_warnings(data, {name: taken for name, taken in signals.items() if taken <= available})
    warnings += learned["notes"] if learned else contradictions(data)
    levels = {"views": "view", "environments": "environment", "frames": "time"}
    return {
        "source": data.description.source,
        "samples": len(data),
        "instances": int(table["instance"].nunique()),
        "shape": list(data.shape),
        "splits": {split: int((table["split"] == split).sum()) for split in SPLITS},
        **{key: int(table[column].nunique()) for key, column in levels.items() if column in table},
        "variables": [describe_variable(*item) for item in zip(data.variables, data.factors.T, strict=True)],
        "graph": data.graph.to_list() if data.graph else [],
        "graph_known": data.graph is not None,
        "learned_graph": learned,
        "methods": [
            {"name": name, "supported": taken <= available, "lacks": sorted(taken - available)}
            for name, taken in signals.items()
        ],
        "caveat": CAVEAT,
        "notes": list(filter(None, (data.description.split_note, *data.description.notes))),
        "warnings": warnings,
        "contact_sheet": _write_sheet(data, sheet),
    }


def _count_warnings(data: Dataset, methods: dict[str, frozenset[Signal]]) -> list[str]:
    """Theories with an auxiliary variable need nk + 1 values of it, for n variables of k statistics."""
    training = (data.table["split"] == "train").to_numpy()
    labels, n = data.factors[training], len(data.variables)
    counts: dict[Signal, tuple[int, str]] = {}
    if n:
        known = labels[np.isfinite(labels).any(1)]
        counts["labels"] = (len(np.unique(np.nan_to_num(known, nan=np.inf), axis=0)), "distinct labels")
    if "environment" in data.table:
        counts["environment"] = (data.table["environment"][training].nunique(), "environments")
    warnings = []
    for signal, (count, noun) in counts.items():
        if 0 < count < 2 * n + 1:
            users = listed(
                name for name, taken in methods.items() if signal in taken and name != "supervised"
            )
            warnings.append(
                f"Too few {noun} for {'some of ' * (count > n)}the theory{f' of {users}' * bool(users)}: the "
                f"training split has {count}. For {n} variables it takes {n + 1} if each changes in one way, "
                f"and {2 * n + 1} if in both mean and variance."
            )
    return warnings


def _write_sheet(data: Dataset, path: str | os.PathLike[str] | None) -> str | None:
    if len(data.shape) != 3:
        if path is not None:
            raise CrlkitError("This data is vectors, so there are no pictures to show. Leave out --sheet.")
        return None
    path = Path(path or cache_folder("sheets", f"{data.description.fingerprint}.png"))
    with replacing(path) as temporary:
        contact_sheet(data).save(temporary)
    return str(path)
