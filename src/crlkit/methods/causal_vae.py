"""CausalVAE (Yang, Liu, Chen, Shen, Hao and Wang, CVPR 2021).

With standardised labels u, and a learned adjacency A whose row A_i masks the parents of i:

    graph   min over A, g of  Σ_i ½·log E‖u_i − g_i(A_i∘u)‖² + λ·|A|,   with tr exp(A) = n (no cycles)
    model   z_i = g_i(A_i∘z) + ε_i
    loss    E[−log p(x|z)] + KL(q(ε|x) ‖ N(0, I)) + KL(q(z|x) ‖ N(u, σ²))

Every edge starts with the same chance; the released code starts from nearly the true Pendulum graph. The
graph is fitted to the labels before the networks are, with sampled 0-or-1 masks, since a network can undo a
small weight. Its score is a likelihood, since a plain squared error orients edges by their units. The linear
causal layer and the mask layer are one non-linear layer here, and the release's attention is left out.
The encoder gives z and g is subtracted, which has unit Jacobian, so g can be fitted while the encoder rests.
"""

from typing import ClassVar

import networkx
import torch
from pydantic import Field
from torch import Tensor, nn

from crlkit.core.graph import Graph
from crlkit.core.progress import say
from crlkit.methods.base import Batch, Method, Signal, Task, TrainingRows
from crlkit.methods.parts.causal_autoencoder import CausalAutoencoder, LabelledSettings, per_row, with_groups
from crlkit.nn.parent_networks import ParentNetworks
from crlkit.nn.refitting import minimise

GRAPH_BATCH = 128
LEAST_ERROR = 0.003
"""Below this share of variance a better fit earns little, or exact ones would earn without end."""


class CausalVaeSettings(LabelledSettings):
    graph_steps: int = Field(1500, ge=1)
    """Steps that learn the graph from the labels."""
    edge_cost: float = Field(0.02, ge=0)
    """λ, the nats per row that an edge must earn."""


class CausalVae(Method):
    """Codes tied to labelled variables, with a graph learned from the labels."""

    name = "causal-vae"
    needs = frozenset({"labels"})
    identifies = "Each labelled variable, through its labels. Its graph may have reversed or extra edges."
    Settings = CausalVaeSettings
    watched_terms: ClassVar[dict[str, float]] = {"reconstruction": 1.0}

    def __init__(self, task: Task, settings: CausalVaeSettings) -> None:
        super().__init__(task, settings)
        self.model = CausalAutoencoder(task, settings, mechanisms="additive", prior="label")

    @property
    def graph(self) -> Graph:
        """The learned graph."""
        return self.model.graph

    @classmethod
    def signals(cls, settings: CausalVaeSettings, available: frozenset[Signal]) -> frozenset[Signal]:
        return with_groups(cls.needs, available)

    def loss(self, batch: Batch, progress: Tensor) -> dict[str, Tensor]:
        labels, known = self.model.codec.known_codes(batch.labels, batch.known)
        shared, posterior, codes, style = self.model.reconstruct(batch.observations, progress)
        noise = posterior._replace(mean=posterior.mean - self.model.scm.conditionals(codes)[1])
        terms = {
            "labels": known * posterior.divergence(self.model.around(labels)),
            "mechanisms": noise.divergence(),
            "style": self.settings.style_cost * style.divergence(),
        }
        return shared | per_row(terms, self.settings.kl_weight(progress))

    def prepare(self, training: TrainingRows) -> None:
        super().prepare(training)
        values, known = training.labels()
        labelled = known.any(1)
        chances = self._edge_chances(*self.model.codec.known_codes(values[labelled], known[labelled]))
        parents = torch.zeros_like(chances)
        # The penalty is finite, so a cycle may be left. Its least likely edge goes.
        graph = networkx.empty_graph(len(chances), networkx.DiGraph)
        for child, parent in sorted((chances > 0.5).nonzero().tolist(), key=lambda edge: -chances[*edge]):
            if not networkx.has_path(graph, child, parent):
                graph.add_edge(parent, child)
                parents[child, parent] = 1
        self.model.scm.set_parents(parents)
        say(f"Learned the graph: {self.graph}")

    def _edge_chances(self, labels: Tensor, known: Tensor) -> Tensor:
        blocks, count, settings = self.model.codec.blocks, self.task.variable_count, self.settings
        networks = ParentNetworks(blocks, 16).to(labels.device)
        logits = nn.Parameter(torch.zeros_like(self.model.scm.parents))
        allowed = 1 - torch.eye(count, device=labels.device)
        average = torch.eye(count, device=labels.device)[blocks.owner]
        average = average / average.sum(0)

        def loss(progress: float) -> Tensor:
            rows = torch.randint(len(labels), (GRAPH_BATCH,), device=labels.device)
            uniform = torch.rand(count, GRAPH_BATCH, count, device=labels.device)
            soft = (logits[:, None] + uniform.logit(1e-6)).sigmoid()
            mask = (soft + (soft.round() - soft).detach()) * allowed[:, None]
            errors = known[rows] * (labels[rows] - networks(labels[rows], mask)[0, ..., 0]).square()
            error = errors.sum(0) / known[rows].sum(0).clamp(1) @ average
            chances = logits.sigmoid() * allowed
            cycles = chances.matrix_exp().trace() - count
            return (
                0.5 * (error + LEAST_ERROR).log().sum()
                + settings.edge_cost * chances.sum()
                # A heavier penalty would hold down both directions of an edge.
                + 0.01 * 100**progress * cycles.log1p()
            )

        minimise(loss, [logits, *networks.parameters()], settings.graph_steps)
        return logits.sigmoid() * allowed
