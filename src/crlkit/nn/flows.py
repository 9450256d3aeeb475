"""Mechanisms over blocks of codes: networks of each variable's parents, and the structural causal flow."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor, nn

from crlkit.core.graph import Graph
from crlkit.nn.gaussians import standard_log_density
from crlkit.nn.labels import LabelCodec
from crlkit.nn.layers import apply_chosen, batched_mlp

if TYPE_CHECKING:
    from zuko.transforms import MonotonicRQSTransform

SPLINE_BINS = 8
LOG_SCALE_BOUND = 5.0


def parent_mask(graph: Graph) -> Tensor:
    """(variables, variables), true at [child, parent]."""
    return torch.tensor([[name in graph.parents(child) for name in graph.names] for child in graph.names])


class ParentNetworks(nn.Module):
    """For each variable, `copies` separate networks that see its parents' codes only. They start at zero."""

    mask: Tensor
    slot: Tensor
    by_level: Tensor
    """The networks, sorted by their variables' depth in the graph."""

    def __init__(
        self,
        graph: Graph,
        codec: LabelCodec,
        width: int,
        activation: Callable[[], nn.Module],
        copies: int,
        outputs: int = 1,
    ) -> None:
        super().__init__()
        self.copies, self.outputs, widest = copies, outputs, max(codec.widths)
        mask = parent_mask(graph)[:, None, codec.owner].float().repeat(copies, 1, 1)
        self.register_buffer("mask", mask, persistent=False)
        slots = [index * widest + offset for index, size in enumerate(codec.widths) for offset in range(size)]
        self.register_buffer("slot", torch.tensor(slots), persistent=False)
        depths = graph.depths
        level = torch.tensor([depths[name] for name in graph.names] * copies)
        self.register_buffer("by_level", level.argsort(stable=True), persistent=False)
        self.level_sizes = level.bincount().tolist()
        self.networks = batched_mlp(
            len(mask), codec.size, width, width, widest * outputs, activation=activation
        )
        for parameter in self.networks[-1].parameters():
            nn.init.zeros_(parameter)
        # Scaled for the few inputs that each network has, not for all that are masked out.
        with torch.no_grad():
            self.networks[0].get_parameter("weight").mul_(
                (codec.size / mask.sum(2, keepdim=True).clamp(1)).sqrt()
            )

    def forward(self, codes: Tensor, level: int | None = None) -> Tensor:
        """(batch, codes) to (copies, batch, codes, outputs). With `level`, other depths get 0."""
        if level is None:
            output = self.networks(codes * self.mask)
        else:
            chosen = self.by_level.split(self.level_sizes)[level]
            some = apply_chosen(self.networks, codes * self.mask[chosen], chosen)
            output = some.new_zeros(len(self.mask), *some.shape[1:]).index_copy(0, chosen, some)
        output = output.unflatten(0, (self.copies, -1)).transpose(1, 2)
        return output.reshape(self.copies, len(codes), -1, self.outputs)[:, :, self.slot]


class CausalFlow(nn.Module):
    """z_i = exp(a_i)·g_i(ε_i) + b_i, where a_i, b_i and g_i depend on the parents of i.

    g is the identity, or a monotone spline. A categorical variable is instead argmax(b_i + ε_i), one-hot,
    with Gumbel noise.
    """

    depth: Tensor
    parents: Tensor

    def __init__(
        self,
        graph: Graph,
        codec: LabelCodec,
        width: int = 64,
        activation: Callable[[], nn.Module] = nn.SiLU,
        spline: bool = False,
    ) -> None:
        super().__init__()
        self.category_blocks = [codec.blocks[index] for index in codec.categorical]
        self.affine = ParentNetworks(graph, codec, width, activation, copies=2)
        self.spline = (
            ParentNetworks(graph, codec, width, activation, 1, 3 * SPLINE_BINS - 1) if spline else None
        )
        depths = graph.depths
        self.levels = max(depths.values()) + 1
        self.register_buffer(
            "depth", torch.tensor([depths[name] for name in graph.names])[codec.owner], False
        )
        self.register_buffer("parents", parent_mask(graph)[codec.owner][:, codec.owner].float(), False)

    def conditionals(self, codes: Tensor, level: int | None = None) -> tuple[Tensor, Tensor]:
        """a and b."""
        log_scale, offset = self.affine(codes, level).squeeze(-1)
        return LOG_SCALE_BOUND * (log_scale / LOG_SCALE_BOUND).tanh(), offset

    def mechanisms(self, codes: Tensor, noise: Tensor, level: int) -> Tensor:
        """The variables at this depth, from their noise and their parents' codes. The others mean nothing."""
        log_scale, offset = self.conditionals(codes, level)
        result = log_scale.exp() * (self._spline(codes, level).inv(noise) if self.spline else noise) + offset
        for block in self.category_blocks:
            scores = offset[:, block].log_softmax(1) + noise[:, block]
            result[:, block] = torch.zeros_like(scores).scatter(1, scores.argmax(1, keepdim=True), 1)
        return result

    def forward(self, noise: Tensor) -> Tensor:
        """Codes from noise, causes first."""
        codes = torch.zeros_like(noise)
        for level in range(self.levels):
            codes = torch.where(self.depth == level, self.mechanisms(codes, noise, level), codes)
        return codes

    def inverse(self, codes: Tensor) -> tuple[Tensor, Tensor]:
        """The noise, and log|∂ε/∂z| per code. It needs no ordering."""
        return self._invert(codes)[:2]

    def log_density(self, codes: Tensor) -> Tensor:
        """log p(z_i | parents) per code."""
        return self._invert(codes)[2]

    def descendants(self, mask: Tensor) -> Tensor:
        """Which codes those in the (batch, codes) mask affect."""
        reached = torch.zeros_like(mask)
        for _ in range(self.levels - 1):
            reached = (mask | reached).float() @ self.parents.T > 0
        return reached

    def _invert(self, codes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        log_scale, offset = self.conditionals(codes)
        noise, log_slope = (codes - offset) * (-log_scale).exp(), -log_scale
        if self.spline:
            noise, spline_slope = self._spline(codes).call_and_ladj(noise)
            log_slope = log_slope + spline_slope
        log_density = standard_log_density(noise) + log_slope
        if self.category_blocks:
            noise, log_slope = noise.clone(), log_slope.clone()
        for block in self.category_blocks:
            log_chance = offset[:, block].log_softmax(1)
            log_density[:, block], log_slope[:, block] = codes[:, block] * log_chance, 0
            noise[:, block] = _typical_gumbel_noise(log_chance, codes[:, block].argmax(1, keepdim=True))
        return noise, log_slope, log_density

    def _spline(self, codes: Tensor, level: int | None = None) -> "MonotonicRQSTransform":
        from zuko.transforms import MonotonicRQSTransform

        assert self.spline is not None
        return MonotonicRQSTransform(*self.spline(codes, level)[0].split(SPLINE_BINS, -1), bound=4.0)


def _typical_gumbel_noise(log_chance: Tensor, winner: Tensor) -> Tensor:
    """Noise under which `winner` wins: its score is a Gumbel's mean, and the others' lie below it."""
    scores = -torch.logaddexp(torch.zeros_like(log_chance), -log_chance).scatter(1, winner, 0)
    return scores + np.euler_gamma - log_chance
