"""β-VAE (Higgins et al., ICLR 2017).

    loss    E[−log p(x|z)] + β·KL(q(z|x) ‖ N(0, I))

The likelihood is Gaussian, with a variance that follows the data's, so that β means the same on faint and on
vivid pictures, at any resolution, and on a backbone's features.
"""

from pydantic import Field
from torch import Tensor

from crlkit.methods.base import Batch, Method, Task
from crlkit.methods.parts.autoencoder import Autoencoder, AutoencoderSettings, CodeSettings


class BetaVaeSettings(AutoencoderSettings, CodeSettings):
    beta: float = Field(4.0, ge=0)
    """The weight of the divergence from the prior. With 1 the loss is the evidence bound."""


class BetaVae(Method):
    """A VAE with a heavier pull towards independent codes."""

    name = "beta-vae"
    identifies = "Nothing: without a signal, many codes explain the data equally well."
    Settings = BetaVaeSettings

    def __init__(self, task: Task, settings: BetaVaeSettings) -> None:
        super().__init__(task, settings)
        self.model = Autoencoder(task, settings, settings.codes or task.variable_count)

    def loss(self, batch: Batch, progress: Tensor) -> dict[str, Tensor]:
        posterior = self.model.posterior(batch.observations)
        kl_weight = self.settings.beta * self.settings.kl_weight(progress)
        return {
            "reconstruction": self.model.nll(posterior.sample(), batch.observations),
            "divergence": kl_weight * posterior.divergence().sum(1).mean(),
        }
