"""ICM-VAE (Komanduri, Wu, Chen and Wu, IJCAI 2024).

With labels u, codes z in one block per variable, and pa(i) the parents in a known graph:

    flow    z_i = exp(a_i)·ε_i + b_i                      a, b networks of z_pa(i)
    prior   p(z_i | u) = N(exp(c_i)·u_i + d_i, σ²)        c, d networks of z_pa(i)
    loss    E[−log p(x|z) + β·(log q(ε|x) + log q(z|x) − log p(ε) − log p(z|u))]

The presets minimise just that. docs/icm-vae.md lists how the default departs from it. Chiefly, the encoder
gives z and the flow is fitted to it, the prior is anchored to the labels, and the decoder has parts.
"""

from typing import Any, ClassVar, Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from crlkit.core.errors import CrlkitError
from crlkit.methods.base import Batch, Task, TrainingRows, ramp, redefault
from crlkit.methods.tied import SURVEY_ROWS, TiedCodes, TiedSettings
from crlkit.nn import published
from crlkit.nn.decoders import build_decoder
from crlkit.nn.encoders import build_encoder
from crlkit.nn.flows import CausalFlow, ParentNetworks
from crlkit.nn.gaussians import Gaussian, standard_log_density
from crlkit.nn.labels import LabelCodec
from crlkit.nn.refitting import minimise

REFIT_BATCH = 256
WRONG_LABEL_DISTANCE = 0.3
"""Beyond this many standard deviations, a label pulls less and less: the prior has Student-t tails."""
STYLE_RAMP = (0.25, 0.7)
"""The progress at which style codes join, and that at which they reach their full cost."""


class IcmVaeSettings(TiedSettings):
    batch_size: int = redefault("batch_size", 32)
    optimizer: Literal["adam", "muon"] = redefault("optimizer", "muon")
    tolerance: float = redefault("tolerance", 0.05)
    style_cost: float = Field(4.0, ge=0)
    """The style codes' KL weight, times `variable_dim`. Above 1, a labelled variable is the cheaper code."""
    beta: float = Field(1.0, ge=0)
    """The final weight of everything but reconstruction."""
    anneal: float = Field(0.1, ge=0, le=1)
    """The share of training over which beta rises from 0."""
    anchor: float = Field(10.0, ge=0)
    """The weight that keeps the prior's mean near the label, relative to the label term."""
    mechanisms: Literal["affine", "spline"] = "affine"
    """The form of each mechanism in its noise."""
    objective: Literal["default", "paper"] = "default"
    """With `paper`, the encoder gives the noise and the loss is the paper's."""
    networks: Literal["default", "paper-dense", "paper-convolutional"] = "default"
    """The encoder, decoder and mechanism networks."""


_PAPER = {
    "objective": "paper",
    "variable_dim": 4,
    "style_dim": 0,
    "anneal": 1.0,
    "anchor": 0.0,
    "prior_deviation": 0.1,
    "optimizer": "adam",
    "learning_rate": 1e-3,
    "adam_betas": (0.9, 0.999),
    "schedule": "constant",
}


