"""What older releases stored, in today's form. No other file knows of older formats."""

import re
from typing import Any

import torch
from torch import Tensor

from crlkit.methods.base import Method
from crlkit.methods.parts.causal_autoencoder import CausalAutoencoder

MOVES = {
    r"(encoder|decoder|unmixing|total_variance)\b": (r"model.\1", r"model.autoencoder.\1", r"autoencoder.\1"),
    r"(codec|stage|noise_bank)\b": (r"model.\1",),
    r"(flow|(?=parents))\.?": ("model.scm.",),
    r"mechanisms\.": ("model.scm.affine.",),
    r"prior\.": ("dynamics.prior.", "model.prior.affine."),
}
"""Where a tensor of formats 1 and 2 may be now. The place that the method has is the right one."""
ADDED = re.compile(
    r"(codec\.(knee|support|is_whole)|total_variance|scm\.parents|noise_bank|has_all_labels|(detours|histogram)\..+|model\.stage|^edges)$"
)
"""Tensors that older formats may lack, and whose starting values give the model that was stored."""


def upgrade_specification(stored: dict[str, Any]) -> dict[str, Any]:
    """Settings that a run lacks get the values that describe it, where those are not the defaults."""
    return stored


def upgrade_weights(method: Method, weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """`method` has just been built. Weights of today's format pass unchanged."""
    fresh, upgraded = method.state_dict(), {}
    for name, tensor in weights.items():
        moved = (re.sub(f"^{old}", place, name) for old, places in MOVES.items() for place in places)
        upgraded[name if name in fresh else next((new for new in moved if new in fresh), name)] = tensor
    model = getattr(method, "model", None)
    if isinstance(model, CausalAutoencoder) and any(name.startswith("mechanisms.") for name in weights):
        for name in upgraded:
            if re.search(r"affine\.networks\.4\.", name):
                upgraded[name] = _own_outputs(upgraded[name], model.codec.blocks.slices, fresh[name])
    return {name: tensor for name, tensor in fresh.items() if ADDED.search(name)} | upgraded


def _own_outputs(layer: Tensor, blocks: list[slice], like: Tensor) -> Tensor:
    """Additive mechanisms had an output for every code, and used only those of their own variable."""
    kept = torch.zeros_like(like, device=layer.device)
    for variable, block in enumerate(blocks):
        kept[variable, :, : block.stop - block.start] = layer[variable, :, block]
    return kept
