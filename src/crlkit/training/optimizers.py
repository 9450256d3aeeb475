"""Adam, and Muon for the hidden matrices of the encoder and decoder."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from crlkit.methods.base import Method
from crlkit.nn.encoders import BackboneEncoder
from crlkit.nn.layers import has_bfloat16

BACKBONE_RATE = 0.05
"""A pretrained backbone learns at this share of the learning rate, to keep what it knows."""
MUON_RATE = 5.0
"""Muon's rate as a multiple of Adam's."""
SMALLEST_MATRIX = 24


def build_optimizers(method: Method) -> list[torch.optim.Optimizer]:
    settings, modules = method.settings, list(method.modules())
    backbones = [module.backbone for module in modules if isinstance(module, BackboneEncoder)]
    pretrained = dict.fromkeys(p for backbone in backbones for p in backbone.parameters() if p.requires_grad)
    weights = (module.weight for module in modules if isinstance(module, nn.Linear | nn.Conv2d))
    hidden = dict.fromkeys(
        weight
        for weight in weights
        if settings.optimizer == "muon"
        and weight.requires_grad
        and weight not in pretrained
        and min(len(weight), weight[0].numel()) >= SMALLEST_MATRIX
    )
    taken = pretrained | hidden
    groups = [
        group | {"params": [p for p in group["params"] if p not in taken]}
        for group in method.parameter_groups()
    ]
    groups.append({"params": list(pretrained), "lr": BACKBONE_RATE * settings.learning_rate})
    adam = torch.optim.Adam(
        [g for g in groups if g["params"]], settings.learning_rate, settings.adam_betas, fused=True
    )
    return [adam, Muon(hidden, MUON_RATE * settings.learning_rate)] if hidden else [adam]


class Muon(torch.optim.Optimizer):
    """Momentum with each update's singular values pushed towards 1 (Jordan et al. 2024).

    Unlike `torch.optim.Muon`, it takes convolutions and keeps to float32 where bfloat16 would be emulated.
    """

    MOMENTUM = 0.9
    COEFFICIENTS = (3.4445, -4.7750, 2.0315)
    ITERATIONS = 4

    def __init__(self, parameters: Iterable[Tensor], rate: float) -> None:
        super().__init__(list(parameters), {"lr": rate})

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in (weight for weight in group["params"] if weight.grad is not None):
                if not self.state[weight]:
                    self.state[weight]["momentum"] = torch.zeros_like(weight)
                momentum = self.state[weight]["momentum"].lerp_(weight.grad, 1 - self.MOMENTUM)
                update = _as_matrix(weight.grad.lerp_(momentum, self.MOMENTUM))
                tall = len(update) > update.shape[1]
                update = self._orthogonalised(update.T).T if tall else self._orthogonalised(update)
                _as_matrix(weight).sub_(
                    update, alpha=group["lr"] * max(1, len(update) / update.shape[1]) ** 0.5
                )

    def _orthogonalised(self, wide: Tensor) -> Tensor:
        a, b, c = self.COEFFICIENTS
        wide = wide.to(torch.bfloat16 if has_bfloat16(wide.device.type) else torch.float32)
        wide = wide / (wide.norm() + 1e-12)
        for _ in range(self.ITERATIONS):
            gram = wide @ wide.T
            wide = torch.addmm(wide, torch.addmm(gram, gram, gram, beta=b, alpha=c), wide, beta=a)
        return wide


def _as_matrix(weight: Tensor) -> Tensor:
    """A view with one row per output."""
    return (weight if weight.is_contiguous() else weight.movedim(1, -1)).view(len(weight), -1)
