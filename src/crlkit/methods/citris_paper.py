"""CITRIS-NF's published objective, for `citris --objective paper`.

A flow maps the autoencoder's latents, with some noise added, to as many codes. Each code belongs to the block
of one target or to none, by an assignment ψ that is learned with the Gumbel-softmax.

    loss = −Σ_j log N(z_{t,j} | z_past, I_ψ(j)) − log|det ∂z/∂h| + β·(classifier of the targets)

The classifier must read a block's own target from the block and the past, and no other target. Unlike in the
paper, a block is then cut to its codes that answer its target most, and effects within a frame are left out.
"""

import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn import functional

from crlkit.methods.parts.restarts import Latents, Learner, fit_on_rows
from crlkit.methods.parts.solution import clip_parents
from crlkit.nn.gaussians import Gaussian
from crlkit.nn.layers import mlp
from crlkit.nn.readout import Readout
from crlkit.nn.unmixing import Unmixing

NOISE, CLASSIFIER_WEIGHT = 0.05, 2.0


class FlowWithBlocks(Learner):
    kept: Tensor

    def __init__(self, inputs: int, owners: list[int], lag: int, instantaneous: bool, steps: int) -> None:
        super().__init__()
        self.owners, self.columns, self.steps = owners, sorted(set(owners)), steps
        self.flow, self.prior = Unmixing(inputs, 4), Readout(lag * inputs, 4 * inputs, 128)
        self.classifier = mlp(3 * inputs, 64, len(self.columns))
        self.assignment = nn.Parameter(torch.zeros(inputs, len(self.columns) + 1))
        self.register_buffer("kept", torch.zeros(len(owners), dtype=torch.long))

    def forward(self, latents: Tensor) -> Tensor:
        return self._codes(latents)[0][..., self.kept]

    def fit(self, training: Latents, validation: Latents) -> float:
        loss = fit_on_rows(self, self._loss, training, validation, 2 * self.steps, 0.003)
        surprise = -self._log_probs(self._codes(training.values)[0])[0]
        was_set = training.side[:, -1, self.columns].float()
        answers = (was_set / was_set.sum(0).clamp(1)).T @ surprise - surprise.mean(0)
        ranked = (answers * self.assignment.softmax(1).T[:-1]).argsort(1, descending=True)
        self.kept.copy_(ranked.repeat(1, len(self.owners))[:, : len(self.owners) // len(ranked)].flatten())
        return loss

    def parents(self, training: Latents) -> Tensor:
        none = torch.zeros(len(self.owners), len(self.owners), dtype=torch.bool)
        return clip_parents(self(training.values), training.side[..., self.owners], none)

    def undisturbed(self, training: Latents) -> Tensor:
        return training.values[:, -1]

    def _codes(self, latents: Tensor) -> tuple[Tensor, Tensor]:
        codes, log_det = self.flow(latents.flatten(0, -2))
        return codes.view(latents.shape), log_det.view(latents.shape[:-1])

    def _log_probs(self, codes: Tensor) -> tuple[Tensor, Tensor]:
        """Of each code of the last frame, if it was not set and if it was."""
        usual, fresh = (
            Gaussian.from_output(half, 0) for half in self.prior(codes[:, :-1].flatten(1)).chunk(2, 1)
        )
        return usual.log_prob(codes[:, -1] - codes[:, -2]), fresh.log_prob(codes[:, -1])

    def _loss(self, clips: Latents, _: float) -> Tensor:
        codes, log_det = self._codes(clips.values + NOISE * torch.randn_like(clips.values))
        was_set, (usual, fresh) = clips.side[:, -1, self.columns].float(), self._log_probs(codes)
        nll = -usual.lerp(fresh, was_set @ self.assignment.softmax(1).T[:-1]).sum(1) - log_det[:, -1]
        blocks = functional.gumbel_softmax(self.assignment, hard=True).T[:, None]
        inputs = torch.cat(torch.broadcast_tensors(codes[:, -2], codes[:, -1] * blocks, blocks), 2)
        # The classifier learns every target. The codes then try to leave it only the marginal of the others.
        read = functional.binary_cross_entropy_with_logits
        learning = read(self.classifier(inputs.detach()), was_set.expand(len(blocks), -1, -1))
        own = torch.eye(len(blocks), len(self.columns), device=codes.device)[:, None]
        frozen = {name: weight.detach() for name, weight in self.classifier.named_parameters()}
        hiding = read(functional_call(self.classifier, frozen, inputs), was_set.mean(0).lerp(was_set, own))
        return nll.mean() + learning + CLASSIFIER_WEIGHT * len(blocks) * hiding
