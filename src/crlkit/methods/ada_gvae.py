"""Ada-GVAE (Locatello, Poole, Rätsch, Schölkopf, Bachem and Tschannen, ICML 2020).

    δ_i = KL(q(z_i|x) ‖ q(z_i|x̃)),      shared: δ_i < (min δ + max δ) / 2
    loss    β-VAE's for both pictures, after the means and variances of the shared codes are averaged

It assumes that the variables are independent, so its graph has no edges. The divergence is taken both ways.
"""

import torch
from torch import Tensor

from crlkit.core.graph import Graph
from crlkit.methods.base import Batch, Method, Task, redefault
from crlkit.methods.beta_vae import BetaVaeSettings
from crlkit.methods.parts.autoencoder import Autoencoder
from crlkit.nn.gaussians import Gaussian


class AdaGvaeSettings(BetaVaeSettings):
    beta: float = redefault("beta", 1.0, BetaVaeSettings)


class AdaGvae(Method):
    """A VAE on pairs that guesses which codes the two pictures share."""

    name = "ada-gvae"
    needs = frozenset({"pairs"})
    identifies = (
        "Each variable up to order and a monotone map, if they are independent and a pair shares some."
    )
    Settings = AdaGvaeSettings
    model: Autoencoder

    def __init__(self, task: Task, settings: AdaGvaeSettings) -> None:
        super().__init__(task, settings)
        self.model = Autoencoder(task, settings, settings.codes or task.variable_count)
        self.graph = Graph.of(self.model.code_names(self.model.size))

    def loss(self, batch: Batch, progress: Tensor) -> dict[str, Tensor]:
        own = self.model.posterior(batch.observations)
        distance = _distance(own)[:, None]
        shared = distance < (distance.amin(2, keepdim=True) + distance.amax(2, keepdim=True)) / 2
        average = own.mean.mean(1, keepdim=True), own.log_variance.exp().mean(1, keepdim=True).log()
        posterior = Gaussian(*(torch.where(shared, *parts) for parts in zip(average, own, strict=True)))
        kl_weight = self.settings.beta * self.settings.kl_weight(progress)
        return {
            "reconstruction": self.model.nll(posterior.sample(), batch.observations),
            "divergence": kl_weight * posterior.divergence().sum(2).mean(),
        }

    def infer_targets(self, before: Tensor, after: Tensor) -> Tensor:
        return _distance(self.model.posterior(torch.stack([before, after], 1))).argmax(1)

    def propagate(self, codes: Tensor, values: Tensor) -> Tensor:
        return torch.where(values.isnan(), codes, values)


def _distance(pairs: Gaussian) -> Tensor:
    """δ, as (pairs, codes)."""
    first, second = (Gaussian(*(part[:, side] for part in pairs)) for side in (0, 1))
    return first.divergence(second) + second.divergence(first)
