"""Which variables each patch of a picture may be drawn from.

When an effect is a function of its causes, a decoder can draw it from either, and one that uses the causes
ignores interventions on the effect. So each patch gets a set of variables none of which is a function of the
others, and which still determines them all. Such a set hides nothing, and it leaves one way to draw the patch.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import combinations

import numpy as np
import torch
from torch import Tensor

from crlkit.core.graph import Graph

MAX_CANDIDATES = 128
SLACK = 0.08
"""Errors that differ by less than this share of what a patch's best set explains count as equal."""
FINAL_EFFECT_DISCOUNT = 0.6
"""Among sets of one size, an effect without children is preferred: it has no other way to show."""


def choose_parts(
    graph: Graph,
    determined: set[str],
    codes: Tensor,
    owners: Sequence[str],
    patches: Tensor,
    limit: int,
) -> tuple[Tensor, Tensor]:
    """The masks of at most `limit` parts, (parts, codes), and the part of each patch.

    `determined` are the variables that are functions of their parents, `owners` names each causal code's variable,
    and `patches` is (rows, patches, features).
    """
    tangled = [name for name in graph.order if name in determined or graph.descendants(name) & determined]
    influence = _noise_influence(graph, determined)

    def is_free(names: Sequence[str]) -> bool:
        return bool(np.linalg.matrix_rank(np.array([influence[name] for name in names])) == len(names))

    def completed(names: tuple[str, ...]) -> frozenset[str]:
        # Like goes with like: causes are completed by causes, and effects by effects.
        has_effect = not determined.isdisjoint(names)
        for name in sorted(tangled, key=lambda name: (name in determined) != has_effect):
            names = (*names, name) if name not in names and is_free((*names, name)) else names
        return frozenset(names)

    def mask(names: Sequence[str] | frozenset[str]) -> Tensor:
        causal = [owner in names or owner not in tangled for owner in owners]
        return torch.tensor(causal + [True] * (codes.shape[1] - len(owners)), device=codes.device)

    causes = tuple(name for name in tangled if name not in determined)
    candidates = [causes, *(names for names in _subsets(tangled, len(causes)) if is_free(names))]
    errors = torch.stack([_neighbour_error(codes[:, mask(names)], patches) for names in candidates]).cpu()
    sizes = torch.tensor([len(names) for names in candidates])[:, None]
    final_effects = torch.tensor([sum(not graph.children(name) for name in names) for names in candidates])
    best, unexplained = errors.min(0).values, 2 * len(patches) * patches.var(0).sum(1).cpu()
    excess = (errors - best) / (unexplained - best).clamp(1e-12)
    smallest = torch.where(excess <= SLACK, sizes, len(tangled)).min(0).values
    costs = torch.where(
        sizes == smallest, (excess + SLACK) * FINAL_EFFECT_DISCOUNT ** final_effects[:, None], torch.inf
    )
    # Where every set does equally well, or none explains anything, the patch shows none of these variables.
    informative = (excess.max(0).values > SLACK) & (best < 0.8 * unexplained)
    completions = [completed(names) for names in candidates]
    chosen = [completions[index] for index in torch.where(informative, costs.argmin(0), 0)]
    parts = [names for names, _ in Counter(chosen).most_common(limit)]
    part = [parts.index(names) if names in parts else 0 for names in chosen]
    return torch.stack([mask(names) for names in parts]), torch.tensor(part)


def _noise_influence(graph: Graph, determined: set[str]) -> dict[str, np.ndarray]:
    """Each variable's slope in every noise, for generic mechanisms. Dependent rows mean dependent variables."""
    rng, influence = np.random.default_rng(0), {}
    for name, own in zip(graph.order, np.eye(len(graph.order)), strict=True):
        influence[name] = own * (name not in determined)
        for parent in graph.parents(name):
            influence[name] = influence[name] + rng.uniform(0.5, 1.5) * influence[parent]
    return influence


def _subsets(names: Sequence[str], largest: int) -> list[tuple[str, ...]]:
    if 2 ** len(names) <= MAX_CANDIDATES:
        return [subset for size in range(1, largest + 1) for subset in combinations(names, size)]
    rng = np.random.default_rng(0)
    sizes = rng.integers(1, largest + 1, MAX_CANDIDATES)
    return [tuple(names[index] for index in rng.permutation(len(names))[:size]) for size in sizes]


def _neighbour_error(codes: Tensor, patches: Tensor) -> Tensor:
    """Per patch, how much rows differ from their nearest neighbour in these codes: low if they explain it."""
    distances = torch.cdist(codes, codes, compute_mode="donot_use_mm_for_euclid_dist").fill_diagonal_(
        torch.inf
    )
    return (patches - patches[distances.argmin(1)]).square_().sum((0, 2))
