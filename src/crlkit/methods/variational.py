"""What the variational baselines share: the networks, the likelihood, and the unmixing of their codes."""

from typing import Any, Literal

import torch
from pydantic import Field
from torch import Tensor

from crlkit.methods.base import Method, MethodSettings, Task, TrainingRows, ramp, redefault
from crlkit.nn.calibration import calibrate_decoder, calibrate_encoder
from crlkit.nn.decoders import build_decoder
from crlkit.nn.encoders import build_encoder
from crlkit.nn.gaussians import Gaussian
from crlkit.nn.unmixing import Unmixing


class CodeSettings(MethodSettings):
    codes: int | None = Field(None, ge=1, le=512)
    """How many codes to learn. By default, as many as the data has variables."""


class VaeSettings(MethodSettings):
    min_steps: int = redefault("min_steps", 800)
    tolerance: float = redefault("tolerance", 0.05)
    batch_size: int = redefault("batch_size", 32)
    optimizer: Literal["adam", "muon"] = redefault("optimizer", "muon")
    signal_to_noise: float = Field(500.0, gt=0)
    """The total variance of an observation over σ², the decoder's noise. Raise it to keep fainter detail."""
    anneal: float = Field(0.2, ge=0, le=1)
    """The share of training over which the prior's weight rises from 0, so that it silences no code early."""


class Vae(Method):
    """A Gaussian encoder q(z|x) and a Gaussian decoder p(x|z) = N(g(z), σ²)."""

    total_variance: Tensor

    def __init__(self, task: Task, settings: Any, size: int) -> None:
        super().__init__(task, settings)
        self.encoder = build_encoder(task.shape, 2 * size, task.backbone, settings.width)
        self.decoder = build_decoder(task.shape, size, settings.width)
        self.register_buffer("total_variance", torch.ones(()))

    def fit_observations(self, mean: Tensor, variance: Tensor) -> None:
        # In the decoder's units, in which a vector's features are standardised.
        total = variance.sum() if variance.ndim == 3 else (variance > 0).sum()
        self.total_variance.copy_(torch.where(total > 0, total, 1))

    def prepare(self, training: TrainingRows) -> None:
        observations = sample_observations(training, self.task)
        calibrate_encoder(self.encoder, observations)
        calibrate_decoder(self.decoder, torch.randn_like(self.posterior(observations).mean))

    def posterior(self, observations: Tensor) -> Gaussian:
        return Gaussian.from_output(self.encoder(observations), -7.0)

    def reconstruction(self, drawn: Tensor, observations: Tensor) -> Tensor:
        """−log p(x|z), without its constant."""
        precision = self.settings.signal_to_noise / self.total_variance
        return 0.5 * precision * self.decoder.error(drawn, observations)

    def warmth(self, progress: Tensor) -> Tensor:
        """From just above 0 to 1 as the annealing goes."""
        return ramp(progress, -1e-6, self.settings.anneal)

    def encode(self, observations: Tensor) -> Tensor:
        return self.posterior(observations).mean

    def decode(self, codes: Tensor) -> Tensor:
        return self.decoder(codes)


class UnmixingSettings(VaeSettings, CodeSettings):
    beta: float = Field(1.0, ge=0)
    """The weight of the divergence from the prior."""
    unmixing_layers: int = Field(0, ge=0, le=32)
    """Coupling layers between the networks and the codes. With 0 that map is linear."""


class UnmixedVae(Vae):
    """A VAE whose networks work on h, and whose codes are z = T(h) for an invertible T.

    The bound stays exact: q(z|x) is the image of a Gaussian under T, and the decoder is g(T⁻¹(z)).
    """

    unmixing_rate = 2.0
    """The learning rate of T and of the prior, as a multiple of the networks'."""

    def __init__(self, task: Task, settings: UnmixingSettings, size: int) -> None:
        super().__init__(task, settings, size)
        self.unmixing = Unmixing(size, settings.unmixing_layers)

    def encode(self, observations: Tensor) -> Tensor:
        return self.unmixing(super().encode(observations))[0]

    def decode(self, codes: Tensor) -> Tensor:
        return self.decoder(self.unmixing.inverse(codes))

    def parameter_groups(self) -> list[dict[str, Any]]:
        networks = dict.fromkeys([*self.encoder.parameters(), *self.decoder.parameters()])
        others = [parameter for parameter in self.parameters() if parameter not in networks]
        return [
            {"params": [parameter for parameter in networks if parameter.requires_grad]},
            {"params": others, "lr": self.unmixing_rate * self.settings.learning_rate},
        ]


def sample_observations(training: TrainingRows, task: Task) -> Tensor:
    """A batch of single observations, whatever the signals."""
    return next(training.batches(64, 64)).observations.flatten(0, -len(task.shape) - 1)


def names_with_style(scored: int, count: int) -> list[str]:
    return [f"code.{index}" if index < scored else f"style.{index - scored}" for index in range(count)]
