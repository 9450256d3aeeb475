"""Where a variable's codes are expected, given its label and its parents."""

from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor, nn

from crlkit.nn.parent_networks import ParentNetworks
from crlkit.nn.scm import LatentScm

PriorForm = Literal["label", "additive", "affine", "shared"]


class LabelPrior(nn.Module):
    """λ_i = exp(c_i)·u_i + d_i, where c_i and d_i are networks of the parents of i.

    The forms are those of `LatentScm`, and `label`, which is λ = u. A category is always its label.
    """

    def __init__(
        self, scm: LatentScm, form: PriorForm, width: int = 16, activation: Callable[[], nn.Module] = nn.SiLU
    ) -> None:
        super().__init__()
        self.affine = None
        if form != "label":
            copies = 1 if form == "additive" else 2
            self.affine = ParentNetworks(scm.blocks, width, copies, 1, activation, form == "shared")
            self.affine.scale_for(scm.parents)

    def forward(self, labels: Tensor, codes: Tensor, parents: Tensor, chosen: Tensor | None = None) -> Tensor:
        log_scale, offset = self._conditionals(codes, parents, chosen)
        return log_scale.exp() * labels + offset

    def inverse(self, codes: Tensor, parents: Tensor) -> Tensor:
        """The labels under which these codes are expected."""
        log_scale, offset = self._conditionals(codes, parents)
        return (codes - offset) * (-log_scale).exp()

    def _conditionals(self, codes: Tensor, parents: Tensor, chosen: Tensor | None = None) -> list[Tensor]:
        zero = torch.zeros_like(codes)
        if self.affine is None:
            return [zero, zero]
        return [zero, *self.affine(codes, parents, chosen).squeeze(-1) * ~self.affine.blocks.is_category][-2:]
