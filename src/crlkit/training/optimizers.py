"""Adam, and Muon for the hidden matrices of the encoder and decoder."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from crlkit.methods.base import Method, TrainingStage
from crlkit.nn.encoders import BackboneEncoder

BACKBONE_RATE = 0.05
"""A pretrained backbone learns at this share of the learning rate, to keep what it knows."""
MUON_RATE = 5.0
"""Muon's rate as a multiple of Adam's."""
SMALLEST_MATRIX = 24


def build_optimizers(stage: TrainingStage) -> list[torch.optim.Optimizer]:
    settings, trained, modules = stage.settings, stage.module, list(stage.module.modules())
    own = trained.parameter_groups() if isinstance(trained, Method) else [{"params": trained.parameters()}]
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
    groups = [group | {"params": [p for p in group["params"] if p not in taken]} for group in own]
    groups.append({"params": list(pretrained), "lr": BACKBONE_RATE * settings.learning_rate})
    adam = torch.optim.Adam(
        [g for g in groups if g["params"]], settings.learning_rate, settings.adam_betas, fused=True
    )
    return (
        [adam, Muon(hidden, MUON_RATE * settings.learning_rate, settings.weight_decay)] if hidden else [adam]
    )


class Muon(torch.optim.Optimizer):
    """Momentum with each update's singular values pushed towards 1 (Jordan et al. 2024).

    Unlike `torch.optim.Muon`, it takes convolutions, and iterates on small Gram matrices in float32.
    """

    MOMENTUM = 0.9
    COEFFICIENTS = (3.4445, -4.7750, 2.0315)
    ITERATIONS = 4

    def __init__(self, parameters: Iterable[Tensor], rate: float, weight_decay: float = 0.0) -> None:
        super().__init__(list(parameters), {"lr": rate, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            by_rank: dict[int, list[tuple[Tensor, Tensor]]] = defaultdict(list)
            for weight in (weight for weight in group["params"] if weight.grad is not None):
                if not self.state[weight]:
                    self.state[weight]["momentum"] = torch.zeros_like(weight)
                momentum = self.state[weight]["momentum"].lerp_(weight.grad, 1 - self.MOMENTUM)
                update = _as_matrix(weight.grad.lerp_(momentum, self.MOMENTUM))
                by_rank[min(update.shape)].append((_as_matrix(weight), update))
            for pairs in by_rank.values():
                grams = [u.T @ u if len(u) > u.shape[1] else u @ u.T for _, u in pairs]
                for (weight, update), whitening in zip(
                    pairs, self._whitening(torch.stack(grams)), strict=True
                ):
                    kept = 1 - group["lr"] * group["weight_decay"]
                    if (tallness := len(update) / update.shape[1]) > 1:
                        weight.addmm_(update, whitening.T, beta=kept, alpha=-group["lr"] * tallness**0.5)
                    else:
                        weight.addmm_(whitening, update, beta=kept, alpha=-group["lr"])

    def _whitening(self, grams: Tensor) -> Tensor:
        """For each G = XXᵀ, the W for which WX is the Newton-Schulz iterate of X.

        An iteration multiplies X by a polynomial of G, so X itself, which is far wider, is needed only twice.
        """
        a, b, c = self.COEFFICIENTS
        squared_norms = grams.diagonal(0, 1, 2).sum(1)[:, None, None] + 1e-24
        grams, whitening = grams / squared_norms, squared_norms.rsqrt()
        for iteration in range(self.ITERATIONS):
            factor = torch.baddbmm(grams, grams, grams, beta=b, alpha=c)
            factor.diagonal(0, 1, 2).add_(a)
            whitening = factor @ whitening if iteration else factor * whitening
            if iteration + 1 < self.ITERATIONS:
                grams = factor @ grams @ factor
        return whitening


def _as_matrix(weight: Tensor) -> Tensor:
    """A view with one row per output."""
    return (weight if weight.is_contiguous() else weight.movedim(1, -1)).view(len(weight), -1)
