"""Does a given graph plainly lack an edge? Cheap enough to ask before every training."""

import numpy as np
import pandas as pd

from crlkit.data.dataset import Dataset
from crlkit.scm.model import Array
from crlkit.structure.evidence import FEWEST_ROWS, Evidence
from crlkit.structure.mechanisms import Mechanisms
from crlkit.structure.smoothing import FOLDS, Scale, SmoothMechanism

PLAIN_SHARE = 0.04
"""Of a variable's whole variance. Rounded or noisy labels of its parents leave less than this to others."""
PLAIN_NATS = 12
PLAIN_ERRORS = 2.5
"""Standard errors, of the gain on held-out groups."""
MOST_ROWS, MOST_VARIABLES, SUSPECTS, MOST_WARNINGS = 1500, 100, 3, 5


def contradictions(data: Dataset) -> list[str]:
    """Warnings of variables that, given their parents, still depend on one that is not their effect.

    An edge too many contradicts nothing. Clips are not checked, since the past confounds their frames.
    """
    graph = data.graph
    if graph is None or not 1 < len(data.names) <= MOST_VARIABLES or "time" in data.table:
        return []
    evidence = Evidence.of(data)
    if len(evidence.values) < FEWEST_ROWS:
        return []
    evidence = evidence.largest_environment(MOST_ROWS)
    mechanisms, found = Mechanisms(evidence), []
    screens = mechanisms.closeness()
    for child, name in enumerate(data.names):
        parents = frozenset(map(data.names.index, graph.parents(name)))
        excluded = {name, *graph.parents(name), *graph.descendants(name)}
        others = np.flatnonzero([other not in excluded for other in data.names])
        suspects = (others[np.argsort(-screen[child, others])[:SUSPECTS]].tolist() for screen in screens)
        for other in set().union(*suspects):
            without, beside = (
                mechanisms.fit(child, parents, parents | {other}),
                mechanisms.fit(child, parents | {other}),
            )
            share = without.unexplained - beside.unexplained
            if share > PLAIN_SHARE and beside.score > without.score + PLAIN_NATS:
                found.append((min(share, 1), child, other, sorted(parents)))
    # One missing edge shows at both of its ends, and in their relatives. The strongest sign is kept.
    warnings, explained = list[str](), set[int]()
    for share, child, other, causes in sorted(found, reverse=True):
        if len(warnings) == MOST_WARNINGS:
            break
        if explained.isdisjoint((child, other)) and _is_confirmed(evidence, child, causes, other):
            explained |= {child, other}
            warnings.append(
                _warning(data.names[child], data.names[other], share, bool(graph.parents(data.names[child])))
            )
    return warnings


def _is_confirmed(evidence: Evidence, child: int, parents: list[int], other: int) -> bool:
    """By close fits, on held-out groups. On few rows a coarse spline misses much of a mechanism, and a
    sibling then seems to explain the rest."""
    usable = np.isfinite(evidence.values[:, [child, *parents, other]]).all(1) & ~evidence.targets[:, child]
    values, groups = evidence.values[usable], evidence.groups[usable]
    if len(np.unique(groups)) < FOLDS:
        return False
    scale = Scale.options(evidence.variables[child], values[:, child])[-1]
    total = np.square(scale(values[:, child]) - scale(values[:, child]).mean(0)).sum(1)

    def errors(causes: list[int]) -> Array:
        if not causes:
            return total
        columns = [*causes, child]
        fitted = SmoothMechanism([evidence.variables[c] for c in columns], values[:, columns], groups, scale)
        return np.square(fitted.errors).sum(1)

    gains = np.bincount(pd.factorize(groups)[0], errors(parents) - errors([*parents, other])) / total.sum()
    return bool(gains.sum() > max(PLAIN_SHARE / 2, PLAIN_ERRORS * gains.std() * np.sqrt(len(gains))))


def _warning(child: str, other: str, share: float, has_parents: bool) -> str:
    return (
        f"The labels contradict the graph: {other} explains {share:.0%} of the variance of {child}"
        f"{' beyond its parents' * has_parents}, yet no edge joins them. An edge may be missing or "
        "reversed, or they have a common cause. Correct --graph, or try --graph learn."
    )