class IcmVae(TiedCodes):
    """Codes tied to labelled variables, with learned mechanisms and a decoder for counterfactuals."""

    name = "icm-vae"
    needs = frozenset({"labels", "graph"})
    identifies = "Each labelled variable, through its labels, and its mechanism given the graph."
    Settings = IcmVaeSettings
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "paper": _PAPER | {"networks": "paper-dense", "steps": 9000, "batch_size": 64},
        "paper-circuit": _PAPER
        | {"networks": "paper-convolutional", "steps": 35_000, "batch_size": 100, "beta": 0.05},
    }
    watched_terms: ClassVar[dict[str, float]] = {"reconstruction": 1.0, "labels": 0.2}
    settings: IcmVaeSettings
    noise_bank: Tensor

    def __init__(self, task: Task, settings: IcmVaeSettings) -> None:
        super().__init__(task, settings)
        self.codec = LabelCodec(task.variables, settings.variable_dim)
        self.causal, size = self.codec.size, self.codec.size + settings.style_dim
        is_published = settings.networks != "default"
        if (is_published and len(task.shape) != 3) or (
            settings.objective == "paper" and self.codec.categorical
        ):
            raise CrlkitError(
                "The paper's model takes pictures and no categorical variable. Leave out --preset."
            )
        if is_published and task.backbone:
            raise CrlkitError("The paper's networks take no backbone. Leave out --backbone or --preset.")
        if is_published:
            dense = settings.networks == "paper-dense"
            self.encoder = (published.dense_encoder if dense else published.convolutional_encoder)(
                task.shape, 2 * size
            )
            decoder = published.DenseDecoder if dense else published.ConvolutionalDecoder
            self.decoder = decoder(task.shape, [*self.codec.widths, settings.style_dim])
        else:
            self.encoder = build_encoder(task.shape, 2 * size, task.backbone, settings.width)
            self.decoder = build_decoder(task.shape, size, settings.width)
        width, activation = (100, nn.ReLU) if is_published else (64, nn.SiLU)
        self.flow = CausalFlow(self.graph, self.codec, width, activation, settings.mechanisms == "spline")
        self.prior = ParentNetworks(
            self.graph, self.codec, width if is_published else 16, activation, copies=2
        )
        self.register_buffer("noise_bank", torch.zeros(SURVEY_ROWS, size))
        self.register_buffer("stage", torch.tensor(0))

    def prepare(self, training: TrainingRows) -> None:
        self.codec.fit(*training.labels())

    def loss(self, batch: Batch, progress: Tensor) -> dict[str, Tensor]:
        assert batch.labels is not None and batch.known is not None
        settings, causal, style = self.settings, slice(self.causal), slice(self.causal, None)
        posterior = Gaussian.from_output(self.encoder(batch.observations), -7.0)
        drawn = posterior.sample()
        codes = self._codes(drawn)[:, causal]
        labels, known = self.codec(batch.labels), batch.known[:, self.codec.owner]
        centre, entropy = self._prior_mean(codes, labels), posterior.entropy()[:, causal]
        misfit = 0.5 * ((codes - centre) / settings.prior_deviation).square()
        if settings.objective == "paper":
            terms = {
                "labels": known * (misfit - entropy + self.flow.inverse(codes)[1]),
                "mechanisms": -entropy - standard_log_density(drawn[:, causal]),
            }
        else:
            tail = (WRONG_LABEL_DISTANCE / settings.prior_deviation) ** 2
            terms = {
                "labels": known * tail * (misfit / tail).log1p(),
                "posterior": ~known * 0.5 * codes.square() - entropy,
                # Detached, so that the flow follows the codes and cannot bend them.
                "mechanisms": -self.flow.log_density(posterior.mean[:, causal].detach()),
            }
        terms["anchor"] = (
            settings.anchor * known * 0.5 * ((centre - labels) / settings.prior_deviation).square()
        )
        beta = settings.beta * ramp(progress, 0, settings.anneal)
        terms = {name: beta * term for name, term in terms.items()}
        # Style codes join late, to get only what the labelled codes leave. At full cost they would not start.
        cost = settings.style_cost * settings.variable_dim * ramp(progress, *STYLE_RAMP)
        terms["style"] = cost * posterior.divergence()[:, style]
        shown = torch.cat([codes, drawn[:, style] * (progress >= STYLE_RAMP[0])], 1)
        reconstruction = self.decoder.error(shown, batch.observations)
        return {"reconstruction": reconstruction} | {
            name: term.sum() / len(codes) for name, term in terms.items()
        }

    def finish(self, training: TrainingRows) -> None:
        """Refit the flow now that the codes stand still, and keep some noise to sample from."""
        codes = torch.cat([self.encode(batch.observations) for batch in training.batches(64, SURVEY_ROWS)])
        causal, style = codes.tensor_split([self.causal], 1)

        def surprise(_: float) -> Tensor:
            rows = torch.randint(len(causal), (REFIT_BATCH,), device=causal.device)
            return -self.flow.log_density(causal[rows]).sum(1).mean()

        if self.settings.objective == "default":
            # Few rows get few steps, lest the mechanisms learn them by heart.
            minimise(surprise, self.flow.parameters(), self.settings.shortened(len(codes) // 4))
        noise = torch.cat([self.flow.inverse(causal)[0], style], 1)
        self.noise_bank.copy_(noise[torch.arange(SURVEY_ROWS) % len(noise)])

    def encode(self, observations: Tensor) -> Tensor:
        return self._codes(Gaussian.from_output(self.encoder(observations)).mean)

    def decode(self, codes: Tensor) -> Tensor:
        return self.decoder(codes)

    def read_variables(self, codes: Tensor) -> Tensor:
        causal = codes[:, : self.causal]
        log_scale, offset = self._prior_parameters(causal)
        return self.codec.read((causal - offset) * (-log_scale).exp())

    def intervene(self, codes: Tensor, values: Tensor, propagate: bool = True) -> Tensor:
        causal, style = codes.tensor_split([self.causal], 1)
        labels, target = self.codec(values.nan_to_num()), values.isfinite()[:, self.codec.owner]
        affected = self.flow.descendants(target) & propagate
        noise = self.flow.inverse(causal)[0]
        for level in range(self.flow.levels):
            due = self.flow.depth == level
            causal = torch.where(due & affected, self.flow.mechanisms(causal, noise, level), causal)
            causal = torch.where(due & target, self._prior_mean(causal, labels, level), causal)
        return torch.cat([causal, style], 1)

    def sample_codes(self, count: int) -> Tensor:
        """Each variable's noise comes from another training row: true in shape, and independent."""
        source = torch.cat([self.codec.owner, self.codec.owner.new_full((self.settings.style_dim,), -1)])
        rows = torch.randint(SURVEY_ROWS, (count, len(self.task.variables) + 1), device=source.device)
        noise, style = self.noise_bank.gather(0, rows[:, source]).tensor_split([self.causal], 1)
        noise = torch.where(self.codec.is_category, -torch.empty_like(noise).exponential_().log(), noise)
        return torch.cat([self.flow(noise), style], 1)

    def _codes(self, output: Tensor) -> Tensor:
        """What the decoder reads, from a draw or the mean of the posterior."""
        if self.settings.objective == "paper":
            return torch.cat([self.flow(output[:, : self.causal]), output[:, self.causal :]], 1)
        return output

    def _prior_parameters(self, causal: Tensor, level: int | None = None) -> Tensor:
        return self.prior(causal, level).squeeze(-1) * ~self.codec.is_category

    def _prior_mean(self, causal: Tensor, labels: Tensor, level: int | None = None) -> Tensor:
        log_scale, offset = self._prior_parameters(causal, level)
        return log_scale.exp() * labels + offset
