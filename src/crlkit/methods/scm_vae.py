"""SCM-VAE (Komanduri, Wu, Huang, Chen and Wu, IEEE Big Data 2022).

With standardised labels u, and pa(i) the parents in a known graph:

    model   z_i = g_i(z_pa(i)) + ε_i
    prior   p(z_i | u_i, u_pa(i)) = N(u_i + h_i(u_pa(i)), σ²)
    loss    E[−log p(x|z)] + KL(q(ε|x) ‖ N(0, I)) + KL(q(z|x) ‖ p(z|u))

The released code has one network for all mechanisms, and centres the prior on the average of a variable's and
its parents' labels, which mixes them by design. Here each mechanism is separate and additive, and the
parents' share h is learned from zero and held near it.
"""

from pydantic import Field
from torch import Tensor

from crlkit.methods.base import Batch, Task
from crlkit.methods.structural import MaskedNetworks, StructuralSettings, StructuralVae
from crlkit.nn.flows import parent_mask


class ScmVaeSettings(StructuralSettings):
    anchor: float = Field(10.0, ge=0)
    """The weight that keeps the prior's mean near the label, relative to the label term."""


class ScmVae(StructuralVae):
    """Codes tied to labelled variables, with additive-noise mechanisms on a known graph."""

    name = "scm-vae"
    needs = frozenset({"labels", "graph"})
    identifies = "Each labelled variable, through its labels, and its mechanism if the noise is additive."
    Settings = ScmVaeSettings

    def __init__(self, task: Task, settings: ScmVaeSettings) -> None:
        super().__init__(task, settings)
        self.parents.copy_(parent_mask(self.graph))
        self.prior = MaskedNetworks(self.codec, 16)

    def prior_offset(self, labels: Tensor) -> Tensor:
        return self.prior(labels, self.parents) * ~self.codec.is_category

    def loss(self, batch: Batch, progress: Tensor) -> dict[str, Tensor]:
        offset = self.prior_offset(self.standardised(batch)[0]) / self.settings.prior_deviation
        anchor = 0.5 * self.settings.anchor * offset.square().sum(1).mean()
        return super().loss(batch, progress) | {"anchor": anchor}
