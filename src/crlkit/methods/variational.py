"""What the variational baselines share: the networks, the likelihood, and the unmixing of their codes."""

from abc import abstractmethod
from collections.abc import Callable, Iterable
from typing import Any, ClassVar, Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from crlkit.methods.base import Batch, Method, MethodSettings, Signal, Task, TrainingRows, redefault
from crlkit.nn.calibration import calibrate_decoder, calibrate_encoder
from crlkit.nn.decoders import build_decoder
from crlkit.nn.encoders import build_encoder
from crlkit.nn.gaussians import Gaussian
from crlkit.nn.unmixing import Unmixing

REFIT_ROWS = 16_384
REFIT_BATCH = 512
RIVALS = 11
PICTURE_GUIDANCE = 30.0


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
        """From 0 to 1 as the annealing goes."""
        return ((progress + 1e-6) / (self.settings.anneal + 1e-6)).clamp(max=1)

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


class ConditionalSettings(UnmixingSettings):
    unmixing_layers: int = Field(6, ge=0, le=32)
    """Coupling layers between the networks and the codes. With 0 that map is linear."""
    refit_steps: int = Field(1500, ge=0)
    """Steps after training that fit the unmixing and the prior alone, in large batches."""


class GuidedSettings(ConditionalSettings):
    guidance: float | None = Field(None, ge=0)
    """The weight of telling u from the codes, by the prior. By default 30 on pictures and 0 on vectors."""


class ConditionalVae(UnmixedVae):
    """A VAE with a prior p(z|u). T is linear while the networks train, and is bent only in the refit.

    To the bound it adds the guidance, −E log[p(z|u) / Σ_v p(z|v)] over u and other rows' conditions v.
    That is the classifier that the model implies, so the true model minimises both.
    """

    unmixing_rate = 6.0
    watched_terms: ClassVar[dict[str, float]] = {"reconstruction": 1.0}
    prior: nn.Module
    """Gives log p(z|u) for each row, from codes and conditions."""

    @abstractmethod
    def rows(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Single observations, and the condition u of each."""

    def loss(self, batch: Batch, progress: Tensor) -> dict[str, Tensor]:
        observations, condition = self.rows(batch)
        posterior = self.posterior(observations)
        drawn = posterior.sample()
        codes, log_volume = self.unmixing.straight(drawn)
        # Each row's codes under its own condition, then under those of the rows after it.
        shifts = torch.arange(RIVALS + 1, device=codes.device)[:, None]
        rivals = (shifts + torch.arange(len(codes), device=codes.device)).flatten() % len(codes)
        log_prior = self.prior(codes.repeat(RIVALS + 1, 1), condition[rivals]).view(RIVALS + 1, -1)
        divergence = -(log_prior[0] + log_volume + posterior.entropy().sum(1)).mean()
        warmth, guidance = self.warmth(progress), self.settings.guidance
        if guidance is None:
            guidance = PICTURE_GUIDANCE if len(self.task.shape) == 3 else 0
        # The guidance lays out the codes first. Reconstruction would fold them, and cannot unfold them.
        read = drawn.detach().lerp(drawn, warmth**2) if guidance else drawn
        return {
            "reconstruction": self.reconstruction(read, observations),
            "divergence": self.settings.beta * warmth * divergence,
            "guidance": -guidance * log_prior.log_softmax(0)[0].mean(),
        }

    def finish(self, training: TrainingRows) -> None:
        rows = map(self.rows, training.batches(128, REFIT_ROWS))
        parts = [(*self.posterior(observations), condition) for observations, condition in rows]
        mean, log_variance, condition = map(torch.cat, zip(*parts, strict=True))

        def loss(_: float) -> Tensor:
            chosen = torch.randint(len(mean), (REFIT_BATCH,), device=mean.device)
            drawn = Gaussian(mean[chosen], log_variance[chosen]).sample()
            codes, log_volume = self.unmixing(drawn)
            return -(self.prior(codes, condition[chosen]) + log_volume).mean()

        minimise(loss, [*self.unmixing.parameters(), *self.prior.parameters()], self.settings.refit_steps)


def sample_observations(training: TrainingRows, task: Task) -> Tensor:
    """A batch of single observations, whatever the signals."""
    return next(training.batches(64, 64)).observations.flatten(0, -len(task.shape) - 1)


def minimise(
    loss: Callable[[float], Tensor], parameters: Iterable[Tensor], steps: int, rate: float = 0.02
) -> None:
    """A short fit of a few parameters outside the training loop. `loss` gets the progress, from 0 to 1."""
    optimizer = torch.optim.Adam(parameters, rate, betas=(0.9, 0.99), fused=True)
    with torch.enable_grad():
        for step in range(steps):
            optimizer.param_groups[0]["lr"] = rate * min(1, (step + 1) / 20, 2 * (1 - step / steps))
            optimizer.zero_grad()
            loss(step / steps).backward()
            optimizer.step()
    optimizer.zero_grad()


def chosen_signal(options: dict[str, Signal], choice: str, available: frozenset[Signal]) -> frozenset[Signal]:
    """The named option's signal. For `auto`, the first that is available, or else the first of all."""
    signals = list(options.values()) if choice == "auto" else [options[choice]]
    return frozenset({next((signal for signal in signals if signal in available), signals[0])})


def names_with_style(scored: int, count: int) -> list[str]:
    return [f"code.{index}" if index < scored else f"style.{index - scored}" for index in range(count)]
