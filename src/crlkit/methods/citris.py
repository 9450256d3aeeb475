"""CITRIS and iCITRIS (Lippe, Magliacane, Löwe, Asano, Cohen and Gavves, ICML 2022 and ICLR 2023).

With I_i true in the frames in which variable i was set, and one block of codes for each such variable:

    prior   p(z_t | z_past, I) = Π_i p(z_{t,i} | z_past, z_{t,pa(i)}, I_i)

The paper fits this likelihood with a flow on an autoencoder's latents, which is in `citris_paper`. The
default needs no invertible map. From a linear start, it trains standardised codes e and their prediction μ
from the past. With r = e_t − μ, the terms are

    contrast     the cross-entropy of finding the next frame among others, by the codes that were not set
    targets      the cross-entropy of telling I_i from r_i and e_i
    static       corr(e_{t,i}, e_{t−1,i})²         where i was set, which keeps out the room and the camera
    start        the distance from the linear start, with a weight that fades

An effect within a frame makes e_i the variable's noise. The past then predicts e_i even where it was set, and
the code becomes the linear function of e and the latents that follows e_i and that the past does not predict.
"""

import copy
from functools import partial

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from crlkit.methods.base import Batch, Method, Task, redefault
from crlkit.methods.citris_paper import FlowWithBlocks
from crlkit.methods.parts.learned_causes import LearnedCauses, LearnedCausesSettings, numbered
from crlkit.methods.parts.restarts import Latents, Learner, fit_on_rows
from crlkit.methods.parts.solution import clip_parents, predictable
from crlkit.nn.readout import Readout, best_directions, moment, standardised, with_ridge

CLIPS, NEGATIVES, WIDTH = 384, 64, 0.3
WEIGHTS = {"contrast": 6.0, "targets": 3.0, "static": 3.0, "start": 0.3}
HAS_CAUSES_FROM = 0.2
"""The share of a set code's variance that the past must predict."""
INDEPENDENCE_WEIGHT = 10.0


class CitrisSettings(LearnedCausesSettings):
    refit_steps: int = redefault("refit_steps", 1500, LearnedCausesSettings)
    min_steps: int = redefault("min_steps", 2500)
    instantaneous: bool = True
    """Allow effects within a frame, as iCITRIS does."""
    lag: int = Field(2, ge=1, le=16)
    """How many earlier frames the prior reads, where the clips are long enough."""
    variable_dim: int = Field(1, ge=1, le=16)
    """Codes for each variable. An angle needs 2."""


class Citris(Method):
    """Variables and their graph from video, given which variables were set in each frame."""

    name = "citris"
    needs = frozenset({"order", "targets"})
    identifies = (
        "Each variable that is set in some frames, up to an invertible map, if no two are always set "
        "together. With effects within a frame, a value that is set must not depend on the past."
    )
    Settings = CitrisSettings
    model: LearnedCauses

    def __init__(self, task: Task, settings: CitrisSettings) -> None:
        super().__init__(task, settings)
        lag, width = min(settings.lag, task.frames - 1), settings.variable_dim
        blocks = range(len(task.targets))
        names = [f"code{i}.{j}" for i in blocks for j in range(width)] if width > 1 else numbered(len(blocks))
        learner = FlowWithBlocks if settings.objective == "paper" else PredictableUnlessSet
        owners = [target for target in task.targets for _ in range(width)]
        self.clip_frames = lag + 1
        self.model = LearnedCauses(
            task,
            settings,
            names,
            lambda inputs: learner(inputs, owners, lag, settings.instantaneous, settings.attempt_steps),
            lambda batch: batch.targets,
            lag,
        )

    def loss(self, batch: Batch, progress: Tensor) -> dict[str, Tensor]:
        return self.model.loss(batch, progress)


