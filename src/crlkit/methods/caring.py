"""CaRiNG (Chen, Shen, Chen, Song, Sun, Yao, Liu and Zhang, ICML 2024).

    encoder   q(y_t | x_{t−μ:t})
    decoder   x̂_t = g(y_t)
    codes     z_t = y_t + F·y_{t−r:t−1}
    prior     p(z_t | z_{t−L:t−1}) = Π_i p(z_{t,i} | z_{t−L:t−1})

The window lets the encoder fill in what one frame hides. The filter F lets a frame depend on earlier codes,
as with an afterimage, and takes that trace out of the codes. CausalVerse's program has μ = 2 and no filter.
"""

from typing import Any

import torch
from pydantic import Field
from torch import Tensor, nn

from crlkit.methods.base import Batch, Method, Task, TrainingRows, redefault
from crlkit.methods.parts.autoencoder import Autoencoder, PosteriorSample, as_posterior
from crlkit.methods.parts.dynamics import PRIOR_RATE, ClipPrior, SequentialSettings, windows
from crlkit.nn.layers import mlp, zero_last_layer


class CaringSettings(SequentialSettings):
    context: int = Field(2, ge=0, le=64)
    """μ, the earlier frames that the encoder reads. Short clips lower it."""
    memory: int = Field(4, ge=0, le=64)
    """r, the earlier frames that the filter reads. Short clips lower it."""
    batch_size: int = redefault("batch_size", 8)


class Caring(Method):
    """TDRL with codes from a window of frames, for when one frame does not determine the state."""

    name = "caring"
    needs = frozenset({"order"})
    identifies = "What TDRL does, where only a window of frames needs to determine the variables."
    Settings = CaringSettings

    def __init__(self, task: Task, settings: CaringSettings) -> None:
        super().__init__(task, settings)
        size = settings.codes or task.variable_count
        # It is not the method's `model`, since one frame's codes do not determine that frame.
        self.autoencoder, self.dynamics = Autoencoder(task, settings, size), ClipPrior(task, settings, size)
        spare = task.frames - settings.lag - 1
        self.context = min(settings.context, spare)
        self.memory = min(settings.memory, spare - self.context)
        self.context_frames = self.context + self.memory + 1
        self.clip_frames = min(task.frames, self.dynamics.clip_frames + self.context_frames - 1)
        # With both at zero it starts as TDRL, and learns what earlier frames add.
        self.correction = mlp((self.context + 1) * 2 * size, settings.width, 2 * size)
        self.filter = nn.Parameter(torch.zeros(self.memory * size, size))
        zero_last_layer(self.correction)

    def loss(self, batch: Batch, progress: Tensor) -> dict[str, Tensor]:
        draw = self.autoencoder.sample(as_posterior(self._infer(batch.observations)))
        reconstruction = self.autoencoder.nll(draw.latents, batch.observations[:, self.context :])
        return self.dynamics.bound(reconstruction, self._divergence(draw), progress)

    def finish(self, training: TrainingRows) -> None:
        self.dynamics.refit(self, training, self.autoencoder, self._infer, self._divergence)

    def encode(self, observations: Tensor) -> Tensor:
        clips = observations if self.context_frames > 1 else observations[:, None]
        return self._filtered(self.autoencoder.unmix(as_posterior(self._infer(clips)).mean)[0])[:, -1]

    def parameter_groups(self) -> list[dict[str, Any]]:
        return self.autoencoder.parameter_groups(self, PRIOR_RATE)

    def _infer(self, clips: Tensor) -> Tensor:
        """The posterior's statistics for each frame that has its full context."""
        runs = windows(self.autoencoder.statistics(clips), self.context + 1)
        return runs[:, :, -1] + self.correction(runs.flatten(2))

    def _filtered(self, unmixed: Tensor) -> Tensor:
        """z from y. Its Jacobian has determinant 1, so the entropy stays as it is."""
        runs = windows(unmixed, self.memory + 1)
        return runs[:, :, -1] + runs[:, :, :-1].flatten(2) @ self.filter

    def _divergence(self, draw: PosteriorSample) -> dict[str, Tensor]:
        return self.dynamics.divergence(draw, self.dynamics.transitions(self._filtered(draw.codes)))
