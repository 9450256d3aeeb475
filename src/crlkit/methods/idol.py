"""IDOL (Li, Shen, Zheng, Cai, Song, Gong, Chen and Zhang, ICLR 2025).

    prior   ε_{t,i} = r_i(z_{t−L:t−1}, z_{t,<i}, z_{t,i})
    loss    TDRL's + λ·E[ Σ|∂r_i/∂z_past| + w·Σ_{j≠i}|∂r_i/∂z_{t,j}| ]

The likelihood cannot tell an effect from what is left of it once its instantaneous causes are subtracted.
Only the penalty can, and gradient descent follows it slowly, and only where the codes happen to be in causal
order. So `finish` minimises the penalty over linear changes of the codes, which is a convex problem.

Unlike CausalVerse's program, the decoder reads the codes, and they are what `encode` gives.
"""

from typing import Any

import torch
from pydantic import Field
from torch import Tensor

from crlkit.core.errors import CrlkitError
from crlkit.core.graph import Graph
from crlkit.methods.base import Batch, Method, Task, TrainingRows
from crlkit.methods.parts.autoencoder import Autoencoder, PosteriorSample
from crlkit.methods.parts.dynamics import PRIOR_RATE, ClipPrior, SequentialSettings
from crlkit.methods.parts.learned_causes import graph_of
from crlkit.methods.parts.solution import clip_parents

PENALISED_TRANSITIONS = 32
"""A sample of this size in each step estimates the penalty, which needs second derivatives."""
SURVEY_TRANSITIONS = 512
GRAPH_CLIPS = 2048
REWEIGHTINGS = 30


class IdolSettings(SequentialSettings):
    sparsity: float = Field(0.02, ge=0)
    """λ, the weight of the penalty on the prior's Jacobian."""
    instantaneous_weight: float = Field(4.0, gt=0)
    """w, an instantaneous edge's cost relative to a lagged one. A high one keeps the noises apart."""
    final_instantaneous_weight: float = Field(0.05, gt=0)
    """w in the final change of basis. A low one lets an instantaneous edge replace weak lagged ones."""


class Idol(Method):
    """A sequential VAE that allows effects within a frame, and prefers the sparsest latent process."""

    name = "idol"
    needs = frozenset({"order"})
    identifies = "What TDRL does, also with effects within a frame, if the latent process is sparse."
    Settings = IdolSettings
    settings: IdolSettings
    basis: Tensor
    """The prior reads `basis @ codes`."""
    edges: Tensor
    """(lags + 1, child, parent): 1 at each edge, and all -1 until they are found."""

    def __init__(self, task: Task, settings: IdolSettings) -> None:
        if settings.compile:
            raise CrlkitError("idol needs second derivatives, which cannot be compiled. Leave out --compile.")
        super().__init__(task, settings)
        self.size = settings.codes or task.variable_count
        self.model = Autoencoder(task, settings, self.size)
        self.dynamics = ClipPrior(task, settings, self.size, instantaneous=True)
        self.clip_frames = self.dynamics.clip_frames
        self.register_buffer("basis", torch.eye(self.size))
        self.register_buffer("edges", torch.full((settings.lag + 1, self.size, self.size), -1))

    @property
    def graph(self) -> Graph | None:
        return None if self.edges.min() < 0 else graph_of(self.edges, self.code_names(self.size))

    def loss(self, batch: Batch, progress: Tensor) -> dict[str, Tensor]:
        draw = self.model.sample(self.model.posterior(batch.observations))
        penalised = self._penalised_divergence(draw)
        return self.dynamics.bound(self.model.nll(draw.latents, batch.observations), penalised, progress)

    def finish(self, training: TrainingRows) -> None:
        self.dynamics.refit(self, training, self.model, self.model.statistics, self._penalised_divergence)
        codes = self.dynamics.survey(training, self.model.encode, SURVEY_TRANSITIONS)
        jacobian = self._relative_jacobian(self.dynamics.transitions(codes)[:, -1])
        self.basis.copy_(sparsest_basis(jacobian, self._edge_costs(self.settings.final_instantaneous_weight)))
        self._find_edges(training, jacobian @ self.basis)

    def encode(self, observations: Tensor) -> Tensor:
        return self.model.encode(observations) @ self.basis.inverse().T

    def decode(self, codes: Tensor) -> Tensor:
        return self.model.decode(codes @ self.basis.T)

    def parameter_groups(self) -> list[dict[str, Any]]:
        return self.model.parameter_groups(self, PRIOR_RATE)

    def _find_edges(self, training: TrainingRows, jacobian: Tensor) -> None:
        """Regressions on the codes find the edges. Within a frame, the prior's Jacobian directs them."""
        clips = self.dynamics.transitions(self.dynamics.survey(training, self.encode, GRAPH_CLIPS)).flatten(
            0, 1
        )
        slopes = jacobian[:, :, -1].abs().mean(1) * clips[:, -1].std(0, correction=0)
        slopes = slopes / slopes.diagonal()[:, None]
        self.edges.copy_(clip_parents(clips, torch.zeros_like(clips, dtype=torch.bool), slopes > slopes.T))

    def _penalised_divergence(self, draw: PosteriorSample) -> dict[str, Tensor]:
        transitions = self.dynamics.transitions(draw.codes)
        every = transitions.flatten(0, 1)
        sample = every[:: max(1, len(every) // PENALISED_TRANSITIONS)]
        edges = self._relative_jacobian(sample).abs() * self._edge_costs(self.settings.instantaneous_weight)
        sparsity = self.settings.sparsity * edges.sum() / len(sample)
        return self.dynamics.divergence(draw, transitions) | {"sparsity": sparsity}

    def _edge_costs(self, instantaneous: float) -> Tensor:
        """In the shape of the Jacobian. A code's slope in itself is no edge."""
        costs = self.basis.new_ones(self.size, 1, self.settings.lag + 1, self.size)
        costs[:, 0, -1] = instantaneous * (1 - torch.eye(self.size, device=costs.device))
        return costs

    def _relative_jacobian(self, transitions: Tensor) -> Tensor:
        """Each row is divided by ∂r_i/∂z_{t,i}. Otherwise the penalty would reward a vague prior."""
        jacobian = self.dynamics.prior.jacobian(transitions)
        return jacobian / jacobian[:, :, -1].diagonal(dim1=0, dim2=2).T[..., None, None]


def sparsest_basis(jacobian: Tensor, costs: Tensor) -> Tensor:
    """The W that minimises Σ costs·|jacobian @ W| and keeps each code's mean slope in itself at 1.

    Each column is a problem of least absolute deviations, solved by reweighted least squares.
    """
    rows, costs = jacobian.flatten(0, 2).double(), costs.expand_as(jacobian).flatten(0, 2)
    slopes = jacobian[:, :, -1].mean(1).double()
    basis = torch.eye(len(slopes), dtype=rows.dtype, device=rows.device)
    ridge = 1e-6 * basis
    for _ in range(REWEIGHTINGS):
        weights = costs / (rows @ basis).abs().clamp(min=1e-3)
        for column, (weight, own) in enumerate(zip(weights.T, slopes, strict=True)):
            direction = torch.linalg.solve((rows.T * weight) @ rows + ridge, own)
            basis[:, column] = direction / (direction @ own)
    return basis
