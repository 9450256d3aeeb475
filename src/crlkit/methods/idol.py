"""IDOL (Li, Shen, Zheng, Cai, Song, Gong, Chen and Zhang, ICLR 2025).

    prior   ε_{t,i} = r_i(z_{t−L:t−1}, z_{t,<i}, z_{t,i})
    loss    TDRL's + λ·E[ Σ|∂r_i/∂z_past| + w·Σ_{j≠i}|∂r_i/∂z_{t,j}| ]

The likelihood cannot tell an effect from what is left of it once its instantaneous causes are subtracted.
Only the penalty can, and gradient descent follows it slowly, and only where the codes happen to be in causal
order. So `finish` minimises the same penalty over linear changes of the codes, which is a convex problem.

Unlike CausalVerse's program, the decoder reads the codes, and they are what `encode` gives.
"""

import torch
from pydantic import Field
from torch import Tensor

from crlkit.methods.base import Task, TrainingRows
from crlkit.methods.sequential import SequentialSettings, SequentialVae, windows

PENALISED_TRANSITIONS = 32
"""A sample of this size in each step estimates the penalty, which needs second derivatives."""
SURVEY_FRAMES = 1024
REWEIGHTINGS = 30


class IdolSettings(SequentialSettings):
    sparsity: float = Field(0.02, ge=0)
    """λ, the weight of the penalty on the prior's Jacobian."""
    instantaneous_weight: float = Field(0.1, gt=0)
    """w, the cost of an instantaneous edge relative to a lagged one."""


class Idol(SequentialVae):
    """A sequential VAE that allows effects within a frame, and prefers the sparsest latent process."""

    name = "idol"
    identifies = "What TDRL does, also with effects within a frame, if the latent process is sparse."
    Settings = IdolSettings
    settings: IdolSettings
    instantaneous = True
    edge_costs: Tensor
    basis: Tensor
    """The prior reads `basis @ codes`."""

    def __init__(self, task: Task, settings: IdolSettings) -> None:
        super().__init__(task, settings)
        costs = torch.ones(self.size, 1, settings.lag + 1, self.size)
        costs[:, 0, -1] = settings.instantaneous_weight * (1 - torch.eye(self.size))
        self.register_buffer("edge_costs", costs)
        self.register_buffer("basis", torch.eye(self.size))

    def penalties(self, transitions: Tensor) -> dict[str, Tensor]:
        sample = transitions[:: max(1, len(transitions) // PENALISED_TRANSITIONS)]
        edges = self._relative_jacobian(sample).abs() * self.edge_costs
        return {"sparsity": self.settings.sparsity * edges.sum() / len(sample)}

    def finish(self, training: TrainingRows) -> None:
        super().finish(training)
        codes = self.codes(self.survey(training, SURVEY_FRAMES))
        jacobian = self._relative_jacobian(windows(codes, self.settings.lag + 1).flatten(0, 1))
        self.basis.copy_(sparsest_basis(jacobian, self.edge_costs))

    def encode(self, observations: Tensor) -> Tensor:
        return super().encode(observations) @ self.basis.inverse().T

    def decode(self, codes: Tensor) -> Tensor:
        return super().decode(codes @ self.basis.T)

    def _relative_jacobian(self, transitions: Tensor) -> Tensor:
        """Each row is divided by ∂r_i/∂z_{t,i}. Otherwise the penalty would reward a vague prior."""
        jacobian = self.prior.jacobian(transitions)
        return jacobian / jacobian[:, :, -1].diagonal(dim1=0, dim2=2).T[..., None, None]


def sparsest_basis(jacobian: Tensor, costs: Tensor) -> Tensor:
    """The W with a unit diagonal that minimises Σ costs·|jacobian @ W|, by reweighted least squares."""
    rows, costs = jacobian.flatten(0, 2).double(), costs.expand_as(jacobian).flatten(0, 2)
    identity = torch.eye(rows.shape[1], dtype=rows.dtype, device=rows.device)
    basis = identity.clone()
    for _ in range(REWEIGHTINGS):
        weights = costs / (rows @ basis).abs().clamp(min=1e-3)
        for column, (weight, unit) in enumerate(zip(weights.T, identity, strict=True)):
            direction = torch.linalg.solve((rows.T * weight) @ rows + 1e-6 * identity, unit)
            basis[:, column] = direction / direction[column]
    return basis
