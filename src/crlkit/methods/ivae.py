"""iVAE (Khemakhem, Kingma, Monti and Hyvärinen, AISTATS 2020).

    prior   p(z|u) = Π_i N(z_i; m_i(u), s_i(u)²)          u is the environment, the time, or the labels
    loss    E[−log p(x|z)] + β·KL(q(z|x) ‖ p(z|u))

The paper's encoder reads u too. This one does not, because u may be the very label that is scored.
`Guidance` adds a term that tells u from the codes, and an invertible unmixing.
"""

from typing import Any, ClassVar, Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from crlkit.methods.base import Batch, Method, Signal, Task, TrainingRows
from crlkit.methods.parts.autoencoder import Autoencoder
from crlkit.methods.parts.guidance import PRIOR_RATE, Guidance, GuidedSettings, chosen_signal
from crlkit.nn.gaussians import Gaussian
from crlkit.nn.labels import LabelScale
from crlkit.nn.layers import mlp, zero_last_layer

SIGNALS: dict[str, Signal] = {"environment": "environment", "time": "order", "labels": "labels"}


class IvaeSettings(GuidedSettings):
    auxiliary: Literal["auto", "environment", "time", "labels"] = "auto"
    """What the prior depends on. `auto` takes the first of these three that the data has."""
    segments: int = Field(64, ge=2)
    """With `time`: a longer clip is cut into this many stretches, each with one prior."""


class GaussianPrior(nn.Module):
    """A network gives the mean and log-variance. It starts as the standard normal."""

    def __init__(self, network: nn.Sequential) -> None:
        super().__init__()
        self.network = network
        zero_last_layer(network)

    def forward(self, codes: Tensor, condition: Tensor) -> Tensor:
        return Gaussian.from_output(self.network(condition), 0).log_prob(codes).sum(1)


class Ivae(Method):
    """A VAE whose codes are independent given an auxiliary variable."""

    name = "ivae"
    needs = frozenset({"environment"})
    identifies = (
        "Each of n variables, if they are independent given the auxiliary variable (environment, time or "
        "labels), and it changes their means and variances in 2n + 1 different ways."
    )
    Settings = IvaeSettings
    watched_terms: ClassVar[dict[str, float]] = {"reconstruction": 1.0}
    clip_frames = 1

    def __init__(self, task: Task, settings: IvaeSettings) -> None:
        size = settings.codes or task.variable_count
        super().__init__(task, settings)
        self.model = Autoencoder(task, settings, size)
        self.segments = min(task.frames, settings.segments)
        self.codec = LabelScale(task.variables) if "labels" in task.signals else None
        if self.codec:
            network = mlp(2 * self.codec.size, 64, 64, 2 * size)
        else:
            network = nn.Sequential(nn.Embedding(task.environments or self.segments, 2 * size))
        self.prior = GaussianPrior(network)
        self.guidance = Guidance(task, settings, self.model, self.prior, self._rows)

    @classmethod
    def signals(cls, settings: IvaeSettings, available: frozenset[Signal]) -> frozenset[Signal]:
        return chosen_signal(SIGNALS, settings.auxiliary, available)

    def prepare(self, training: TrainingRows) -> None:
        super().prepare(training)
        if self.codec:
            self.codec.fit(*training.labels())

    def loss(self, batch: Batch, progress: Tensor) -> dict[str, Tensor]:
        observations, auxiliary = self._rows(batch)
        draw = self.model.sample(self.model.posterior(observations), linear=True)
        kl_weight = self.guidance.kl_weight(progress)
        log_prior, guidance, latents = self.guidance.terms(draw, auxiliary, kl_weight)
        return {
            "reconstruction": self.model.nll(latents, observations),
            "divergence": -self.settings.beta * kl_weight * (log_prior + draw.entropy).mean(),
            "guidance": guidance,
        }

    def parameter_groups(self) -> list[dict[str, Any]]:
        return self.model.parameter_groups(self, PRIOR_RATE)

    def _rows(self, batch: Batch) -> tuple[Tensor, Tensor]:
        if batch.environment is not None:
            return batch.observations, batch.environment
        if batch.time is not None:
            return batch.observations[:, 0], batch.time[:, 0] * self.segments // self.task.frames
        assert self.codec
        labels, known = self.codec.known_codes(batch.labels, batch.known)
        return batch.observations, torch.cat([labels, known.float()], 1)
