"""ILCM, the implicit latent causal model (Brehmer, de Haan, Lippe and Cohen, NeurIPS 2022).

Both pictures of a pair are encoded to noise, e and ẽ, which differ in the unknown target I alone:

    prior   p(ẽ | e) = Σ_I p(I) · Π_{i≠I} δ(ẽ_i − e_i) · p(z̃_I)·|∂z̃_I/∂ẽ_I|,    z_i = s_i(e_i; e_ancestors)

The paper maximises an ELBO of this model, which is in `ilcm_paper`. The default fits it in steps:

1. Pairs with one target change the latents within one subspace. Clusters of them give a linear start.
2. e minimises −log( K(e, ẽ) / Σ_ẽ' K(e, ẽ') ), with K = Σ_I Π_{i≠I} 1 / (1 + (ẽ_i − e_i)²/σ²). Here ẽ' runs
   over the batch, and σ shrinks. This needs no decoder. The target is then I = argmax |ẽ − e|.
3. z_i is the smoothest function of the latents that is new in its own pairs, and that only they and those of
   its ancestors change.
4. The solution flow removes what is left of its dependence on them where it was set.
"""

import copy

import torch
from torch import Tensor
from torch.nn import functional

from crlkit.methods.base import Batch, Method, Task
from crlkit.methods.ilcm_paper import PairElbo
from crlkit.methods.parts.autoencoder import CodeSettings
from crlkit.methods.parts.learned_causes import LearnedCauses, LearnedCausesSettings, numbered
from crlkit.methods.parts.restarts import Latents, Learner, fit_on_rows
from crlkit.methods.parts.solution import Marked, Solution, find_ancestors, find_parents, predictable
from crlkit.nn.readout import Readout, best_directions, moment, standardised, whitening
from crlkit.nn.subspaces import DirectionMixture
from crlkit.nn.unrolling import nearest, roughness, smoothest_direction

PAIRS = 128
WIDTHS = (0.5, 0.1)
"""σ at the start and at the end, in deviations of the noise."""
CLEAR_CHANGE = 0.3
"""A change of the noise that is large enough to name the target."""
WORTHWHILE = 0.05
"""The fall of the validation loss after which another code is started again."""
CHANGE_WEIGHT, STATIC_WEIGHT = 0.3, 0.05
INDEPENDENCE_WEIGHT, INVARIANCE_WEIGHT, SMOOTHNESS_WEIGHT = 10.0, 10.0, 0.3


class IlcmSettings(LearnedCausesSettings, CodeSettings):
    pass


class Ilcm(Method):
    """Variables and their graph from pairs before and after an intervention, with unknown targets."""

    name = "ilcm"
    needs = frozenset({"pairs"})
    identifies = (
        "Each variable up to order and a monotone map, and the graph, if a pair shares its noise, one "
        "continuous variable is set in it, each is set in some pairs, and every effect has noise of its own."
    )
    Settings = IlcmSettings
    model: LearnedCauses

    def __init__(self, task: Task, settings: IlcmSettings) -> None:
        super().__init__(task, settings)
        size = settings.codes or task.variable_count
        learner = PairElbo if settings.objective == "paper" else PairContrast
        self.model = LearnedCauses(
            task,
            settings,
            numbered(size),
            lambda inputs: learner(inputs, size, settings.attempt_steps),
            waves=8,
        )

    def loss(self, batch: Batch, progress: Tensor) -> dict[str, Tensor]:
        return self.model.loss(batch, progress)

    def infer_targets(self, before: Tensor, after: Tensor) -> Tensor:
        learner = self.model.learner
        assert isinstance(learner, PairContrast | PairElbo)
        return learner.targets(torch.stack([self.model.latents(before), self.model.latents(after)], 1))


