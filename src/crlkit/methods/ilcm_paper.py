"""ILCM's published objective, for `ilcm --objective paper`. As there, it works on an autoencoder's latents h.

    q(I | h, h̃) ∝ exp(a + b·|ẽ_I − e_I| + c·|ẽ_I − e_I|²)           with I = ∅ among the choices
    loss = E_I[ −log p(h, h̃ | e, ẽ) + β·(log q(e, ẽ, I) − log p(e, ẽ, I)) ] + consistency − H(mean q(I))

Outside I, e and ẽ are averaged before decoding. Consistency is the reconstruction error without that.
The phases are the paper's: a β-VAE, then pairs with a flat density for the target, then the solutions.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from crlkit.methods.parts.restarts import Latents, Learner, fit_on_rows
from crlkit.methods.parts.solution import find_ancestors, find_parents
from crlkit.nn.blocks import Blocks
from crlkit.nn.gaussians import Gaussian, standard_log_prob
from crlkit.nn.readout import Readout
from crlkit.nn.scm import LatentScm

BETA, CONSISTENCY, ENTROPY = 0.02, 0.1, 0.1
"""Relative to the squared error in the latents."""
PAIRS_FROM, SOLUTIONS_FROM = 0.15, 0.5


class PairElbo(Learner):
    def __init__(self, inputs: int, size: int, steps: int) -> None:
        super().__init__()
        self.size, self.steps = size, steps
        self.encoder, self.decoder = Readout(inputs, 2 * size, 128), Readout(size, inputs, 128)
        self.solution = LatentScm(Blocks([1] * size), width=32)
        self.evidence = nn.Parameter(torch.tensor([0.0, 1.0, 1.0]))
        self.register_buffer("others", 1 - torch.eye(size), persistent=False)

    def forward(self, latents: Tensor) -> Tensor:
        noise = self._posterior(latents).mean
        log_scale, offset = self.solution.conditionals(noise.reshape(-1, self.size), parents=self._others)
        return ((noise.reshape(-1, self.size) - offset) * (-log_scale).exp()).view(noise.shape)

    def targets(self, pairs: Tensor) -> Tensor:
        return self._target_logits(self._posterior(pairs).mean)[:, 1:].argmax(1)

    def fit(self, training: Latents, validation: Latents) -> float:
        return fit_on_rows(self, self._loss, training.values, validation.values, 2 * self.steps, 0.005, 128)

    def parents(self, training: Latents) -> Tensor:
        pairs = training.values
        targets = functional.one_hot(self.targets(pairs), self.size).bool()
        causes = find_ancestors(self._posterior(pairs[:, 1]).mean, targets, self._others > 0)
        return find_parents(self(pairs[:, 0]), causes)[None]

    def undisturbed(self, training: Latents) -> Tensor:
        return training.values[:, 0]

    @property
    def _others(self) -> Tensor:
        return self.get_buffer("others")

    def _posterior(self, latents: Tensor) -> Gaussian:
        return Gaussian.from_output(self.encoder(latents))

    def _target_logits(self, noise: Tensor) -> Tensor:
        change, (a, b, c) = noise.diff(dim=1)[:, 0].abs(), self.evidence
        return functional.pad(a + b * change + c * change.square(), (1, 0))

    def _loss(self, pairs: Tensor, progress: float) -> Tensor:
        posterior = self._posterior(pairs)
        consistency = (self.decoder(posterior.sample()) - pairs).square().sum((1, 2)).mean()
        if progress < PAIRS_FROM:
            return consistency + BETA * posterior.divergence().sum((1, 2)).mean()
        log_chance = self._target_logits(posterior.mean).log_softmax(1)
        # From here the first axis runs over the choices of I.
        target = functional.pad(1 - self._others, (0, 0, 1, 0))[:, None]
        share = torch.rand_like(posterior.mean[:, 0])
        shared = Gaussian(*(part[:, 0].lerp(part[:, 1], share) for part in posterior))
        common, own = shared.sample(), posterior.sample()
        before, after = (common.lerp(own[:, side], target) for side in (0, 1))
        error = (self.decoder(torch.stack([before, after], 2)) - pairs).square().sum((2, 3))
        entropy = shared.entropy().lerp(posterior.entropy().sum(1), target).sum(2)
        log_prior = standard_log_prob(before).sum(2)
        if progress >= SOLUTIONS_FROM:
            log_set = self.solution.log_prob(after.flatten(0, 1), self._others).view(after.shape)
            log_prior = log_prior + (log_set * target).sum(2)
        else:
            log_prior = log_prior - 2 * target.sum(2)
        chance = log_chance.exp()
        bound = (chance * (error.T + BETA * (log_chance - (entropy + log_prior).T))).sum(1).mean()
        return bound + CONSISTENCY * consistency - ENTROPY * torch.special.entr(chance.mean(0) + 1e-9).sum()
