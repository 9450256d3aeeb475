"""TDRL (Yao, Chen and Zhang, NeurIPS 2022).

    encoder   q(z_t | x_t)
    decoder   x̂_t = g(z_t)
    prior     p(z_t | z_{t−L:t−1}) = Π_i p(z_{t,i} | z_{t−L:t−1})
    loss      E[−log p(x_t | z_t)] + β·KL(q(z_t | x_t) ‖ p(z_t | z_{t−L:t−1}))

This is the model for stationary dynamics, without parts that change between domains. CausalVerse's program
decodes a window of codes and adds two terms on its features; this one decodes each frame from its own codes.
"""

from typing import Any

from torch import Tensor

from crlkit.methods.base import Batch, Method, Task, TrainingRows
from crlkit.methods.parts.autoencoder import Autoencoder, PosteriorSample
from crlkit.methods.parts.dynamics import PRIOR_RATE, ClipPrior, SequentialSettings


class Tdrl(Method):
    """A sequential VAE whose codes are independent given the frames before."""

    name = "tdrl"
    needs = frozenset({"order"})
    identifies = (
        "Each variable up to order and a monotone map, if a frame determines them, they are independent "
        "given the past, and the past changes more than the mean of Gaussian noise."
    )
    Settings = SequentialSettings

    def __init__(self, task: Task, settings: SequentialSettings) -> None:
        super().__init__(task, settings)
        self.model = Autoencoder(task, settings, settings.codes or task.variable_count)
        self.dynamics = ClipPrior(task, settings, self.model.size)
        self.clip_frames = self.dynamics.clip_frames

    def loss(self, batch: Batch, progress: Tensor) -> dict[str, Tensor]:
        draw = self.model.sample(self.model.posterior(batch.observations))
        reconstruction = self.model.nll(draw.latents, batch.observations)
        return self.dynamics.bound(reconstruction, self._divergence(draw), progress)

    def finish(self, training: TrainingRows) -> None:
        self.dynamics.refit(self, training, self.model, self.model.statistics, self._divergence)

    def parameter_groups(self) -> list[dict[str, Any]]:
        return self.model.parameter_groups(self, PRIOR_RATE)

    def _divergence(self, draw: PosteriorSample) -> dict[str, Tensor]:
        return self.dynamics.divergence(draw, self.dynamics.transitions(draw.codes))