class PairContrast(Learner):
    whitening: Tensor
    noise_deviation: Tensor

    def __init__(self, inputs: int, size: int, steps: int) -> None:
        super().__init__()
        self.size, self.steps = size, steps
        self.noise, self.values, self.solution = Readout(inputs, size), Readout(inputs, size), Solution(size)
        self.directions = DirectionMixture(size, inputs)
        self.register_buffer("whitening", torch.eye(inputs))
        self.register_buffer("noise_deviation", torch.ones(size))

    def forward(self, latents: Tensor) -> Tensor:
        return self.solution(self.values(latents @ self.whitening))

    def targets(self, pairs: Tensor) -> Tensor:
        """The noise that changes most. Where none stands out, the direction of the change decides."""
        whitened = pairs @ self.whitening
        change = (self.noise(whitened).diff(dim=1)[:, 0] / self.noise_deviation).abs()
        largest, target = change.max(1)
        is_clear = (largest > CLEAR_CHANGE) & (largest > change.sum(1) / 2)
        return torch.where(is_clear, target, self.directions(whitened.diff(dim=1)[:, 0]))

    def _targets(self, pairs: Tensor) -> Tensor:
        return (self.noise(pairs).diff(dim=1)[:, 0] / self.noise_deviation).abs().argmax(1)

    def fit(self, training: Latents, validation: Latents) -> float:
        # Whitened latents show a faint variable as clearly as a striking one.
        self.whitening.copy_(whitening(training.values[:, 0]))
        pairs, held_out = training.values @ self.whitening, validation.values @ self.whitening
        rough = self.whitening.T @ roughness(training.values[:, 0]) @ self.whitening
        self.directions.fit(change := pairs[:, 1] - pairs[:, 0])
        self._start_noise(pairs, self.directions(change), rough)
        loss = self._fit_noise(pairs, held_out)
        for _ in range(self.size - 1):
            kept = copy.deepcopy(self.state_dict())
            self._start_noise(pairs, self._regrouped(pairs), rough)
            earlier, loss = loss, self._fit_noise(pairs, held_out)
            if loss > earlier:
                self.load_state_dict(kept)
            if (loss := min(loss, earlier)) > earlier - WORTHWHILE:
                break
        self.directions.fit(change, self._targets(pairs))
        others = ~torch.eye(self.size, dtype=torch.bool)
        causes = find_ancestors(*self._after(self.noise, pairs), others)
        self._fit_values(pairs, causes, rough)
        splits = (self._after(self.values, split) for split in (pairs, held_out))
        self.solution.fit(causes, next(splits), next(splits), self.steps)
        return loss

    def parents(self, training: Latents) -> Tensor:
        return find_parents(self(self.undisturbed(training)), self.solution.ancestors)[None]

    def undisturbed(self, training: Latents) -> Tensor:
        return training.values[:, 0]

    def _start_noise(self, pairs: Tensor, cluster: Tensor, rough: Tensor) -> None:
        """For each cluster, the smooth direction that it changes and that the other clusters do not."""
        before, change = pairs[:, 0], pairs[:, 1] - pairs[:, 0]
        cost = rough + STATIC_WEIGHT * moment(before - before.mean(0))
        clusters = functional.one_hot(cluster, self.size).bool()
        found = [
            best_directions(moment(change[own]), moment(change[~own]) + cost)[:, 0] for own in clusters.T
        ]
        self.noise.start_at(torch.stack(found, 1), before)

    def _fit_noise(self, training: Tensor, validation: Tensor) -> float:
        loss = fit_on_rows(self.noise, self._contrast, training, validation, self.steps, 0.005, PAIRS)
        self.noise_deviation.copy_(self.noise(training[:, 0]).std(0, correction=0).clamp(1e-6))
        return loss

    def _regrouped(self, pairs: Tensor) -> Tensor:
        """Descent can leave two codes on one variable, and none on a faint one. So the code with the fewest
        pairs gives them up. The code with the most gives it those whose change the codes explain least."""
        noise, size = self.noise(pairs), self.size
        noise, decoder = standardised(noise, noise[:, 0]), Readout(size, pairs.shape[2], 128).to(pairs.device)
        rows, change = torch.cat([noise, pairs], 2), noise.diff(dim=1)[:, 0].abs()

        def missed(some: Tensor) -> Tensor:
            return some[..., size:] - decoder(some[..., :size])

        fit_on_rows(
            decoder, lambda some, _: missed(some).square().mean(), rows, rows[:512], self.steps, batch=64
        )
        counts = change.argmax(1).bincount(minlength=size)
        left, spare, crowded = missed(rows).diff(dim=1)[:, 0], counts.argmin(), counts.argmax()
        cluster = change.index_fill(1, spare, -1).argmax(1)
        own = cluster == crowded
        unexplained = (left @ best_directions(moment(left[own]), moment(left[~own]))[:, 0]).abs()
        return torch.where(own & (unexplained > unexplained[own].median()), spare, cluster)

    def _contrast(self, pairs: Tensor, progress: float) -> Tensor:
        noise = self.noise(pairs)
        before, after = standardised(noise, noise[:, 0]).unbind(1)
        width, losses = WIDTHS[0] * (WIDTHS[1] / WIDTHS[0]) ** progress, []
        for first, second in zip(before.split(PAIRS), after.split(PAIRS), strict=True):
            mismatch = 1 + ((first.T[:, :, None] - second.T[:, None]) / width).square()
            log_kernel = mismatch.sum(0).log() - mismatch.log().sum(0)
            losses.append(log_kernel.logsumexp(1) - log_kernel.diagonal())
        # Codes that follow something which seldom changes, such as the camera, would tell pairs apart too.
        change = (after - before).square().amax(1).clamp(max=1)
        return torch.cat(losses).mean() - CHANGE_WEIGHT * (change + 0.05).log().mean()

    def _fit_values(self, pairs: Tensor, causes: Tensor, rough: Tensor) -> None:
        noise, targets = self.noise(pairs), self._after(self.noise, pairs)[1]
        unmoved = ~targets & ~causes.T[targets.int().argmax(1)]
        change, weights = pairs[:, 1] - pairs[:, 0], []
        for own, still in zip(targets.T, unmoved.T, strict=True):
            known = predictable(pairs[own, 1], torch.cat([pairs[own, 0], noise[own, 0]], 1)).nan_to_num()
            cost = INDEPENDENCE_WEIGHT * known + INVARIANCE_WEIGHT * moment(change[still])
            weights.append(smoothest_direction(moment(change[own]), cost, rough))
        self.values.start_at(torch.stack(weights, 1), pairs[:, 0])
        # Invariance alone would flatten a code in places. Smoothness cannot tell an effect from its causes,
        # so it applies only where there are none.
        near = pairs[nearest(pairs[:, 0], 3)[1][:, -1], :1]
        triples = torch.cat([pairs, near], 1)
        start = self.values(triples)
        smoothing = SMOOTHNESS_WEIGHT * ~causes.any(1) / ((start[:, 2] - start[:, 0]).square().mean(0) + 1e-6)

        def loss(rows: Tensor, _: float) -> Tensor:
            values = self.values(triples[rows])
            values = standardised(values, values[:, 0])
            moved, stepped = (values[:, 1:] - values[:, :1]).square().unbind(1)
            drift = (values - start[rows])[:, :2].square().mean(1)
            terms = INVARIANCE_WEIGHT * (moved + 1e-3).sqrt() * unmoved[rows] + smoothing * stepped + drift
            return terms.mean(0).sum()

        rows = torch.arange(len(pairs), device=pairs.device)
        fit_on_rows(self.values, loss, rows, rows[:1024], self.steps // 2, 0.005)

    def _after(self, readout: Readout, pairs: Tensor) -> Marked:
        return readout(pairs[:, 1]), functional.one_hot(self._targets(pairs), self.size).bool()
