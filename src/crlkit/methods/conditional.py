"""What iVAE and sufficient change share: a prior that depends on an auxiliary variable."""

from abc import abstractmethod
from collections.abc import Callable
from typing import ClassVar

import torch
from pydantic import Field
from torch import Tensor, nn

from crlkit.methods.base import Batch, Signal, TrainingRows
from crlkit.methods.variational import UnmixedVae, UnmixingSettings
from crlkit.nn.discriminants import discriminants
from crlkit.nn.gaussians import Gaussian
from crlkit.nn.refitting import minimise

REFIT_ROWS = 16_384
REFIT_BATCH = 512
LAYOUT_SHARE = 0.25
LAYOUT_ROWS, LAYOUT_STEPS = 4096, 300
RIVALS = 11
PICTURE_GUIDANCE = 30.0


class GuidedSettings(UnmixingSettings):
    unmixing_layers: int = Field(6, ge=0, le=32)
    """Coupling layers between the networks and the codes. With 0 that map is linear."""
    refit_steps: int = Field(1500, ge=0)
    """Steps after training that fit the unmixing and the prior alone, in large batches."""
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

    @property
    def guidance(self) -> float:
        default = PICTURE_GUIDANCE if len(self.task.shape) == 3 else 0
        return default if self.settings.guidance is None else self.settings.guidance

    @property
    def layout(self) -> float:
        """Until this progress, only the guidance trains the encoder, and each check lays out the codes.

        It takes groups that differ much. With time or labels as u, it does harm.
        """
        return LAYOUT_SHARE if self.guidance and (self.task.environments or self.task.views) else 0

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
        guidance = self.guidance
        warmth = self.warmth(progress - self.layout)
        # The guidance lays out the codes first. Reconstruction would fold them, and cannot unfold them.
        read = drawn.detach().lerp(drawn, warmth**2) if guidance else drawn
        return {
            "reconstruction": self.reconstruction(read, observations),
            "divergence": self.settings.beta * warmth * divergence,
            "guidance": -guidance * log_prior.log_softmax(0)[0].mean(),
        }

    def revise(self, training: TrainingRows, progress: float) -> None:
        """Read the codes afresh from the encoder's last hidden layer, as its discriminants of u.

        Codes that grow from a random start twist around each other, and no gradient untwists them. The wide
        layer before them holds the variables almost linearly.
        """
        if not 0 < progress <= self.layout:
            return
        last = [layer for layer in self.encoder.modules() if isinstance(layer, nn.Linear)][-1]
        hidden: list[Tensor] = []
        with last.register_forward_pre_hook(lambda _, inputs: hidden.append(inputs[0])):
            posterior, condition = self._survey(training, LAYOUT_ROWS)
        weight, bias = discriminants(torch.cat(hidden), condition, posterior.mean.shape[1])
        last.weight[: len(weight)], last.bias[: len(bias)] = weight, bias
        self.unmixing.linear[0] = torch.eye(posterior.mean.shape[1])
        posterior = posterior._replace(mean=last(torch.cat(hidden)).chunk(2, 1)[0])
        self._refit(
            self.unmixing.straight, posterior, condition, min(LAYOUT_STEPS, self.settings.refit_steps)
        )

    def finish(self, training: TrainingRows) -> None:
        self._refit(self.unmixing, *self._survey(training, REFIT_ROWS), self.settings.refit_steps)

    def _survey(self, training: TrainingRows, limit: int) -> tuple[Gaussian, Tensor]:
        rows = map(self.rows, training.batches(128, limit))
        parts = [(*self.posterior(observations), condition) for observations, condition in rows]
        mean, log_variance, condition = map(torch.cat, zip(*parts, strict=True))
        return Gaussian(mean, log_variance), condition

    def _refit(
        self,
        unmix: Callable[[Tensor], tuple[Tensor, Tensor]],
        posterior: Gaussian,
        condition: Tensor,
        steps: int,
    ) -> None:
        def loss(_: float) -> Tensor:
            chosen = torch.randint(len(condition), (REFIT_BATCH,), device=condition.device)
            codes, log_volume = unmix(
                Gaussian(posterior.mean[chosen], posterior.log_variance[chosen]).sample()
            )
            return -(self.prior(codes, condition[chosen]) + log_volume).mean()

        minimise(loss, [*self.unmixing.parameters(), *self.prior.parameters()], steps)


def chosen_signal(options: dict[str, Signal], choice: str, available: frozenset[Signal]) -> frozenset[Signal]:
    """The named option's signal. For `auto`, the first that is available, or else the first of all."""
    signals = list(options.values()) if choice == "auto" else [options[choice]]
    return frozenset({next((signal for signal in signals if signal in available), signals[0])})
