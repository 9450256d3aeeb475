"""Three aids to fitting a prior p(z|u) that depends on a condition u. None is in the methods' papers.

Guidance adds −E log[p(z|u) / Σ_v p(z|v)] over u and other rows' conditions v. That is the classifier that the
model implies, so the true model minimises it too. The discriminant step resets the encoder's last layer early
in training. The refit trains the unmixing's coupling layers, which are skipped until then.
"""

from collections.abc import Callable

import torch
from pydantic import Field
from torch import Tensor, nn

from crlkit.methods.base import Batch, Part, Signal, Task, TrainingRows, redefault
from crlkit.methods.parts.autoencoder import Autoencoder, PosteriorSample, UnmixingSettings
from crlkit.nn.discriminants import discriminants
from crlkit.nn.gaussians import Gaussian
from crlkit.nn.refitting import minimise

PRIOR_RATE = 6.0
"""The learning rate of the unmixing and the prior, as a multiple of the networks'."""
NEGATIVES = 11
PICTURE_GUIDANCE = 30.0
REFIT_ROWS, REFIT_BATCH = 16_384, 512
DISCRIMINANT_SHARE, DISCRIMINANT_ROWS, DISCRIMINANT_STEPS = 0.25, 4096, 300


class GuidedSettings(UnmixingSettings):
    unmixing_layers: int = redefault("unmixing_layers", 6, UnmixingSettings)
    refit_steps: int = Field(1500, ge=0)
    """Steps after training that fit the unmixing and the prior alone, in large batches."""
    guidance: float | None = Field(None, ge=0)
    """The weight of telling u from the codes, by the prior. By default 30 on pictures and 0 on vectors."""
    discriminants: bool = True
    """With guidance, start the codes as the linear discriminants of the environments or views."""


class Guidance(Part):
    autoencoder: Autoencoder
    prior: nn.Module

    def __init__(
        self,
        task: Task,
        settings: GuidedSettings,
        autoencoder: Autoencoder,
        prior: nn.Module,
        rows: Callable[[Batch], tuple[Tensor, Tensor]],
    ) -> None:
        """`prior` gives log p(z|u) for each row, and `rows` single observations with their conditions."""
        super().__init__()
        self.task, self.settings, self.rows = task, settings, rows
        # The method owns these two. Set like this, they are not saved or trained a second time.
        vars(self).update(autoencoder=autoencoder, prior=prior)

    @property
    def weight(self) -> float:
        # A frozen backbone's features are vectors, but they stand for pictures.
        default = PICTURE_GUIDANCE if len(self.task.shape) == 3 or self.settings.freeze_backbone else 0
        return default if self.settings.guidance is None else self.settings.guidance

    @property
    def discriminant_phase(self) -> float:
        """Until this progress only the guidance trains the encoder. With time or labels as u, it harms."""
        has_domains = self.task.environments or self.task.views
        return DISCRIMINANT_SHARE if self.weight and has_domains and self.settings.discriminants else 0

    def kl_weight(self, progress: Tensor) -> Tensor:
        return self.settings.kl_weight(progress - self.discriminant_phase)

    def terms(
        self, draw: PosteriorSample, condition: Tensor, kl_weight: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """log p(z|u) for each row, the guidance term, and the latents for the decoder."""
        rows, device = len(condition), condition.device
        # Each row's codes under its own condition, then under those of the rows after it.
        others = (
            torch.arange(NEGATIVES + 1, device=device)[:, None] + torch.arange(rows, device=device)
        ) % rows
        log_prior = self.prior(draw.codes.repeat(NEGATIVES + 1, 1), condition[others.flatten()]).view(
            -1, rows
        )
        # Reconstruction reaches the encoder late, lest it map distant values to the same code.
        latents = draw.latents.detach().lerp(draw.latents, kl_weight**2) if self.weight else draw.latents
        return log_prior[0], -self.weight * log_prior.log_softmax(0)[0].mean(), latents

    def revise(self, training: TrainingRows, progress: float) -> None:
        """Read the codes afresh from the encoder's last hidden layer, as its discriminants of u.

        Codes that grow from a random start are curved mixtures of the variables, which gradient descent does
        not straighten. The wide layer before them holds the variables almost linearly.
        """
        if not 0 < progress <= self.discriminant_phase:
            return
        last = [layer for layer in self.autoencoder.encoder.modules() if isinstance(layer, nn.Linear)][-1]
        inputs: list[Tensor] = []
        with last.register_forward_pre_hook(lambda _, given: inputs.append(given[0])):
            posterior, condition = self._survey(training, DISCRIMINANT_ROWS)
        hidden, size, scored = torch.cat(inputs), posterior.mean.shape[1], self.autoencoder.size
        order = list(range(size))
        if self.task.views:
            # The first discriminants tell the cameras apart. They go to the style, and none to a scored code.
            first = min(max(size - scored, self.task.views - 1), hidden.shape[1] - scored)
            order = [*range(first, first + scored), *range(size - scored)]
        weight, bias = discriminants(hidden, condition, hidden.shape[1])
        order = [row for row in order if 0 <= row < len(weight)]
        last.weight[: len(order)], last.bias[: len(order)] = weight[order], bias[order]
        assert self.autoencoder.unmixing is not None
        self.autoencoder.unmixing.linear[0] = torch.eye(size)
        posterior = posterior._replace(mean=last(hidden).chunk(2, 1)[0])
        self._fit(posterior, condition, min(DISCRIMINANT_STEPS, self.settings.refit_steps), linear=True)

    def finish(self, training: TrainingRows) -> None:
        self._fit(*self._survey(training, REFIT_ROWS), self.settings.refit_steps, linear=False)

    def _survey(self, training: TrainingRows, limit: int) -> tuple[Gaussian, Tensor]:
        rows = map(self.rows, training.batches(128, limit))
        parts = [(*self.autoencoder.posterior(observations), condition) for observations, condition in rows]
        mean, log_variance, condition = map(torch.cat, zip(*parts, strict=True))
        return Gaussian(mean, log_variance), condition

    def _fit(self, posterior: Gaussian, condition: Tensor, steps: int, linear: bool) -> None:
        def loss(_: float) -> Tensor:
            chosen = torch.randint(len(condition), (REFIT_BATCH,), device=condition.device)
            draw = self.autoencoder.sample(Gaussian(*(part[chosen] for part in posterior)), linear)
            return -(self.prior(draw.codes, condition[chosen]) + draw.entropy).mean()

        assert self.autoencoder.unmixing is not None
        minimise(loss, [*self.autoencoder.unmixing.parameters(), *self.prior.parameters()], steps)


def chosen_signal(options: dict[str, Signal], choice: str, available: frozenset[Signal]) -> frozenset[Signal]:
    """The named option's signal. For `auto`, the first that is available, or else the first of all."""
    signals = list(options.values()) if choice == "auto" else [options[choice]]
    return frozenset({next((signal for signal in signals if signal in available), signals[0])})
