"""The model of ICM-VAE, CausalVAE and SCM-VAE: one block of codes per labelled variable, then the style."""

import math
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any, NamedTuple

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from crlkit.core.errors import CrlkitError
from crlkit.core.graph import Graph
from crlkit.methods.base import Batch, Part, Signal, Task, TrainingRows, TrainingStage, ramp
from crlkit.methods.parts.autoencoder import Autoencoder, AutoencoderSettings
from crlkit.methods.parts.decoder_parts import SURVEY_ROWS, split_decoder
from crlkit.methods.parts.detours import Detours
from crlkit.methods.parts.generator import Generator
from crlkit.nn.decoders import Decoder
from crlkit.nn.decoders.patch import PatchDecoder
from crlkit.nn.gaussians import Gaussian
from crlkit.nn.histogram import HistogramReader, histograms
from crlkit.nn.label_prior import LabelPrior, PriorForm
from crlkit.nn.labels import LabelScale
from crlkit.nn.scm import Assign, Form, LatentScm

CODES_READY = 0.85
"""The progress from which the encoder can stand in for labels."""
WRONG_LABEL_DISTANCE = 0.3
"""Beyond this many standard deviations, a label pulls less and less: the prior has Student-t tails."""
OWN_EDITS_RAMP, LATE_RAMP = (0.2, 0.6), (0.97, 1.0)
"""Without all labels the decoder gets its parts late, and its edits until then would mislead the encoder."""


class LabelledSettings(AutoencoderSettings):
    variable_dim: int = Field(1, ge=1, le=64)
    """Codes for each continuous variable."""
    style_dim: int = Field(4, ge=0, le=512)
    """Free codes for what the labels do not describe."""
    style_cost: float = Field(8.0, ge=0)
    """The weight of the style codes' KL term. Above 1, a labelled code is the cheaper way to say a thing."""
    prior_deviation: float = Field(0.03, gt=0)
    """σ of the prior around each standardised label."""
    own_edits: float = Field(0.25, ge=0, le=4)
    """Pictures with independently set variables that the decoder draws for the encoder, per real picture."""
    decoder_parts: bool = True
    """Keep a patch from being drawn from both an effect and the causes that determine it."""


class Encoded(NamedTuple):
    terms: dict[str, Tensor]
    """`reconstruction`, which is −log p(x|z), and `own_edits`."""
    posterior: Gaussian
    """Over the variables' codes, or over their noise if that is what the encoder gives."""
    codes: Tensor
    """The variables' codes in a sample of the posterior."""
    style: Gaussian


