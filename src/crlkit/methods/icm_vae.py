"""ICM-VAE (Komanduri, Wu, Chen and Wu, IJCAI 2024), with the departures that docs/icm-vae.md measures.

With labels u, codes z in one block per variable, style codes s, and pa(i) the parents in a known graph:

    flow    z_i = exp(a_i)·ε_i + b_i                      a, b networks of z_pa(i)
    prior   λ_i = exp(c_i)·u_i + d_i                      c, d networks of z_pa(i)
    loss    E[−log p(x|z, s)] + β·E[log q(z|x) − log t(z; λ, σ) − log p_flow(z̄) + w·‖λ − u‖²/2σ²]
            + k·KL(q(s|x) ‖ N(0, I))

The encoder gives z. t is a Student-t density, and z̄ the posterior's mean, through which no gradient flows.
The paper's own objective, and that of its authors' program, are in `icm_vae_paper`.
"""

from collections.abc import Iterator
from typing import ClassVar, Literal

import torch
from pydantic import Field
from torch import Tensor

from crlkit.methods import icm_vae_paper as paper
from crlkit.methods.base import Batch, Method, Signal, Task, TrainingRows, TrainingStage, ramp, redefault
from crlkit.methods.parts.causal_autoencoder import CausalAutoencoder, LabelledSettings, per_row, with_groups
from crlkit.nn.label_prior import PriorForm
from crlkit.nn.refitting import minimise

REFIT_BATCH = 256
STYLE_RAMP = (0.25, 0.7)
"""The progress at which style codes join, and that at which they reach their full cost."""


class IcmVaeSettings(LabelledSettings):
    style_cost: float = redefault("style_cost", 4.0, LabelledSettings)
    anneal: float = redefault("anneal", 0.1, LabelledSettings)
    beta: float = Field(1.0, ge=0)
    """The final weight of everything but reconstruction."""
    anchor: float = Field(10.0, ge=0)
    """w, the weight that keeps the prior's mean near the label, relative to the label term."""
    mechanisms: Literal["affine", "spline", "shared"] = "affine"
    """The form of each mechanism in its noise. With `shared`, all variables have one bounded network."""
    causal_prior: bool = True
    """Let the prior's mean depend on the parents. Without it, the mean is the label."""
    objective: Literal["default", "paper", "published"] = "default"
    """The encoder gives the noise, and the loss is that of the `paper`, or of its `published` program."""
    networks: Literal["default", "paper-dense", "paper-convolutional"] = "default"
    """The encoder, decoder and mechanism networks."""


class IcmVae(Method):
    """Codes tied to labelled variables, with learned mechanisms and a decoder for counterfactuals."""

    name = "icm-vae"
    needs = frozenset({"labels", "graph"})
    identifies = "Each labelled variable, through its labels, and its mechanism given the graph."
    Settings = IcmVaeSettings
    presets = paper.PRESETS
    watched_terms: ClassVar[dict[str, float]] = {"reconstruction": 1.0, "labels": 0.2}
    settings: IcmVaeSettings
    model: CausalAutoencoder

    def __init__(self, task: Task, settings: IcmVaeSettings) -> None:
        super().__init__(task, settings)
        # A few features weigh as much as a whole picture, so they would pay a style code to repeat a label.
        self.style_cost = settings.style_cost * settings.variable_dim * (4 if len(task.shape) == 1 else 1)
        prior: PriorForm = "shared" if settings.mechanisms == "shared" else "affine"
        self.model = CausalAutoencoder(
            task,
            settings,
            settings.mechanisms,
            prior if settings.causal_prior else "label",
            **paper.departures(task, settings),
        )

    @classmethod
    def signals(cls, settings: IcmVaeSettings, available: frozenset[Signal]) -> frozenset[Signal]:
        return with_groups(cls.needs, available)

    def loss(self, batch: Batch, progress: Tensor) -> dict[str, Tensor]:
        model, settings = self.model, self.settings
        if settings.objective != "default":
            return paper.loss(model, settings, batch, progress)
        labels, known = model.codec.known_codes(batch.labels, batch.known)
        # Style codes join late, to get only what the labelled codes leave. At full cost they would not start.
        shared, posterior, codes, style = model.reconstruct(
            batch.observations, progress, progress >= STYLE_RAMP[0]
        )
        style_weight = self.style_cost * ramp(progress, *STYLE_RAMP)
        centre, variance = model.prior(labels, codes, model.scm.parents), settings.prior_deviation**2
        terms = {
            "labels": known * model.label_nll(codes, centre),
            "posterior": ~known * 0.5 * codes.square() - posterior.entropy(),
            "mechanisms": -model.scm.log_prob(posterior.mean.detach()),
            "anchor": settings.anchor * known * 0.5 * (centre - labels).square() / variance,
        }
        return (
            shared
            | per_row(terms, settings.beta * settings.kl_weight(progress))
            | per_row({"style": style.divergence()}, style_weight)
        )

    def later_stages(self, training: TrainingRows, validation: TrainingRows) -> Iterator[TrainingStage]:
        yield from super().later_stages(training, validation)
        # The codes stand still now, so the flow can be fitted to them closely.
        scm, (causal, style) = self.model.scm, self.model.survey(training)

        def nll(_: float) -> Tensor:
            rows = torch.randint(len(causal), (REFIT_BATCH,), device=causal.device)
            return -scm.log_prob(causal[rows]).sum(1).mean()

        if not self.model.encodes_noise:
            # Few rows get few steps, lest the mechanisms learn them by heart.
            minimise(nll, scm.parameters(), self.settings.shortened(len(causal) // 4))
        self.model.keep_noise(causal, style)
