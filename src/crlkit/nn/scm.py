"""A structural causal model over blocks of codes. It knows nothing of labels."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from crlkit.core.graph import Graph
from crlkit.nn.blocks import Blocks
from crlkit.nn.gaussians import standard_log_prob
from crlkit.nn.parent_networks import ParentNetworks

if TYPE_CHECKING:
    from zuko.transforms import MonotonicRQSTransform

Form = Literal["additive", "affine", "spline", "shared"]
Assign = Callable[[Tensor, Tensor], Tensor]
"""The codes of variables that are set, from all codes so far and the variables whose turn it is."""
SPLINE_BINS = 8
LOG_SCALE_BOUND = 5.0


def parent_mask(graph: Graph) -> Tensor:
    """(variables, variables), true at [child, parent]."""
    return torch.tensor([[name in graph.parents(child) for name in graph.names] for child in graph.names])


class LatentScm(nn.Module):
    """z_i = exp(a_i)·g_i(ε_i) + b_i, where a_i, b_i and g_i depend on the parents of i.

    | Form | |
    |---|---|
    | additive | a = 0, and g is the identity. A category is the largest of its codes. |
    | affine | g is the identity. A category is argmax(b_i + ε_i), one-hot, with Gumbel noise. |
    | spline | As affine, with a monotone spline for g. |
    | shared | As affine, with one pair of networks for all variables, and a and b between 0 and 1. |
    """

    parents: Tensor
    """(variables, variables), 1 at [child, parent]."""
    by_depth: Tensor

    def __init__(
        self,
        blocks: Blocks,
        graph: Graph | None = None,
        form: Form = "affine",
        width: int = 64,
        activation: Callable[[], nn.Module] = nn.SiLU,
    ) -> None:
        """Without a graph it has no edges until `set_parents` gives it some."""
        super().__init__()
        self.blocks, self.is_additive, count = blocks, form == "additive", len(blocks.widths)
        self.gumbel_blocks = [] if self.is_additive else blocks.categories
        self.affine = ParentNetworks(blocks, width, 2 - self.is_additive, 1, activation, form == "shared")
        self.spline = (
            ParentNetworks(blocks, width, 1, 3 * SPLINE_BINS - 1, activation) if form == "spline" else None
        )
        self.register_buffer("parents", parent_mask(graph).float() if graph else torch.zeros(count, count))
        self.register_buffer("by_depth", torch.arange(count), persistent=False)
        self.register_load_state_dict_post_hook(LatentScm._sort)
        self._sort()
        for networks in (self.affine, self.spline):
            if graph and networks:
                networks.scale_for(self.parents)

    def set_parents(self, parents: Tensor) -> None:
        self.parents.copy_(parents)
        self._sort()

    def graph(self, names: Sequence[str]) -> Graph:
        edges = self.parents.nonzero().tolist()
        return Graph.of(names, [(names[parent], names[child]) for child, parent in edges])

    def conditionals(
        self, codes: Tensor, chosen: Tensor | None = None, parents: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """a and b. While a graph is being learned, `parents` stands in for the stored one."""
        output = self.affine(codes, self.parents if parents is None else parents, chosen).squeeze(-1)
        if self.is_additive:
            return torch.zeros_like(codes), output[0]
        return LOG_SCALE_BOUND * (output[0] / LOG_SCALE_BOUND).tanh(), output[1]

    def forward(self, noise: Tensor, target: Tensor | None = None, assign: Assign | None = None) -> Tensor:
        """Codes from noise. Variables in the (batch, variables) mask `target` get theirs from `assign`."""
        every = noise.new_ones(len(noise), len(self.parents), dtype=torch.bool)
        return self._solve(
            torch.zeros_like(noise), noise, every, ~every if target is None else target, assign
        )

    def intervene(self, codes: Tensor, target: Tensor, assign: Assign, propagate: bool = True) -> Tensor:
        """The counterfactual: descendants of the targets are computed again, with their own noise."""
        return self._solve(
            codes, self.inverse(codes)[0], self.descendants(target) & propagate, target, assign
        )

    def inverse(self, codes: Tensor) -> tuple[Tensor, Tensor]:
        """The noise, and log|∂ε/∂z| per code. It needs no ordering."""
        return self._invert(codes)[:2]

    def log_prob(self, codes: Tensor, parents: Tensor | None = None) -> Tensor:
        """log p(z_i | parents) per code."""
        return self._invert(codes, parents)[2]

    def descendants(self, mask: Tensor) -> Tensor:
        """Which variables those in the (batch, variables) mask affect."""
        reached = torch.zeros_like(mask)
        for _ in self.level_sizes[1:]:
            reached = (mask | reached).to(self.parents.dtype) @ self.parents.T > 0
        return reached

    def _solve(
        self, codes: Tensor, noise: Tensor, redone: Tensor, target: Tensor, assign: Assign | None
    ) -> Tensor:
        """Causes first, and all variables of one depth together."""
        owner = self.blocks.owner
        for chosen in self.by_depth.split(self.level_sizes):
            due = (owner[:, None] == chosen).any(1)
            codes = torch.where(due & redone[:, owner], self._mechanisms(codes, noise, chosen), codes)
            if assign:
                codes = torch.where(due & target[:, owner], assign(codes, chosen), codes)
        return codes

    def _mechanisms(self, codes: Tensor, noise: Tensor, chosen: Tensor) -> Tensor:
        log_scale, offset = self.conditionals(codes, chosen)
        bent = self._spline(codes, self.parents, chosen).inv(noise) if self.spline else noise
        scores = torch.where(self.blocks.is_category, noise, log_scale.exp() * bent) + offset
        return self.blocks.one_hot(scores)

    def _invert(self, codes: Tensor, parents: Tensor | None = None) -> tuple[Tensor, Tensor, Tensor]:
        parents = self.parents if parents is None else parents
        log_scale, offset = self.conditionals(codes, parents=parents)
        noise, log_det = (codes - offset) * (-log_scale).exp(), -log_scale
        if self.spline:
            noise, spline_log_det = self._spline(codes, parents).call_and_ladj(noise)
            log_det = log_det + spline_log_det
        log_prob = standard_log_prob(noise) + log_det
        if self.gumbel_blocks:
            noise, log_det = noise.clone(), log_det.clone()
        for block in self.gumbel_blocks:
            log_chance = offset[:, block].log_softmax(1)
            log_prob[:, block], log_det[:, block] = codes[:, block] * log_chance, 0
            noise[:, block] = _typical_gumbel_noise(log_chance, codes[:, block].argmax(1, keepdim=True))
        return noise, log_det, log_prob

    def _spline(
        self, codes: Tensor, parents: Tensor, chosen: Tensor | None = None
    ) -> "MonotonicRQSTransform":
        from zuko.transforms import MonotonicRQSTransform

        assert self.spline is not None
        return MonotonicRQSTransform(
            *self.spline(codes, parents, chosen)[0].split(SPLINE_BINS, -1), bound=4.0
        )

    def _sort(self, *_: Any) -> None:
        names = [str(index) for index in range(len(self.parents))]
        depths = self.graph(names).depths
        depth = torch.tensor([depths[name] for name in names])
        self.by_depth.copy_(depth.argsort(stable=True))
        self.level_sizes = depth.bincount().tolist()


def _typical_gumbel_noise(log_chance: Tensor, winner: Tensor) -> Tensor:
    """Noise under which `winner` wins: its score is a Gumbel's mean, and the others' lie below it."""
    scores = -torch.logaddexp(torch.zeros_like(log_chance), -log_chance).scatter(1, winner, 0)
    return scores + np.euler_gamma - log_chance
