"""Contrastive learning: InfoNCE (van den Oord et al. 2018) as SimCLR uses it (Chen et al., ICML 2020).

With s the cosine similarity of projected codes, a⁺ another view of a's instance, and b the other instances:

    loss    −E log[ exp(s(a, a⁺)/τ) / (exp(s(a, a⁺)/τ) + Σ_b exp(s(a, b)/τ)) ]

Real views take the place of augmentations. The codes are read before the projection, as in SimCLR.
CausalVerse reads them after it, where their length is arbitrary, and has τ = 1.
"""

from typing import Literal

from pydantic import Field
from torch import Tensor
from torch.nn import functional

from crlkit.methods.base import Batch, Method, Task, redefault
from crlkit.methods.parts.autoencoder import CodeSettings
from crlkit.nn.contrast import info_nce
from crlkit.nn.encoders import build_encoder
from crlkit.nn.layers import mlp


class ContrastiveSettings(CodeSettings):
    batch_size: int = redefault("batch_size", 16)
    optimizer: Literal["adam", "muon"] = redefault("optimizer", "muon")
    temperature: float = Field(0.1, gt=0)
    """τ. A lower one attends more to the most similar instances."""


class Contrastive(Method):
    """An encoder that tells which views show the same instance."""

    name = "contrastive"
    needs = frozenset({"views"})
    identifies = "The variables that the views share, as a block."
    Settings = ContrastiveSettings

    def __init__(self, task: Task, settings: ContrastiveSettings) -> None:
        super().__init__(task, settings)
        size = settings.codes or task.variable_count
        self.encoder = build_encoder(task.shape, size, task.backbone, settings.width)
        self.projection = mlp(size, settings.width, max(32, 2 * size))

    def loss(self, batch: Batch, progress: Tensor) -> dict[str, Tensor]:
        directions = functional.normalize(self.projection(self.encode(batch.observations.flatten(0, 1))))
        similarity = directions @ directions.T / self.settings.temperature
        return {"contrast": info_nce(similarity, batch.observations.shape[1])}

    def encode(self, observations: Tensor) -> Tensor:
        return self.encoder(observations)
