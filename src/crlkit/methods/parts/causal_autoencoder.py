"""The model of ICM-VAE, CausalVAE and SCM-VAE: one block of codes per labelled variable, then the style."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from crlkit.core.errors import CrlkitError
from crlkit.core.graph import Graph
from crlkit.methods.base import Part, Task, TrainingRows
from crlkit.methods.parts.autoencoder import Autoencoder, AutoencoderSettings
from crlkit.nn.decoders import Decoder
from crlkit.nn.decoders.patch import PatchDecoder
from crlkit.nn.gaussians import Gaussian
from crlkit.nn.label_prior import LabelPrior, PriorForm
from crlkit.nn.labels import LabelScale
from crlkit.nn.patch_inputs import choose_parts
from crlkit.nn.scm import Assign, Form, LatentScm

SURVEY_ROWS = 2048
CODES_READY = 0.85
"""The progress from which the encoder can stand in for labels."""
IDLE_BELOW = 0.1
"""A style code with less variance than this says nothing."""


class LabelledSettings(AutoencoderSettings):
    variable_dim: int = Field(1, ge=1, le=64)
    """Codes for each continuous variable."""
    style_dim: int = Field(4, ge=0, le=512)
    """Free codes for what the labels do not describe."""
    style_cost: float = Field(8.0, ge=0)
    """The weight of the style codes' KL term. Above 1, a labelled code is the cheaper way to say a thing."""
    prior_deviation: float = Field(0.03, gt=0)
    """σ of the prior around each standardised label."""
    decoder_parts: bool = True
    """Keep a patch from being drawn from both an effect and the causes that determine it."""


class Encoded(NamedTuple):
    reconstruction: Tensor
    """−log p(x|z)."""
    posterior: Gaussian
    """Over the variables' codes, or over their noise if that is what the encoder gives."""
    codes: Tensor
    """The variables' codes in a sample of the posterior."""
    style: Gaussian


