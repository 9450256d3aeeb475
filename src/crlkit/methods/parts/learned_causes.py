"""The model of the methods that learn dependent variables and their graph without labels.

    observation  --autoencoder-->  h  --unrolling-->  latents (h, u)  --learner-->  variables z
    h ≈ G(z, s), with style s        z_i = f_i(z_pa(i), ε_i)

The autoencoder is trained first, alone, and with room to spare: a tight one tears and drops faint variables.
All else is fitted on its fixed latents, which makes restarts cheap. A method supplies the `Learner`.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from crlkit.core.graph import Graph
from crlkit.core.progress import say
from crlkit.methods.base import Batch, Part, Task, TrainingRows, TrainingStage, redefault
from crlkit.methods.parts.autoencoder import Autoencoder, AutoencoderSettings
from crlkit.methods.parts.restarts import Agreement, Latents, Learner, best_of, fit_on_rows
from crlkit.nn import unrolling
from crlkit.nn.blocks import Blocks
from crlkit.nn.gaussians import Gaussian
from crlkit.nn.linear import linear_networks
from crlkit.nn.monotone import MonotoneMap
from crlkit.nn.readout import Readout
from crlkit.nn.scm import LatentScm

MOST_ROWS, MOST_VALIDATION_ROWS = 32_768, 4096
UNROLLING_STEPS, EMBEDDING_STEPS, MECHANISM_STEPS = 600, 2000, 800
UNROLLED_SCALE = 2.0
STYLE_COST = 0.003
"""The squared error in the latents that a nat of style must save."""
SCALE_ROWS = 12


class LearnedCausesSettings(AutoencoderSettings):
    signal_to_noise: float = redefault("signal_to_noise", 40_000.0, AutoencoderSettings)
    latents: int | None = Field(None, ge=1, le=512)
    """The size of the autoencoder's bottleneck. By default it has room to spare."""
    restarts: int = Field(4, ge=1, le=64)
    """Attempts at the variables on one autoencoder. The lowest validation loss wins."""
    refit_steps: int = Field(1000, ge=1)
    """The steps of each attempt."""
    style_dim: int = Field(4, ge=1, le=512)
    """Free codes for what the variables leave out."""
    objective: Literal["default", "paper"] = "default"
    """With `paper`, each attempt minimises the published loss."""

    @property
    def attempt_steps(self) -> int:
        return self.shortened(self.refit_steps)


