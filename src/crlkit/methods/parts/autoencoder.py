"""A Gaussian encoder q(z|x) and a Gaussian decoder p(x|z) = N(g(z), σ²), for every variational method."""

from typing import Any, Literal, NamedTuple

import torch
from pydantic import Field
from torch import Tensor, nn

from crlkit.core.errors import CrlkitError
from crlkit.methods.base import Method, MethodSettings, Part, Task, TrainingRows, ramp, redefault
from crlkit.nn.calibration import calibrate_encoder
from crlkit.nn.decoders import DECODERS, Decoder, build_decoder
from crlkit.nn.encoders import build_encoder
from crlkit.nn.gaussians import Gaussian
from crlkit.nn.unmixing import Unmixing

START_LOG_VARIANCE = -7.0
"""A narrow posterior lets the decoder read the codes from the first step."""


class CodeSettings(MethodSettings):
    codes: int | None = Field(None, ge=1, le=512)
    """How many codes to learn. By default, as many as the data has variables."""


class AutoencoderSettings(MethodSettings):
    tolerance: float = redefault("tolerance", 0.05)
    batch_size: int = redefault("batch_size", 32)
    optimizer: Literal["adam", "muon"] = redefault("optimizer", "muon")
    decoder: str = "auto"
    """A name from `crlkit list decoders`, or module:name. `auto` chooses for the data."""
    decoder_steps: int | None = Field(None, ge=1)
    """The most steps for a generative decoder. By default they follow the size of the data."""
    signal_to_noise: float = Field(500.0, gt=0)
    """The total variance of an observation over σ², the decoder's noise. Raise it to keep fainter detail."""
    anneal: float = Field(0.2, ge=0, le=1)
    """The share of training over which the prior's weight rises from 0, so that it silences no code early."""

    def kl_weight(self, progress: Tensor) -> Tensor:
        """From just above 0 to 1 as the annealing goes."""
        return ramp(progress, -1e-6, self.anneal)

    @property
    def is_generative(self) -> bool:
        """Whether a generative decoder is asked for by name."""
        return self.decoder != "auto" and DECODERS.get(self.decoder, stored=True).generative


class UnmixingSettings(AutoencoderSettings, CodeSettings):
    beta: float = Field(1.0, ge=0)
    """The weight of the divergence from the prior."""
    unmixing_layers: int = Field(0, ge=0, le=32)
    """Coupling layers between the networks and the codes. With 0 that map is linear."""


class PosteriorSample(NamedTuple):
    """A sample of the posterior."""

    latents: Tensor
    """What the decoder reads."""
    codes: Tensor
    """The same after the unmixing."""
    entropy: Tensor
    """Of the posterior over the codes, for each row."""


class Autoencoder(Part):
    """With an unmixing T, the networks work on latents h, and the codes are z = T(h).

    The bound stays exact: q(z|x) is the image of a Gaussian under T, and the decoder is g(T⁻¹(z)).
    Observations may have several leading axes.
    """

    total_variance: Tensor

    def __init__(
        self,
        task: Task,
        settings: AutoencoderSettings,
        size: int,
        style: int = 0,
        networks: tuple[nn.Module, Decoder] | None = None,
    ) -> None:
        """`style` further codes are left out of scores. `networks` replace the usual ones."""
        super().__init__()
        self.shape, self.size, self.settings = task.shape, size, settings
        if settings.is_generative and "labels" not in task.signals:
            raise CrlkitError(
                f"The decoder {settings.decoder} needs a method that can intervene, as icm-vae can."
            )
        name = None if settings.decoder == "auto" or settings.is_generative else settings.decoder
        self.encoder, self.decoder = networks or (
            build_encoder(task.shape, 2 * (size + style), task.backbone, settings.width),
            build_decoder(task.shape, size + style, settings.width, name),
        )
        self.register_buffer("total_variance", torch.ones(()))
        self.unmixing = None
        if isinstance(settings, UnmixingSettings):
            self.unmixing = Unmixing(size + style, settings.unmixing_layers)

    def fit_observations(self, mean: Tensor, variance: Tensor) -> None:
        # In the decoder's units, in which a vector's features are standardised.
        total = variance.sum() if variance.ndim == 3 else (variance > 0).sum()
        self.total_variance.copy_(torch.where(total > 0, total, 1))

    def prepare(self, training: TrainingRows) -> None:
        observations = sample_observations(training, self.shape)
        calibrate_encoder(self.encoder, observations)
        self.decoder.fit(torch.randn_like(self.posterior(observations).mean), observations)

    def statistics(self, observations: Tensor) -> Tensor:
        """The posterior's means, then its raw log-variances."""
        leading = observations.shape[: -len(self.shape)]
        return self.encoder(observations.flatten(0, len(leading) - 1)).unflatten(0, leading)

    def posterior(self, observations: Tensor) -> Gaussian:
        return as_posterior(self.statistics(observations))

    def sample(self, posterior: Gaussian, linear: bool = False) -> PosteriorSample:
        latents = posterior.sample()
        codes, log_det = self.unmix(latents, linear)
        return PosteriorSample(latents, codes, posterior.entropy().sum(-1) + log_det)

    def unmix(self, latents: Tensor, linear: bool = False) -> tuple[Tensor, Tensor]:
        """The codes and log|det ∂z/∂h|. With `linear`, the coupling layers are skipped."""
        if self.unmixing is None:
            return latents, latents.new_zeros(latents.shape[:-1])
        codes, log_det = (self.unmixing.linear_part if linear else self.unmixing)(latents.flatten(0, -2))
        return codes.view(latents.shape), log_det.view(latents.shape[:-1])

    def nll(self, latents: Tensor, observations: Tensor) -> Tensor:
        """−log p(x|z), without its constant."""
        loss = self.decoder.loss(latents.flatten(0, -2), observations.flatten(0, latents.ndim - 2))
        return 0.5 * (self.settings.signal_to_noise / self.total_variance) * loss

    def encode(self, observations: Tensor) -> Tensor:
        return self.unmix(self.posterior(observations).mean)[0]

    def decode(self, codes: Tensor) -> Tensor:
        return self.decoder(self.unmixing.inverse(codes) if self.unmixing else codes)

    def code_names(self, count: int) -> list[str]:
        return [f"code.{i}" if i < self.size else f"style.{i - self.size}" for i in range(count)]

    def parameter_groups(self, method: Method, rate: float) -> list[dict[str, Any]]:
        """The networks, and the rest of the method at `rate` times their learning rate."""
        networks = dict.fromkeys([*self.encoder.parameters(), *self.decoder.parameters()])
        others = [parameter for parameter in method.parameters() if parameter not in networks]
        return [
            {"params": [parameter for parameter in networks if parameter.requires_grad]},
            {"params": others, "lr": rate * self.settings.learning_rate},
        ]


def as_posterior(statistics: Tensor) -> Gaussian:
    return Gaussian.from_output(statistics, START_LOG_VARIANCE)


def sample_observations(training: TrainingRows, shape: tuple[int, ...]) -> Tensor:
    """A batch of single observations, whatever the signals."""
    return next(training.batches(64, 64)).observations.flatten(0, -len(shape) - 1)