class CausalAutoencoder(Part):
    """An autoencoder, a label scale, a latent SCM, and the prior that ties the codes to the labels."""

    stage: Tensor
    """How many of the two occasions for choosing the decoder's parts have passed."""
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
        self.codec = LabelScale(task.variables, settings.variable_dim)
        self.autoencoder = Autoencoder(task, settings, self.codec.size, settings.style_dim, networks)
        self.scm = LatentScm(self.codec.blocks, task.graph, mechanisms, widths[0], activation)
        self.prior = LabelPrior(self.scm, prior, widths[1], activation)
        self.register_buffer("stage", torch.tensor(0))
        rows = 0 if self.scm.is_additive else SURVEY_ROWS
        self.register_buffer("noise_bank", torch.zeros(rows, self.codec.size + settings.style_dim))

    @property
    def graph(self) -> Graph:
        return self.scm.graph([variable.name for variable in self.codec.variables])

    def reconstruct(
        self, observations: Tensor, with_style: Tensor | bool = True, sample: bool = True
    ) -> Encoded:
        posterior = self.autoencoder.posterior(observations)
        causal, style = self._split(self._codes(posterior.sample() if sample else posterior.mean))
        reconstruction = self.autoencoder.nll(torch.cat([causal, style * with_style], 1), observations)
        means, log_variances = map(self._split, posterior)
        return Encoded(
            reconstruction, Gaussian(means[0], log_variances[0]), causal, Gaussian(means[1], log_variances[1])
        )

    def around(self, centre: Tensor) -> Gaussian:
        """The prior over the codes with this mean."""
        return Gaussian(centre, 2 * torch.full_like(centre, self.settings.prior_deviation).log())

    def encode(self, observations: Tensor) -> Tensor:
        return self._codes(self.autoencoder.encode(observations))

    def decode(self, codes: Tensor) -> Tensor:
        return self.autoencoder.decode(codes)

    def code_names(self, count: int) -> list[str]:
        return self.codec.code_names(count)

    def read_variables(self, codes: Tensor) -> Tensor:
        return self.codec.read(self.prior.inverse(self._split(codes)[0], self.scm.parents))

    def intervene(self, codes: Tensor, values: Tensor, propagate: bool = True) -> Tensor:
        causal, style = self._split(codes)
        return torch.cat([self.scm.intervene(causal, *self._setting(values), propagate), style], 1)

    def redraw(self, observations: Tensor, before: Tensor, after: Tensor) -> Tensor:
        decoder = self.autoencoder.decoder
        return decoder.decode(after, decoder.abduct(before, observations))

    def sample_codes(self, values: Tensor) -> Tensor:
        """Each variable's noise comes from another training row: true in shape, and independent."""
        if not len(self.noise_bank):
            raise CrlkitError("Additive mechanisms cannot draw samples. Train icm-vae for that.")
        blocks = self.codec.blocks
        source = functional.pad(blocks.owner, (0, self.settings.style_dim), value=-1)
        rows = torch.randint(SURVEY_ROWS, (len(values), len(blocks.widths) + 1), device=source.device)
        noise, style = self._split(self.noise_bank.gather(0, rows[:, source]))
        noise = torch.where(blocks.is_category, -torch.empty_like(noise).exponential_().log(), noise)
        return torch.cat([self.scm(noise, *self._setting(values)), style], 1)

    def draw(self, codes: Tensor) -> Tensor:
        return self.autoencoder.decoder.decode(codes)

    def prepare(self, training: TrainingRows) -> None:
        self.codec.fit(*training.labels())
        super().prepare(training)

    def revise(self, training: TrainingRows, progress: float) -> None:
        """Split the decoder into parts: at once from the labels, and again later if they do not tell all."""
        decoder, stage = self.autoencoder.decoder, 1 + (progress >= CODES_READY)
        if not (self.settings.decoder_parts and isinstance(decoder, PatchDecoder)) or self.stage >= stage:
            return
        self.stage.fill_(stage)
        complete = bool(training.labels()[1].all())
        used = self._codes_in_use(training) if stage == 2 else None
        if (used is None and not complete) or (
            used is not None and complete and not used[self.codec.size :].any()
        ):
            return
        # A random projection keeps the distances between patches at a fraction of their size.
        projection = torch.randn(decoder.patch**2 * decoder.channels, 16, device=self.stage.device)
        codes, patches = [], []
        for batch in training.batches(64, SURVEY_ROWS):
            style = (0, self.settings.style_dim)
            labels, known = (
                functional.pad(x, style) for x in self.codec.known_codes(batch.labels, batch.known)
            )
            # Labels are sharper than a half-trained encoder.
            codes.append(
                labels if used is None else labels.where(known, self.encode(batch.observations) * used)
            )
            patches.append((decoder.patches(batch.observations) @ projection).transpose(0, 1))
        decoder.restrict(
            *choose_parts(self.graph, self.codec, torch.cat(codes), torch.cat(patches), decoder.MAX_PARTS)
        )

    def survey(self, training: TrainingRows) -> tuple[Tensor, Tensor]:
        """The variables' codes and the style of some training rows."""
        batches = training.batches(64, SURVEY_ROWS)
        return self._split(torch.cat([self.encode(batch.observations) for batch in batches]))

    def keep_noise(self, causal: Tensor, style: Tensor) -> None:
        noise = torch.cat([self.scm.inverse(causal)[0], style], 1)
        self.noise_bank.copy_(noise[torch.arange(SURVEY_ROWS) % len(noise)])

    def _codes_in_use(self, training: TrainingRows) -> Tensor:
        """A mask without the idle style codes, whose traces of every variable would mislead the choice."""
        codes = self.encode(next(training.batches(64)).observations)
        is_causal = torch.arange(codes.shape[1], device=codes.device) < self.codec.size
        return is_causal | (codes.var(0, correction=0) > IDLE_BELOW)

    def _setting(self, values: Tensor) -> tuple[Tensor, Assign]:
        labels = self.codec(values.nan_to_num())
        return values.isfinite(), lambda codes, chosen: self.prior(labels, codes, self.scm.parents, chosen)

    def _codes(self, encoded: Tensor) -> Tensor:
        causal, style = self._split(encoded)
        return torch.cat([self.scm(causal), style], 1) if self.encodes_noise else encoded

    def _split(self, codes: Tensor) -> tuple[Tensor, Tensor]:
        return codes[:, : self.codec.size], codes[:, self.codec.size :]


def per_row(terms: dict[str, Tensor], weight: Tensor | float) -> dict[str, Tensor]:
    """Each (rows, codes) term, summed over the codes and averaged over the rows."""
    return {name: weight * term.sum() / len(term) for name, term in terms.items()}
