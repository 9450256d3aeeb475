"""Multiview learning of content and style (von Kügelgen et al., NeurIPS 2021; Yao et al., ICLR 2024).

With content c and style s of a view x, and c⁺ the content of another view of the same instance:

    loss    InfoNCE(−‖c − c⁺‖²) + w·(E[−log p(x | c⁺, s)] + KL(q(s|x) ‖ N(0, I)))

The first term is the papers' alignment with maximal entropy. They discard the style; the second term learns
it. Content comes free from the other view while style is paid for, so the style keeps only what is not
shared. One encoder serves all cameras, and the content is that of all views, not of each subset of them.
"""

import torch
from pydantic import Field
from torch import Tensor

from crlkit.methods.base import Batch, Method, Task, redefault
from crlkit.methods.parts.autoencoder import Autoencoder, AutoencoderSettings, CodeSettings
from crlkit.nn.contrast import info_nce


class MultiviewSettings(AutoencoderSettings, CodeSettings):
    batch_size: int = redefault("batch_size", 16)
    style_dim: int = Field(4, ge=0, le=512)
    """Unscored codes for what differs between the views."""
    style_weight: float = Field(0.02, ge=0)
    """w, the weight of reconstruction and of the style's divergence."""


class Multiview(Method):
    """Content that the views of an instance share, apart from each view's own style."""

    name = "multiview"
    needs = frozenset({"views"})
    identifies = "The variables that the views share, as a block, given as many codes as there are of them."
    Settings = MultiviewSettings

    def __init__(self, task: Task, settings: MultiviewSettings) -> None:
        super().__init__(task, settings)
        self.content = settings.codes or task.variable_count
        self.model = Autoencoder(task, settings, self.content, settings.style_dim)

    def loss(self, batch: Batch, progress: Tensor) -> dict[str, Tensor]:
        instances, views = batch.observations.shape[:2]
        observations = batch.observations.flatten(0, 1)
        posterior = self.model.posterior(observations)
        content = posterior.mean[:, : self.content]
        squares = content.square().sum(1)
        similarity = 2 * content @ content.T - squares - squares[:, None]
        # One view of each instance is drawn again, from its own style and the next view's content.
        first = views * torch.arange(instances, device=content.device)
        view = torch.randint_like(first, views)
        drawn, partner = first + view, first + (view + 1) % views
        codes = torch.cat([content[partner], posterior.sample()[drawn, self.content :]], 1)
        weight, kl_weight = self.settings.style_weight, self.settings.kl_weight(progress)
        return {
            "contrast": info_nce(similarity, views),
            "reconstruction": weight * self.model.nll(codes, observations[drawn]),
            "style": weight * kl_weight * posterior.divergence()[:, self.content :].sum(1).mean(),
        }
