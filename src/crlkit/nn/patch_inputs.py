"""Which variables each patch of a picture may be drawn from.

When an effect is a function of its causes, a decoder can draw it from either, and one that uses the causes
ignores interventions on the effect. So each patch gets a set of variables none of which is a function of the
others, and which still determines them all. Such a set hides nothing, and leaves one way to draw the patch.
"""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import combinations

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from crlkit.core.graph import Graph
from crlkit.nn.determined import CHUNK_ROWS, find_determined, nearest_rows
from crlkit.nn.labels import LabelScale
from crlkit.nn.scm import parent_mask

MAX_CANDIDATES = 128
SLACK = 0.08
"""Errors that differ by less than this share of what a patch's best set explains count as equal."""
FINAL_EFFECT_DISCOUNT = 0.6
"""Among sets of one size, an effect without children is preferred: it has no other way to show. An effect
with children is avoided as much."""


def choose_parts(
    graph: Graph, codec: LabelScale, codes: Tensor, patches: Tensor, limit: int, columns: int = 1
) -> tuple[Tensor, Tensor]:
    """The masks of at most `limit` parts, (parts, codes), and the part of each patch.

    `codes` is (rows, codes), with any style codes last, and `patches` is (rows, patches, features),
    from a grid with this many columns.
    """
    found, codes = find_determined(codec.blocks, parent_mask(graph), codes)
    determined = {graph.names[index] for index in found}
    if not determined:
        return torch.ones(1, codes.shape[1], dtype=torch.bool), torch.zeros(
            patches.shape[1], dtype=torch.long
        )
    owners = [graph.names[index] for index in codec.blocks.owner]
    tangled = [name for name in graph.order if name in determined or graph.descendants(name) & determined]
    influence = _noise_influence(graph, determined)
    preference = dict.fromkeys(tangled, 1.0)
    preference |= {
        name: 1 / FINAL_EFFECT_DISCOUNT if graph.children(name) else FINAL_EFFECT_DISCOUNT
        for name in determined
    }

    def is_free(names: Sequence[str]) -> bool:
        return bool(np.linalg.matrix_rank(np.array([influence[name] for name in names])) == len(names))

    def completed(names: tuple[str, ...]) -> frozenset[str]:
        for name in sorted(tangled, key=preference.__getitem__):
            names = (*names, name) if name not in names and is_free((*names, name)) else names
        return frozenset(names)

    def mask(names: Sequence[str] | frozenset[str]) -> Tensor:
        causal = [owner in names or owner not in tangled for owner in owners]
        return torch.tensor(causal + [True] * (codes.shape[1] - len(owners)), device=codes.device)

    causes = tuple(name for name in tangled if name not in determined)
    candidates = [causes, *(names for names in _subsets(tangled, len(causes)) if is_free(names))]
    candidates += sorted(
        tuple(sorted(names)) for names in {*map(completed, candidates)} - {*map(frozenset, candidates)}
    )
    errors = torch.stack([_neighbour_error(codes[:, mask(names)], patches) for names in candidates]).cpu()
    sizes = torch.tensor([len(names) for names in candidates])[:, None]
    discounts = torch.tensor([math.prod(preference[name] for name in names) for names in candidates])[:, None]
    best, unexplained = errors.min(0).values, 2 * len(patches) * patches.var(0).sum(1).cpu()
    excess = (errors - best) / (unexplained - best).clamp(1e-12)
    smallest = torch.where(excess <= SLACK, sizes, len(tangled)).min(0).values
    costs = (excess + SLACK) * discounts
    # Where every set does equally well, or none explains anything, the patch shows none of these variables.
    informative = (excess.max(0).values > SLACK) & (best < 0.8 * unexplained)
    cores = torch.where(informative, torch.where(sizes == smallest, costs, torch.inf).argmin(0), 0)
    chosen = []
    for core, cost in zip((set(candidates[index]) for index in cores), costs.T.tolist(), strict=True):
        # The full set is the best one that holds the core. A core of causes is completed by causes.
        full = [i for i, names in enumerate(candidates) if len(names) == len(causes) and core <= set(names)]
        chosen.append(frozenset(candidates[min(full, key=cost.__getitem__)] if core & determined else causes))
    for effect in (name for name in tangled if name in determined and len(graph.parents(name)) == 1):
        cause, own = graph.parents(effect)[0], torch.tensor([owner == effect for owner in owners])
        margin = SLACK * (unexplained - best).clamp(0)
        others = mask([name for name in causes if name != cause])
        without = _neighbour_error(codes[:, others], patches).cpu() if others.any() else unexplained
        shows = ~informative & (best < 0.8 * unexplained) & (without > best + 2 * margin)
        alone = _neighbour_error(codes[:, : len(own)][:, own], patches).cpu() <= best + margin
        for patch in (_claimed(shows, alone, columns) & ~informative).nonzero()[:, 0].tolist():
            chosen[patch] = chosen[patch] - {cause} | {effect} if cause in chosen[patch] else chosen[patch]
    parts = [names for names, _ in Counter(chosen).most_common(limit)]
    part = [parts.index(names) if names in parts else 0 for names in chosen]
    return torch.stack([mask(names) for names in parts]), torch.tensor(part)


def _claimed(shows: Tensor, alone: Tensor, columns: int) -> Tensor:
    """The patches that go to an effect with a single cause. No data can tell the two apart.

    The effect gets the places that the pair explains `alone`, and the cause the others where it `shows`. If
    there are no others, the cause keeps the largest of several. With no such place the effect gets the whole
    picture, which does no harm, since setting the cause moves the effect too.
    """
    regions, count = ndimage.label((shows & alone).view(-1, columns).numpy(), np.ones((3, 3)))
    if not count:
        return torch.ones_like(shows)
    if count == 1 or (shows & ~alone).any():
        return shows & alone
    return shows & torch.from_numpy(regions.ravel() != 1 + np.bincount(regions.ravel())[1:].argmax())


def _noise_influence(graph: Graph, determined: set[str]) -> dict[str, np.ndarray]:
    """Each variable's slope in every noise, for generic mechanisms. Dependent rows are tied variables."""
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
    pieces = zip(nearest_rows(codes, 1)[:, 0].split(CHUNK_ROWS), patches.split(CHUNK_ROWS), strict=True)
    return torch.stack([patches[rows].sub_(own).square_().sum((0, 2)) for rows, own in pieces]).sum(0)
