"""Sufficient change: iMSDA (Kong et al., ICML 2022), without its classifier.

The codes are z = (z_c, z_s). Only z_s changes with the domain u, through a monotone map of each coordinate:

    prior   p(z|u) = N(z_c; 0, I) · N(f_u(z_s); 0, I) · |det ∂f_u/∂z_s|
    loss    E[−log p(x|z)] + β·KL(q(z|x) ‖ p(z|u))

With environments as domains, the scored codes are z_s and the style is z_c. With views as domains, as in
CausalVerse, the camera is what changes, so the scored codes are z_c. Which views show the same instance is
not used. f_u is a spline, not a sigmoidal flow. CausalVerse's capacity term, its second count of
the prior and its reconstruction of features that are themselves being trained are left out.
`Guidance` adds a term that tells u from the codes, and an invertible unmixing.
"""

from typing import Any, ClassVar, Literal

import torch
from pydantic import Field
from torch import Tensor, nn
from zuko.transforms import MonotonicRQSTransform

from crlkit.methods.base import Batch, Method, Signal, Task
from crlkit.methods.parts.autoencoder import Autoencoder
from crlkit.methods.parts.guidance import PRIOR_RATE, Guidance, GuidedSettings, chosen_signal
from crlkit.nn.gaussians import standard_log_prob

BINS = 6
BEND_RATE = 0.05
"""Splines learn slowly, so that shifts and scales find the axes before a shape can make do without them."""
SIGNALS: dict[str, Signal] = {"environment": "environment", "view": "views"}


class SufficientChangeSettings(GuidedSettings):
    domain: Literal["auto", "environment", "view"] = "auto"
    """What tells the domains apart. `auto` takes the first of these two that the data has."""
    style_dim: int | None = Field(None, ge=0, le=512)
    """Unscored codes: those that no environment changes (by default 0), or those that the view does (2)."""


class DomainFlow(nn.Module):
    """The prior: in each domain, each changing code is shifted, scaled and bent into a standard normal."""

    def __init__(self, domains: int, size: int, changing: slice) -> None:
        super().__init__()
        self.changing = changing
        self.table = nn.Parameter(torch.zeros(domains, len(range(size)[changing]), 3 * BINS + 1))

    def forward(self, codes: Tensor, domain: Tensor) -> Tensor:
        parameters = self.table.index_select(0, domain)
        offset, log_scale = parameters[..., 0], parameters[..., 1]
        spline = MonotonicRQSTransform(*(BEND_RATE * parameters[..., 2:]).split(BINS, -1), bound=3.0)
        bent, log_slope = spline.call_and_ladj((codes[:, self.changing] - offset) * (-log_scale).exp())
        noise = codes.slice_scatter(bent, 1, self.changing.start, self.changing.stop)
        return standard_log_prob(noise).sum(1) + (log_slope - log_scale).sum(1)


class SufficientChange(Method):
    """A VAE that splits its codes into those that change between domains and those that do not."""

    name = "sufficient-change"
    needs = frozenset({"environment"})
    identifies = (
        "Each of n changing variables, if they are independent within each of 2n + 1 different domains "
        "(environments or views). The unchanging ones as a block."
    )
    Settings = SufficientChangeSettings
    watched_terms: ClassVar[dict[str, float]] = {"reconstruction": 1.0}

    def __init__(self, task: Task, settings: SufficientChangeSettings) -> None:
        scored = settings.codes or task.variable_count
        style = (2 if task.views else 0) if settings.style_dim is None else settings.style_dim
        super().__init__(task, settings)
        self.model = Autoencoder(task, settings, scored, style)
        changing = slice(scored, scored + style) if task.views else slice(0, scored)
        self.prior = DomainFlow(task.views or task.environments, scored + style, changing)
        self.guidance = Guidance(task, settings, self.model, self.prior, self._rows)

    @classmethod
    def signals(cls, settings: SufficientChangeSettings, available: frozenset[Signal]) -> frozenset[Signal]:
        return chosen_signal(SIGNALS, settings.domain, available)

    def loss(self, batch: Batch, progress: Tensor) -> dict[str, Tensor]:
        observations, domain = self._rows(batch)
        draw = self.model.sample(self.model.posterior(observations), linear=True)
        kl_weight = self.guidance.kl_weight(progress)
        log_prior, guidance, latents = self.guidance.terms(draw, domain, kl_weight)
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
        assert batch.view is not None
        instance = torch.arange(len(batch.view), device=batch.view.device)
        chosen = instance, torch.randint_like(instance, batch.view.shape[1])
        return batch.observations[chosen], batch.view[chosen]
