"""The sequential VAE that TDRL, CaRiNG and IDOL vary.

For a clip of frames x_1 … x_T and a lag L, the loss per frame is

    (1/T)·Σ_t E[ ‖x_t − x̂_t‖² + β·(log q(z_t) − log p(z_t | z_{t−L:t−1})) ]

where p is N(0, I) for the first L frames, and then the transition prior of `crlkit.nn.transitions`.
"""

from typing import Literal

import torch
from pydantic import Field
from torch import Tensor

from crlkit.core.errors import CrlkitError
from crlkit.methods.base import Batch, Method, MethodSettings, Task, redefault
from crlkit.nn.decoders import build_decoder
from crlkit.nn.encoders import build_encoder
from crlkit.nn.gaussians import Gaussian, standard_log_density
from crlkit.nn.transitions import TransitionPrior


class SequentialSettings(MethodSettings):
    codes: int | None = Field(None, ge=1, le=256)
    """Codes for each frame. By default, as many as the data has variables."""
    lag: int = Field(2, ge=1, le=16)
    """How many earlier frames the transition prior reads."""
    transitions: int = Field(4, ge=1, le=256)
    """Transitions in each training clip, where the data's clips are long enough."""
    beta: float | None = Field(None, gt=0)
    """The weight of the priors. By default, 1 for pictures and a hundredth of a vector's length."""
    anneal: float = Field(0.2, ge=0, le=1)
    """The share of training over which beta rises from 0."""
    posterior: Literal["full", "diagonal"] = "full"
    """The covariance of q. A diagonal one prefers codes with orthogonal effects, whatever the dynamics."""
    batch_size: int = redefault("batch_size", 16)


class SequentialVae(Method):
    """A subclass may let the encoder, and the decoder, read a window of frames."""

    needs = frozenset({"order"})
    Settings = SequentialSettings
    settings: SequentialSettings

    def __init__(
        self,
        task: Task,
        settings: SequentialSettings,
        *,
        instantaneous: bool = False,
        decoded_frames: int = 1,
    ) -> None:
        super().__init__(task, settings)
        self.codes = settings.codes or task.variable_count
        self.beta = settings.beta or (1.0 if len(task.shape) == 3 else task.shape[0] / 100)
        self.decoded_frames = decoded_frames
        outputs = self.codes * (2 + self.codes * (settings.posterior == "full"))
        self.encoder = build_encoder(task.shape, outputs, task.backbone, settings.width)
        self.decoder = build_decoder(task.shape, decoded_frames * self.codes, settings.width)
        self.prior = TransitionPrior(self.codes, settings.lag, settings.width // 2, instantaneous)
        if task.frames <= settings.lag:
            raise CrlkitError(
                f"--lag {settings.lag} needs clips of {settings.lag + 1} frames, but the longest has "
                f"{task.frames}. Lower --lag or --stride, or use longer clips."
            )
        self.clip_frames = min(task.frames, settings.lag + settings.transitions)

    def infer(self, clips: Tensor) -> Tensor:
        """The parameters of q for the last frames of each clip: means, log-variances, then any couplings."""
        return self.encoder(clips.flatten(0, 1)).unflatten(0, clips.shape[:2])

    def penalties(self, transitions: Tensor) -> dict[str, Tensor]:
        """Further terms, in nats a frame, from windows of lag + 1 codes."""
        return {}

    def loss(self, batch: Batch, progress: Tensor) -> dict[str, Tensor]:
        settings, lag = self.settings, self.settings.lag
        codes, entropy = self._draw(self.infer(batch.observations))
        inputs, transitions = windows(codes, self.decoded_frames), windows(codes, lag + 1).flatten(0, 1)
        shown = batch.observations[:, -inputs.shape[1] :].flatten(0, 1)
        frames = codes.shape[0] * codes.shape[1]
        terms = {
            "first frames": -(standard_log_density(codes[:, :lag]).sum() + entropy[:, :lag].sum()) / frames,
            "transitions": -(self.prior.log_density(transitions).sum() + entropy[:, lag:].sum()) / frames,
        } | self.penalties(transitions)
        beta = self.beta * (progress / settings.anneal).clamp(max=1) if settings.anneal else self.beta
        reconstruction = self.decoder.error(inputs.flatten(2).flatten(0, 1), shown)
        return {"reconstruction": reconstruction} | {name: beta * term for name, term in terms.items()}

    def encode(self, observations: Tensor) -> Tensor:
        clips = observations if self.context_frames > 1 else observations[:, None]
        return self.infer(clips)[:, -1, : self.codes]

    def _draw(self, parameters: Tensor) -> tuple[Tensor, Tensor]:
        """A sample of q, and its entropy, which couplings below the diagonal leave as it is."""
        marginal, couplings = parameters.tensor_split([2 * self.codes], -1)
        posterior = Gaussian.from_output(marginal, -6.0)
        noise = torch.randn_like(posterior.mean)
        if self.settings.posterior == "full":
            noise = noise + (couplings.unflatten(-1, (self.codes, -1)).tril(-1) * noise[..., None, :]).sum(-1)
        return posterior.mean + (0.5 * posterior.log_variance).exp() * noise, posterior.entropy()


def windows(sequence: Tensor, length: int) -> Tensor:
    """Every run of `length` frames: (batch, frames, features) to (batch, runs, length, features)."""
    return sequence.unfold(1, length, 1).transpose(2, 3)
