"""What CausalVAE and SCM-VAE share: codes tied to labels, and an additive-noise model among them."""

from typing import ClassVar

import torch
from pydantic import Field
from torch import Tensor, nn

from crlkit.methods.base import Batch, Task, TrainingRows
from crlkit.methods.tied import TiedCodes, TiedSettings
from crlkit.methods.variational import Vae, VaeSettings
from crlkit.nn.gaussians import Gaussian
from crlkit.nn.labels import LabelCodec
from crlkit.nn.layers import batched_mlp


class StructuralSettings(VaeSettings, TiedSettings):
    style_cost: float = Field(8.0, ge=0)
    """The weight of the style codes' KL term. Above 1, a labelled code is the cheaper way to say a thing."""


class MaskedNetworks(nn.Module):
    """A network for each variable, from its parents' codes to its own. They start at zero.

    Unlike `ParentNetworks` they take the graph at each call, so that it can be learned.
    """

    owner: Tensor

    def __init__(self, codec: LabelCodec, width: int) -> None:
        super().__init__()
        self.register_buffer("owner", codec.owner, persistent=False)
        self.networks = batched_mlp(len(codec.variables), codec.size, width, width, codec.size)
        for parameter in self.networks[-1].parameters():
            nn.init.zeros_(parameter)

    def forward(self, codes: Tensor, parents: Tensor) -> Tensor:
        """`parents` is (child, parent), or (child, batch, parent) to give each row its own graph."""
        mask = parents.view(len(parents), -1, len(parents)).index_select(2, self.owner)
        return self.networks(codes * mask).gather(0, self.owner.expand(1, len(codes), -1))[0]


class StructuralVae(Vae, TiedCodes):
    """z_i = g_i(z_pa(i)) + ε_i, with a narrow Gaussian prior for z_i near its label.

    Both papers' encoders give ε. This one gives z and subtracts g, which has unit Jacobian, so the bound
    keeps its form, and g can be fitted without the encoder having to move in step.
    """

    parents: Tensor
    """(variables, variables), 1 at [child, parent]."""
    watched_terms: ClassVar[dict[str, float]] = {"reconstruction": 1.0}

    def __init__(self, task: Task, settings: StructuralSettings) -> None:
        codec = LabelCodec(task.variables, settings.variable_dim)
        super().__init__(task, settings, codec.size + settings.style_dim)
        self.codec, self.mechanisms = codec, MaskedNetworks(codec, 64)
        self.register_buffer("parents", torch.zeros(len(task.variables), len(task.variables)))
        self.register_buffer("stage", torch.tensor(0))

    def prepare(self, training: TrainingRows) -> None:
        super().prepare(training)
        self.codec.fit(*training.labels())

    def prior_offset(self, labels: Tensor) -> Tensor:
        """How far the prior's mean lies from the standardised labels."""
        return torch.zeros_like(labels)

    def standardised(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The labels as codes, 0 where unknown, and their mask."""
        assert batch.labels is not None and batch.known is not None
        known = batch.known[:, self.codec.owner]
        return known * self.codec(batch.labels), known

    def loss(self, batch: Batch, progress: Tensor) -> dict[str, Tensor]:
        labels, known = self.standardised(batch)
        posterior, causal = self.posterior(batch.observations), self.codec.size
        drawn = posterior.sample()
        codes, means = drawn[:, :causal], posterior.mean[:, :causal]
        deviation = self.settings.prior_deviation
        prior = Gaussian(labels + self.prior_offset(labels), 2 * torch.full_like(labels, deviation).log())
        variables = Gaussian(means, posterior.log_variance[:, :causal])
        noise = variables._replace(mean=means - self.mechanisms(codes, self.parents))
        terms = {
            "labels": known * variables.divergence(prior),
            "mechanisms": noise.divergence(),
            "style": self.settings.style_cost * posterior.divergence()[:, causal:],
        }
        return {"reconstruction": self.reconstruction(drawn, batch.observations)} | {
            name: self.warmth(progress) * term.sum(1).mean() for name, term in terms.items()
        }

    def read_variables(self, codes: Tensor) -> Tensor:
        causal = codes[:, : self.codec.size]
        return self.codec.read(causal - self.prior_offset(causal))

    def intervene(self, codes: Tensor, values: Tensor, propagate: bool = True) -> Tensor:
        factual, style = codes.tensor_split([self.codec.size], 1)
        labels, target = self.codec(values.nan_to_num()), values.isfinite()
        expected, causal = self.mechanisms(factual, self.parents), factual
        affected = torch.zeros_like(target)
        # Each round settles one more level of the graph.
        for _ in range(max(self.graph.depths.values()) + 1):
            moved = factual + self.mechanisms(causal, self.parents) - expected
            moved = torch.where(self.codec.is_category, self.codec(self.codec.read(moved)), moved)
            causal = torch.where(affected[:, self.codec.owner], moved, factual)
            causal = torch.where(target[:, self.codec.owner], labels + self.prior_offset(causal), causal)
            affected = ((target | affected).float() @ self.parents.T > 0) & propagate
        return torch.cat([causal, style], 1)
