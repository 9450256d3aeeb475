"""Causes among codes, for methods that learn their variables. The regressions are those of `learn_graph`."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crlkit.core.variables import Variable
from crlkit.scm.model import Array
from crlkit.structure.evidence import FEWEST_ROWS, MOST_ROWS, Evidence
from crlkit.structure.mechanisms import Mechanisms
from crlkit.structure.search import DagSearch

WEAKEST_CAUSE = 0.02
"""In nats per row. A learned code carries traces of the others, which must not pass for effects."""


def cause_strengths(
    effect: Array, candidates: Array, allowed: Iterable[int], weakest: float = WEAKEST_CAUSE
) -> Array:
    """For each column of `candidates`, the nats per row that it adds to the other causes of `effect`.

    It is 0 for a column that is no cause, or is not `allowed`.
    """
    values, strengths = np.column_stack([candidates, effect])[:MOST_ROWS], np.zeros(candidates.shape[1])
    rows, child = len(values), candidates.shape[1]
    if rows < FEWEST_ROWS:
        return strengths
    mechanisms = _mechanisms(values, np.zeros(values.shape, bool))
    causes = DagSearch(mechanisms).parents(child, frozenset(allowed))
    while causes:
        gains = {cause: mechanisms.advantage(child, causes, causes - {cause}) / rows for cause in causes}
        if min(gains.values()) >= weakest:
            strengths[list(gains)] = list(gains.values())
            break
        causes -= {min(gains, key=gains.__getitem__)}
    return strengths


def graph_among(codes: Array, targets: NDArray[np.bool_], weakest: float) -> NDArray[np.bool_]:
    """True at [child, parent]. `targets` marks the codes that were set in each row, and directs the edges."""
    # Setting a cause moves its effect, while setting the effect leaves the cause as it is.
    usual = codes[~targets.any(1)]
    moves = np.array([_distance(codes[own], usual) for own in targets.T])
    dag = DagSearch(_mechanisms(codes[:MOST_ROWS], targets[:MOST_ROWS], 2 * moves < moves.T)).run(0)
    return np.array(
        [
            cause_strengths(codes[~own, child], codes[~own], dag[child], weakest) > 0
            for child, own in enumerate(targets.T)
        ]
    )


def strongest_dag(strengths: Array) -> NDArray[np.bool_]:
    """The edges of a (child, parent) matrix, strongest first, without those that would close a cycle."""
    parents = np.zeros(strengths.shape, bool)
    for child, parent in sorted(np.argwhere(strengths > 0).tolist(), key=lambda edge: -strengths[*edge]):
        parents[child, parent] = child != parent and not ancestors(parents)[parent, child]
    return parents


def ancestors(parents: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """True at [variable, each of its direct and indirect causes]."""
    reached = parents
    for _ in range(len(parents).bit_length()):
        reached = reached | reached @ reached
    return reached


def _mechanisms(values: Array, targets: NDArray[np.bool_], forbidden: Any = False) -> Mechanisms:
    rows, count = values.shape
    evidence = Evidence(
        variables=tuple(Variable(str(column)) for column in range(count)),
        values=values.astype(float),
        environments=[slice(0, rows)],
        targets=targets,
        recorded=np.ones(count, bool),
        forbidden=np.eye(count, dtype=bool) | forbidden,
        groups=np.arange(rows),
    )
    return Mechanisms(evidence)


def _distance(values: Array, usual: Array) -> Array:
    """For each column, how far its quantiles lie from the usual ones, in deviations."""
    if min(len(values), len(usual)) < FEWEST_ROWS:
        return np.full(values.shape[1], np.nan)
    levels = np.linspace(0.05, 0.95, 10)
    apart = np.abs(np.quantile(values, levels, axis=0) - np.quantile(usual, levels, axis=0))
    return np.asarray(apart.mean(0) / np.maximum(usual.std(0), 1e-12))
