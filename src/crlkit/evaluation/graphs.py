"""Score what a method learned beside its codes: the graph, and the targets of pairs."""

from typing import Any

import numpy as np
import torch

from crlkit.core.graph import Graph
from crlkit.data.dataset import Dataset
from crlkit.methods.base import InfersTargets
from crlkit.nn.inputs import to_inputs
from crlkit.runs.inference import row_slices
from crlkit.runs.run import Run


def learned_structure(run: Run, rows: Dataset, matching: dict[str, str | None]) -> dict[str, dict[str, Any]]:
    """Entries for `Evaluation.metrics`. `matching` gives each scored variable's code."""
    entries = {}
    if run.graph is not None and rows.graph is not None and matching:
        if run.specification.task.variables:  # Its nodes are the variables themselves.
            matching = {name: name if name in run.graph.names else None for name in matching}
        if run.specification.task.graph is None or run.specification.learned_graph:
            entries["shd"] = structural_hamming_distance(run.graph, rows.graph, matching)
    if (accuracy := _target_accuracy(run, rows, matching)) is not None:
        meaning = "In what share of pairs is the variable that was set found?"
        entries["target_accuracy"] = {"title": "Targets", "meaning": meaning, "value": accuracy}
    return entries


def structural_hamming_distance(
    found: Graph, truth: Graph, matching: dict[str, str | None]
) -> dict[str, Any]:
    """Edges that are missing, extra or reversed, among the matched variables. A path through another variable
    counts as an edge. Between frames, the length of a lag and a variable's own past do not count."""
    variable_of = {code: name for name, code in matching.items() if code in found.names}
    own = {(variable_of[a], variable_of[b], lag) for a, b, lag in _links(found.restricted(variable_of))}
    true = _links(truth.restricted(name for name in truth.names if name in matching))
    turned: set[tuple[str, str, bool]] = {
        (a, b, lag) for a, b, lag in own - true if not lag and (b, a, lag) in true
    }
    mistakes = {
        "missing": true - own - {(b, a, lag) for a, b, lag in turned},
        "extra": own - true - turned,
        "reversed": turned,
    }
    return {
        "title": "SHD",
        "meaning": "How many edges of the learned graph are missing, extra or reversed? Lower is better.",
        "value": sum(map(len, mistakes.values())),
        "matching": matching,
    } | {
        kind: sorted(f"{a}{'[past]' * lag} -> {b}" for a, b, lag in edges) for kind, edges in mistakes.items()
    }


def _links(graph: Graph) -> set[tuple[str, str, bool]]:
    return {(parent, child, lag > 0) for parent, child, lag in graph.edges if parent != child}


def _target_accuracy(run: Run, rows: Dataset, matching: dict[str, str | None]) -> float | None:
    """Over the pairs in which exactly one variable is recorded as set."""
    method, table = run.method.offering(InfersTargets), rows.table.reset_index(drop=True)
    columns = [f"target/{name}" for name in matching]
    if (
        method is None
        or run.method.task.shape != rows.shape
        or not columns
        or not {"pair", *columns} <= set(table)
    ):
        return None
    keys = [key for key in ("instance", "view") if key in table]
    before, after = (table[table["pair"] == side].reset_index().set_index(keys)["index"] for side in (0, 1))
    pairs = before.to_frame("before").join(after, how="inner").to_numpy()
    targets = table[columns].to_numpy(float)[pairs[:, 1]] == 1
    if not (single := targets.sum(1) == 1).any():
        return None
    pairs, positions = pairs[single], []
    with torch.no_grad():
        for part in row_slices(len(pairs), (2, *rows.shape)):
            sides = (
                to_inputs(torch.from_numpy(rows.observations(side)).to(run.device)) for side in pairs[part].T
            )
            positions += method.infer_targets(*sides).tolist()
    found = np.array(run.code_names)[positions]
    return float((found == np.array(list(matching.values()))[targets[single].argmax(1)]).mean())