class LearnedCauses(Part):
    parents: Tensor
    """(lags + 1, child, parent)."""
    agreements: Tensor
    """(other restarts, variables)."""

    def __init__(
        self,
        task: Task,
        settings: LearnedCausesSettings,
        names: list[str],
        build: Callable[[int], Learner],
        side: Callable[[Batch], Tensor | None] = lambda batch: None,
        lag: int = 0,
        waves: int = 0,
    ) -> None:
        """`build` gets the number of latents. `side` picks what else the learner sees of a batch.

        With `waves`, G also reads sines of the codes. It needs them to follow a curled path closely, which
        pays only where the codes are precise.
        """
        super().__init__()
        self.settings, self.names, self.size, self.side = settings, names, len(names), side
        bottleneck = settings.latents or max(self.size, min(math.prod(task.shape), 4 * self.size + 12))
        # A bottleneck with no room to spare has none to curl in.
        self.bottleneck, self.unrolled = bottleneck, self.size * (bottleneck > self.size)
        self.build = partial(build, bottleneck + self.unrolled)
        is_small = task.shape == (bottleneck,) and task.backbone is None and settings.decoder == "auto"
        networks = linear_networks(bottleneck) if is_small else None
        self.autoencoder = Autoencoder(task, settings, bottleneck, networks=networks)
        self.learner = self.build()
        self.unrolling = Readout(bottleneck, self.size) if self.unrolled else None
        self.scale = MonotoneMap(self.size)
        self.embedding = _Embedding(self.size, settings.style_dim, bottleneck, waves)
        self.scm = LatentScm(Blocks([1] * self.size), form="spline", width=32)
        self.register_buffer("parents", torch.zeros(lag + 1, self.size, self.size, dtype=torch.bool))
        self.register_buffer("agreements", torch.zeros(settings.restarts - 1, self.size))

    @property
    def graph(self) -> Graph:
        return graph_of(self.parents, self.names)

    @property
    def agreement(self) -> Agreement | None:
        return Agreement.of(self.agreements, self.names) if len(self.agreements) else None

    @property
    def code_ranges(self) -> dict[str, tuple[float, float]]:
        ends = self.scale.outputs[:, [0, -1]].tolist()
        return {name: (low, high) for name, (low, high) in zip(self.names, ends, strict=True)}

    def loss(self, batch: Batch, progress: Tensor) -> dict[str, Tensor]:
        """The autoencoder's. The rows of a pair or a clip are much alike, so it takes one of each."""
        observations = batch.observations
        if observations.ndim > len(self.autoencoder.shape) + 1:
            rows = torch.arange(len(observations), device=observations.device)
            observations = observations[rows, rows % observations.shape[1]]
        posterior = self.autoencoder.posterior(observations)
        return {
            "reconstruction": self.autoencoder.nll(posterior.sample(), observations),
            "divergence": self.settings.kl_weight(progress) * posterior.divergence().sum(1).mean(),
        }

    def later_stages(self, training: TrainingRows, validation: TrainingRows) -> Iterator[TrainingStage]:
        """Fit the causal part. It needs the validation rows, but no further pass over the observations."""
        splits = self._encode_split(training, MOST_ROWS), self._encode_split(validation, MOST_VALIDATION_ROWS)
        self._fit_unrolling(splits[0].values)
        fitted, held_out = (Latents(self._unrolled(split.values), split.side) for split in splits)
        learner, agreements = best_of(self.build, self.settings.restarts, fitted, held_out)
        self.learner.load_state_dict(learner.state_dict())
        self.agreements.copy_(agreements)
        self.parents.copy_(self.learner.parents(fitted))
        self._fit_embedding(*(split.values.flatten(0, -2) for split in (fitted, held_out)))
        self._fit_mechanisms(fitted, held_out)
        say(f"Graph over the codes: {self.graph}. {self.agreement or ''}")
        return iter(())

    def encode(self, observations: Tensor) -> Tensor:
        latents = self.latents(observations)
        style = self.embedding.style(latents[:, : self.bottleneck]).mean
        return torch.cat([self.scale(self.learner(latents)), style], 1)

    def latents(self, observations: Tensor) -> Tensor:
        return self._unrolled(self.autoencoder.encode(observations))

    def decode(self, codes: Tensor) -> Tensor:
        return self.autoencoder.decode(self._embed(codes))

    def redrawer(self, observations: Tensor, before: Tensor) -> Callable[[Tensor], Tensor]:
        """What the codes miss of the latents is carried over, as is what the decoder misses."""
        latents, decoder = self.autoencoder.encode(observations), self.autoencoder.decoder
        missed, noise = latents - self._embed(before), decoder.abduct(latents, observations)
        return lambda after: decoder.decode(missed + self._embed(after), noise)

    def propagate(self, codes: Tensor, values: Tensor) -> Tensor:
        causal = self.scm.intervene(codes[:, : self.size], values.isfinite(), lambda *_: values.nan_to_num())
        return torch.cat([causal, codes[:, self.size :]], 1)

    def code_names(self, count: int) -> list[str]:
        return [*self.names, *(f"style.{index}" for index in range(count - self.size))]

    def _embed(self, codes: Tensor) -> Tensor:
        return self.embedding(self.scale.inverse(codes[:, : self.size]), codes[:, self.size :])

    def _unrolled(self, latents: Tensor) -> Tensor:
        return (
            torch.cat([latents, UNROLLED_SCALE * self.unrolling(latents)], -1) if self.unrolling else latents
        )

    def _fit_unrolling(self, latents: Tensor) -> None:
        if (readout := self.unrolling) is None:
            return
        rows = latents.flatten(0, -2).unique(dim=0)
        rows = rows[torch.randperm(len(rows))[: unrolling.MOST_ROWS]]
        rows = torch.cat([rows, unrolling.geodesic_coordinates(rows, self.size)], 1)

        def loss(some: Tensor, _: float) -> Tensor:
            return (readout(some[:, : -self.size]) - some[:, -self.size :]).square().mean()

        fit_on_rows(readout, loss, rows, rows[:1024], self.settings.shortened(UNROLLING_STEPS))

    def _encode_split(self, rows: TrainingRows, limit: int) -> Latents:
        latents, sides = [], []
        for batch in rows.batches(64, limit):
            latents.append(self.autoencoder.encode(batch.observations))
            sides.append(latents[-1][..., :0] if (side := self.side(batch)) is None else side)
        return Latents(torch.cat(latents), torch.cat(sides))

    def _fit_embedding(self, training: Tensor, validation: Tensor) -> None:
        """Also choose each variable's scale, which no theory fixes: equal steps change a picture equally."""
        splits = [
            torch.cat([self.learner(rows), rows[:, : self.bottleneck]], 1) for rows in (training, validation)
        ]
        fit_on_rows(
            self.embedding,
            self.embedding.loss,
            splits[0],
            splits[1],
            self.settings.shortened(EMBEDDING_STEPS),
        )
        codes, style = (
            splits[0][:, : self.size],
            self.embedding.style(splits[0][:SCALE_ROWS, self.size :]).mean,
        )

        def distances(code: int, knots: Tensor) -> Tensor:
            steps = []
            for row, own_style in zip(codes[:SCALE_ROWS], style, strict=True):
                traversal = row.repeat(len(knots), 1)
                traversal[:, code] = knots
                drawn = self.autoencoder.decode(self.embedding(traversal, own_style.expand(len(knots), -1)))
                steps.append(drawn.diff(dim=0).flatten(1).norm(dim=1))
            return torch.stack(steps).mean(0)

        self.scale.fit(codes, distances)

    def _fit_mechanisms(self, training: Latents, validation: Latents) -> None:
        self.scm.set_parents(self.parents[0])
        self.scm.affine.scale_for(self.scm.parents)
        fitted, held_out = (
            self.scale(self.learner(self.learner.undisturbed(s))) for s in (training, validation)
        )
        if self.parents[0].any() and len(fitted):
            held_out = held_out if len(held_out) else fitted
            steps = self.settings.shortened(MECHANISM_STEPS)
            fit_on_rows(self.scm, lambda codes, _: -self.scm.log_prob(codes).mean(), fitted, held_out, steps)


