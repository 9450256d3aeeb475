"""SCM-VAE (Komanduri, Wu, Huang, Chen and Wu, IEEE Big Data 2022).

With standardised labels u, and pa(i) the parents in a known graph:

    model   z_i = g_i(z_pa(i)) + ε_i
    prior   p(z_i | u_i, u_pa(i)) = N(u_i + h_i(u_pa(i)), σ²)
    loss    E[−log p(x|z)] + KL(q(ε|x) ‖ N(0, I)) + KL(q(z|x) ‖ p(z|u))

The released code has one network for all mechanisms, and centres the prior on the average of a variable's and
its parents' labels, which mixes them by design. Here each mechanism is separate and additive, and the
parents' share h is learned from zero and held near it. The encoder gives z, as for `causal-vae`.
"""

from typing import ClassVar

from pydantic import Field
from torch import Tensor

from crlkit.methods.base import Batch, Method, Signal, Task
from crlkit.methods.parts.causal_autoencoder import CausalAutoencoder, LabelledSettings, per_row, with_groups


class ScmVaeSettings(LabelledSettings):
    anchor: float = Field(10.0, ge=0)
    """The weight that keeps the prior's mean near the label, relative to the label term."""


class ScmVae(Method):
    """Codes tied to labelled variables, with additive-noise mechanisms on a known graph."""

    name = "scm-vae"
    needs = frozenset({"labels", "graph"})
    identifies = "Each labelled variable, through its labels, and its mechanism if the noise is additive."
    Settings = ScmVaeSettings
    watched_terms: ClassVar[dict[str, float]] = {"reconstruction": 1.0}

    def __init__(self, task: Task, settings: ScmVaeSettings) -> None:
        super().__init__(task, settings)
        self.model = CausalAutoencoder(task, settings, mechanisms="additive", prior="additive")

    @classmethod
    def signals(cls, settings: ScmVaeSettings, available: frozenset[Signal]) -> frozenset[Signal]:
        return with_groups(cls.needs, available)

    def loss(self, batch: Batch, progress: Tensor) -> dict[str, Tensor]:
        model, settings = self.model, self.settings
        labels, known = model.codec.known_codes(batch.labels, batch.known)
        shared, posterior, codes, style = model.reconstruct(batch.observations, progress)
        centre = model.prior(labels, labels, model.scm.parents)
        noise = posterior._replace(mean=posterior.mean - model.scm.conditionals(codes)[1])
        terms = {
            "labels": known * posterior.divergence(model.around(centre)),
            "mechanisms": noise.divergence(),
            "style": settings.style_cost * style.divergence(),
        }
        anchor = {"anchor": 0.5 * ((centre - labels) / settings.prior_deviation).square()}
        weighted = per_row(terms, settings.kl_weight(progress)) | per_row(anchor, settings.anchor)
        return shared | weighted