class CausalAutoencoder(Part):
    """An autoencoder, a label scale, a latent SCM, and the prior that ties the codes to the labels."""

    stage: Tensor
    """How many of the two occasions for choosing the decoder's parts have passed."""
    has_all_labels: Tensor
    noise_bank: Tensor
    """The noise and style of some training rows, to sample from."""

    def __init__(
        self,
        task: Task,
        settings: LabelledSettings,
        mechanisms: Form,
        prior: PriorForm,
        encodes_noise: bool = False,
        networks: tuple[nn.Module, Decoder] | None = None,
        widths: tuple[int, int] = (64, 16),
        activation: Callable[[], nn.Module] = nn.SiLU,
    ) -> None:
        """`widths` and `activation` are those of the mechanisms' and the prior's networks."""
        super().__init__()
        self.settings, self.encodes_noise = settings, encodes_noise
        is_dependent = task.graph is None or bool(task.graph.edges)
        self.edits_itself = (
            settings.own_edits > 0 and is_dependent and len(task.shape) == 3 and not encodes_noise
        )
        self.codec = LabelScale(task.variables, settings.variable_dim)
        self.autoencoder = Autoencoder(task, settings, self.codec.size, settings.style_dim, networks)
        self.scm = LatentScm(self.codec.blocks, task.graph, mechanisms, widths[0], activation)
        self.prior = LabelPrior(self.scm, prior, widths[1], activation)
        self.generator = Generator(task.shape, self.codec.size, settings)
        self.histogram = HistogramReader(task.shape[0], self.codec.size) if len(task.shape) == 3 else None
        self.detours = Detours(self.codec.blocks)
        self.register_buffer("has_all_labels", torch.tensor(True))
        self.register_buffer("stage", torch.tensor(0))
        rows = 0 if self.scm.is_additive else SURVEY_ROWS
        self.register_buffer("noise_bank", torch.zeros(rows, self.codec.size + settings.style_dim))

    @property
    def graph(self) -> Graph:
        return self.scm.graph([variable.name for variable in self.codec.variables])

    def reconstruct(
        self, observations: Tensor, progress: Tensor, with_style: Tensor | bool = True, sample: bool = True
    ) -> Encoded:
        posterior = self.autoencoder.posterior(observations)
        causal, style = self._split(self._codes(posterior.sample() if sample else posterior.mean))
        shown = torch.cat([causal, style * with_style], 1)
        terms = {"reconstruction": self.autoencoder.nll(shown, observations)}
        if self.edits_itself:
            weight = ramp(progress, *OWN_EDITS_RAMP).where(self.has_all_labels, ramp(progress, *LATE_RAMP))
            terms["own_edits"] = weight * self._own_edits_loss(shown.detach())
        means, log_variances = map(self._split, posterior)
        return Encoded(
            terms, Gaussian(means[0], log_variances[0]), causal, Gaussian(means[1], log_variances[1])
        )

    def label_nll(self, codes: Tensor, centre: Tensor) -> Tensor:
        """Per code, with Student-t tails, so that a wrong label cannot drag its code along."""
        tail = WRONG_LABEL_DISTANCE**2
        return tail / self.settings.prior_deviation**2 * (0.5 * (codes - centre).square() / tail).log1p()

    def around(self, centre: Tensor) -> Gaussian:
        """The prior over the codes with this mean."""
        return Gaussian(centre, 2 * torch.full_like(centre, self.settings.prior_deviation).log())

    def encode(self, observations: Tensor) -> Tensor:
        causal, style = self._split(self._codes(self.autoencoder.encode(observations)))
        return torch.cat([self.histogram(observations, causal) if self.histogram else causal, style], 1)

    def decode(self, codes: Tensor) -> Tensor:
        return self.autoencoder.decode(codes)

    def code_names(self, count: int) -> list[str]:
        return self.codec.code_names(count)

    def read_variables(self, codes: Tensor) -> Tensor:
        return self.codec.read(self.prior.inverse(self._split(codes)[0], self.scm.parents))

    def intervene(self, codes: Tensor, values: Tensor, propagate: bool = True) -> Tensor:
        causal, style = self._split(codes)
        return torch.cat([self.scm.intervene(causal, *self._setting(values), propagate), style], 1)

    def redrawer(self, observations: Tensor, before: Tensor) -> Callable[[Tensor], Tensor]:
        if (editor := self.generator.editor) is None:
            decoder = self.autoencoder.decoder
            return partial(decoder.decode, noise=decoder.abduct(before, observations))

        @cache
        def noise_of(*rows: int) -> Any:
            old = self._split(before[[*rows]])[0]
            return editor.abduct(self._condition(old), observations[[*rows]])

        def redraw(after: Tensor) -> Tensor:
            edited, changed = observations.clone(), (before != after).any(1).nonzero()[:, 0]
            for rows in changed.split(self.generator.batch_rows()) if len(changed) else ():
                old, new = self._split(before[rows])[0], self._split(after[rows])[0]
                paint = partial(self._paint, editor, noise_of(*rows.tolist()))
                edited[rows] = self.detours.draw(self.scm, old, new, paint, self._region)
            return edited

        return redraw

    def sample_codes(self, values: Tensor) -> Tensor:
        """Each variable's noise comes from another training row: true in shape, and independent."""
        if not len(self.noise_bank):
            raise CrlkitError("Additive mechanisms cannot draw samples. Train icm-vae for that.")
        noise, style = self._split(self._shuffled(self.noise_bank, len(values)))
        noise = torch.where(
            self.codec.blocks.is_category, -torch.empty_like(noise).exponential_().log(), noise
        )
        return torch.cat([self.scm(noise, *self._setting(values)), style], 1)

    def draw(self, codes: Tensor) -> Tensor:
        if (decoder := self.generator.decoder) is None:
            return self.autoencoder.decoder.decode(codes)
        pictures = []
        for causal in self._split(codes)[0].split(self.generator.batch_rows()):
            # Under an intervention the codes may ask for what only a detour can draw.
            usual = self.detours.usual(self.scm, causal)
            drawn = decoder.decode(self._condition(usual)).clamp(0, 1)
            pictures.append(self.redrawer(drawn, usual)(causal))
        return torch.cat(pictures)

    def prepare(self, training: TrainingRows) -> None:
        self.codec.fit(*training.labels())
        self.has_all_labels.copy_(training.labels()[1].all())
        super().prepare(training)

    def revise(self, training: TrainingRows, progress: float) -> None:
        """Split the decoder into parts: at once from the labels, and again later if they do not tell all."""
        decoder, stage = self.autoencoder.decoder, 1 + (progress >= CODES_READY)
        if self.settings.decoder_parts and isinstance(decoder, PatchDecoder) and self.stage < stage:
            self.stage.fill_(stage)
            split_decoder(decoder, self.graph, self.codec, training, self.encode if stage == 2 else None)

    def later_stages(self, training: TrainingRows, validation: TrainingRows) -> Iterator[TrainingStage]:
        """A generative decoder, for pictures that hold much that the codes leave out."""
        complete = bool(self.has_all_labels and validation.labels()[1].all())

        def conditions(batch: Batch) -> Tensor:
            """The labels, and the encoder's readings where they are missing."""
            labels, known = self.codec.known_codes(batch.labels, batch.known)
            if not complete:
                with torch.no_grad():
                    read = self._condition(self._split(self.encode(batch.observations.flatten(0, -4)))[0])
                labels = labels.where(known, read.view(labels.shape))
            return self.detours.hidden(labels)

        if not self.generator.networks:
            if self.encodes_noise or not self.generator.is_needed(
                lambda pictures: self.decode(self.encode(pictures)), training, validation
            ):
                return
            if self.histogram:
                self.histogram.fit(*self._histograms(training)[:3])
                self.histogram.weigh(*self._histograms(validation))
            codes = torch.cat([*map(conditions, training.batches(64, SURVEY_ROWS))])
            self.detours.fit(self.scm, codes, self._region)
        yield from self.generator.stages(training, validation, conditions)

    def survey(self, training: TrainingRows) -> tuple[Tensor, Tensor]:
        """The variables' codes and the style of some training rows."""
        batches = training.batches(64, SURVEY_ROWS)
        return self._split(torch.cat([self.encode(batch.observations) for batch in batches]))

    def keep_noise(self, causal: Tensor, style: Tensor) -> None:
        noise = torch.cat([self.scm.inverse(causal)[0], style], 1)
        self.noise_bank.copy_(noise[torch.arange(SURVEY_ROWS) % len(noise)])

    def _own_edits_loss(self, codes: Tensor) -> Tensor:
        """In the data an effect can be read from its causes. In these pictures only its own look tells it."""
        wanted = self._shuffled(codes, math.ceil(self.settings.own_edits * len(codes)))
        with torch.no_grad():
            pictures = self.decode(wanted)
        read = self.autoencoder.posterior(pictures).mean
        return self.label_nll(self._split(read)[0], self._split(wanted)[0]).sum() / len(codes)

    def _shuffled(self, codes: Tensor, count: int) -> Tensor:
        """Rows in which each variable, and the style, comes from another row."""
        source = functional.pad(self.codec.blocks.owner, (0, self.settings.style_dim), value=-1)
        rows = torch.randint(len(codes), (count, len(self.codec.variables) + 1), device=codes.device)
        return codes.gather(0, rows[:, source])

    def _histograms(self, rows: TrainingRows) -> list[Tensor]:
        """Of some rows: the histograms, the labels, their mask, and the encoder's codes."""
        parts = []
        for batch in rows.batches(64, 4 * SURVEY_ROWS):
            pictures, labels = batch.observations, self.codec.known_codes(batch.labels, batch.known)
            parts.append((histograms(pictures), *labels, self._split(self.encode(pictures))[0]))
        return [torch.cat(part) for part in zip(*parts, strict=True)]

    def _condition(self, causal: Tensor) -> Tensor:
        """What a generative decoder reads: the labels that these codes stand for."""
        return self.detours.hidden(
            self.codec(self.codec.values(self.prior.inverse(causal, self.scm.parents)))
        )

    def _region(self, variable: int) -> Tensor | None:
        """The pixels that the direct decoder draws from a variable."""
        decoder, code = self.autoencoder.decoder, self.codec.blocks.slices[variable].start
        return decoder.region(code) if isinstance(decoder, PatchDecoder) else None

    def _paint(self, decoder: Decoder, noise: Any, causal: Tensor) -> Tensor:
        return decoder.decode(self._condition(causal), noise).clamp(0, 1)

    def _setting(self, values: Tensor) -> tuple[Tensor, Assign]:
        labels = self.codec(values.nan_to_num())
        return values.isfinite(), lambda codes, chosen: self.prior(labels, codes, self.scm.parents, chosen)

    def _codes(self, encoded: Tensor) -> Tensor:
        causal, style = self._split(encoded)
        return torch.cat([self.scm(causal), style], 1) if self.encodes_noise else encoded

    def _split(self, codes: Tensor) -> tuple[Tensor, Tensor]:
        return codes[:, : self.codec.size], codes[:, self.codec.size :]


def with_groups(needs: frozenset[Signal], available: frozenset[Signal]) -> frozenset[Signal]:
    """Pictures of one subject under other labels are real counterfactuals, which a decoder can learn from."""
    return needs | (available & {"groups"})


def per_row(terms: dict[str, Tensor], weight: Tensor | float) -> dict[str, Tensor]:
    """Each (rows, codes) term, summed over the codes and averaged over the rows."""
    return {name: weight * term.sum() / len(term) for name, term in terms.items()}