class _Embedding(nn.Module):
    """G: a VAE of the latents, given the variables. The variables are free, so the style says the rest."""

    def __init__(self, size: int, style: int, latents: int, waves: int) -> None:
        super().__init__()
        self.size, self.waves = size, waves
        self.encoder = Readout(latents, 2 * style)
        self.decoder = Readout(size * (1 + 2 * waves) + style, latents, 128)

    def forward(self, codes: Tensor, style: Tensor) -> Tensor:
        phases = (codes[:, :, None] * torch.arange(1, self.waves + 1, device=codes.device) * 2).flatten(1)
        return self.decoder(torch.cat([codes, style, phases.sin() / 4, phases.cos() / 4], 1))

    def style(self, latents: Tensor) -> Gaussian:
        return Gaussian.from_output(self.encoder(latents), 0)

    def loss(self, rows: Tensor, progress: float) -> Tensor:
        """`rows` hold the codes and then the latents. Style is dear at first, lest it repeat the codes."""
        codes, latents = rows[:, : self.size], rows[:, self.size :]
        style, cost = self.style(latents), STYLE_COST ** min(1, progress / 0.8)
        error = (self(codes, style.sample()) - latents).square().sum(1)
        return (error + cost * style.divergence().sum(1)).mean()


def numbered(count: int) -> list[str]:
    return [f"code.{index}" for index in range(count)]


def graph_of(parents: Tensor, names: list[str]) -> Graph:
    """From (lags + 1, child, parent)."""
    edges = parents.nonzero().tolist()
    return Graph.of(names, ((names[parent], names[child], lag) for lag, child, parent in edges))
