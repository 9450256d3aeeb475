"""Mechanism sparsity, as CausalVerse names the sparse mixing of Zheng, Ng and Zhang (NeurIPS 2022).

    loss    E[−log p(x|z)] + β·KL(q(z|x) ‖ N(0, I)) + λ·Σ_i log(‖∂g/∂z_i‖₁ / ‖∂g/∂z_i‖₂)

It is the decoder g that is sparse, not the graph among the variables as in Lachapelle et al. 2022. Each
column of the Jacobian is measured against its own length, because stretching the codes lowers the plain L1
norm too. Columns are central differences, at a sample of the rows and codes in each step.
"""

from typing import Any

import torch
from pydantic import Field
from torch import Tensor

from crlkit.methods.base import Batch, Method, Task
from crlkit.methods.parts.autoencoder import Autoencoder, UnmixingSettings
from crlkit.nn.gaussians import standard_log_prob
from crlkit.nn.layers import ObservationScale

STEP = 0.25
UNMIXING_RATE = 2.0


class MechanismSparsitySettings(UnmixingSettings):
    sparsity: float = Field(1.0, ge=0)
    """λ, the weight of the penalty on the decoder's Jacobian."""


class MechanismSparsity(Method):
    """A VAE in which each code moves few features."""

    name = "mechanism-sparsity"
    identifies = (
        "Each variable, if they are independent and each is the only one that some set of features shares."
    )
    Settings = MechanismSparsitySettings

    def __init__(self, task: Task, settings: MechanismSparsitySettings) -> None:
        super().__init__(task, settings)
        self.model = Autoencoder(task, settings, settings.codes or task.variable_count)
        self.scale = ObservationScale(task.shape)
        self.columns = 8 if len(task.shape) == 3 else 128

    def loss(self, batch: Batch, progress: Tensor) -> dict[str, Tensor]:
        draw = self.model.sample(self.model.posterior(batch.observations))
        divergence = -(standard_log_prob(draw.codes).sum(1) + draw.entropy).mean()
        kl_weight = self.settings.kl_weight(progress)
        return {
            "reconstruction": self.model.nll(draw.latents, batch.observations),
            "divergence": self.settings.beta * kl_weight * divergence,
            "sparsity": self.settings.sparsity * kl_weight * self._density(draw.codes.detach()),
        }

    def parameter_groups(self) -> list[dict[str, Any]]:
        return self.model.parameter_groups(self, UNMIXING_RATE)

    def _density(self, codes: Tensor) -> Tensor:
        size = codes.shape[1]
        position = torch.arange(self.columns, device=codes.device)
        moved = (position + torch.randint(size, (), device=codes.device)) % size
        centre, step = (
            codes[position // size % len(codes)],
            STEP * torch.eye(size, device=codes.device)[moved],
        )
        ahead, behind = self.scale(self.model.decode(torch.cat([centre + step, centre - step]))).chunk(2)
        column = (ahead - behind).flatten(1)
        return size * ((column.abs().sum(1) + 1e-3) / (column.square().sum(1) + 1e-6).sqrt()).log().mean()