class PredictableUnlessSet(Learner):
    solution: Tensor
    has_causes: Tensor

    def __init__(self, inputs: int, owners: list[int], lag: int, instantaneous: bool, steps: int) -> None:
        """`owners` are each code's column of the targets."""
        super().__init__()
        self.owners, self.steps, size = owners, steps, len(owners)
        self.instantaneous = instantaneous
        self.noise, self.transition = Readout(inputs, size), Readout(2 * lag * size, size)
        self.odds = nn.Parameter(torch.tensor([-3.0, 1, -1.5, 0])[:, None].repeat(1, size))
        self.register_buffer("solution", functional.pad(torch.eye(size), (0, 0, inputs, 0)))
        self.register_buffer("has_causes", torch.zeros(size, dtype=torch.bool))

    def forward(self, latents: Tensor) -> Tensor:
        return torch.cat([latents, self.noise(latents)], -1) @ self.solution

    def fit(self, training: Latents, validation: Latents) -> float:
        clips, targets = training.values, training.side[:, -1, self.owners]
        start = self._start(clips, targets)
        loss = fit_on_rows(self, partial(self._loss, start), training, validation, self.steps, 0.005, CLIPS)
        if self.instantaneous:
            self._solve(clips, targets)
        return loss

    def parents(self, training: Latents) -> Tensor:
        others = torch.tensor(self.owners)[:, None] != torch.tensor(self.owners)
        candidates = others & self.has_causes.cpu()[:, None]
        return clip_parents(self(training.values), training.side[..., self.owners], candidates)

    def undisturbed(self, training: Latents) -> Tensor:
        return training.values[:, -1][~training.side[:, -1].any(1)]

    def _start(self, clips: Tensor, targets: Tensor) -> nn.Module:
        """For each block, the directions that a linear prediction misses only where it was set."""
        centred = clips - clips.mean((0, 1))
        past, present, weights = centred[:, :-1].flatten(1), centred[:, -1], []
        for code, own in enumerate(targets.T):
            usual = past[~own].T @ present[~own] / max(int((~own).sum()), 1)
            missed = present - past @ torch.linalg.solve(with_ridge(moment(past[~own]), 1e-3), usual)
            cost = moment(missed[~own]) + 0.05 * moment(present)
            place = self.owners[:code].count(self.owners[code])
            weights.append(best_directions(moment(missed[own]), cost)[:, place % len(cost)])
        self.noise.start_at(torch.stack(weights, 1), clips[:, -1])
        nn.init.zeros_(self.transition.linear.weight)
        return copy.deepcopy(self.noise.linear).requires_grad_(False)

    def _loss(self, start: nn.Module, clips: Latents, progress: float) -> Tensor:
        noise, targets = self.noise(clips.values), clips.side[..., self.owners].float()
        noise = standardised(noise, noise[:, -1])
        expected = noise[:, -2] + self.transition(torch.cat([noise[:, :-1], targets[:, :-1]], 1).flatten(1))
        present, was_set, (bias, slope, log_width, bend) = noise[:, -1], targets[:, -1], self.odds
        missed = (present - expected).square()
        odds = bias + slope * (missed * (-2 * log_width).exp()).log1p() + bend * present.square()
        parts = zip(*(rows.split(NEGATIVES) for rows in (present, expected, was_set)), strict=True)
        terms = {
            "contrast": torch.cat([_contrast(*part) for part in parts]).mean(),
            "targets": functional.binary_cross_entropy_with_logits(odds, was_set, reduction="none").mean(0),
            "static": ((present * noise[:, -2] * was_set).sum(0) / was_set.sum(0).clamp(1)).square(),
            "start": (1 - 0.9 * progress) * (present - start(clips.values[:, -1])).square().mean(0),
        }
        return torch.stack([WEIGHTS[name] * term.sum() for name, term in terms.items()]).sum()

    def _solve(self, clips: Tensor, targets: Tensor) -> None:
        noise = self.noise(clips)
        deviation = noise[:, -1].std(0, correction=0).clamp(1e-6)
        features = torch.cat([clips, noise / deviation], -1)
        inputs, quiet = clips.shape[-1], ~targets.any(1)
        steady = moment((features[:, -1] - features[:, -2])[quiet])
        for code, own in enumerate(targets.T):
            if (rows := int(own.sum())) < 4 * features.shape[-1]:
                continue
            spread = moment(features[own, -1] - features[own, -1].mean(0))
            known, place = predictable(features[own, -1], features[own, -2]), inputs + code
            if known[place, place] / spread[place, place] - features.shape[-1] / rows > HAS_CAUSES_FROM:
                cost = with_ridge(spread + INDEPENDENCE_WEIGHT * known + steady, 1e-3)
                weights = torch.linalg.solve(cost, spread[place])
                weights[inputs:] /= deviation
                self.solution[:, code], self.has_causes[code] = weights, True


def _contrast(present: Tensor, expected: Tensor, was_set: Tensor) -> Tensor:
    mismatch = ((expected.T[:, :, None] - present.T[:, None]) / WIDTH).square().log1p()
    log_kernel = -1.5 * (mismatch * (1 - was_set.T[:, :, None])).sum(0)
    return log_kernel.logsumexp(1) - log_kernel.diagonal()
