"""What ICM-VAE, CausalVAE and SCM-VAE share: one block of codes per variable, and a decoder in parts."""

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional

from crlkit.core.graph import Graph
from crlkit.methods.base import Batch, Method, MethodSettings, TrainingRows
from crlkit.nn.decoders import Decoder, PatchDecoder
from crlkit.nn.labels import LabelCodec
from crlkit.nn.parts import choose_parts

SURVEY_ROWS = 2048
CODES_READY = 0.85
"""The progress from which the encoder can stand in for labels."""
IDLE_BELOW = 0.1
"""A style code with less variance than this says nothing."""


class TiedSettings(MethodSettings):
    variable_dim: int = Field(1, ge=1, le=64)
    """Codes for each continuous variable."""
    style_dim: int = Field(4, ge=0, le=512)
    """Free codes for what the labels do not describe."""
    prior_deviation: float = Field(0.03, gt=0)
    """σ of the prior around each standardised label."""
    decoder_parts: bool = True
    """Keep a patch from being drawn from both an effect and the causes that determine it."""


class TiedCodes(Method):
    """The codes are the blocks of `codec`, then the style."""

    codec: LabelCodec
    decoder: Decoder
    stage: Tensor
    """How many of the two occasions for choosing parts have passed."""

    @property
    def graph(self) -> Graph:
        assert self.task.graph is not None
        return self.task.graph

    def code_names(self, count: int) -> list[str]:
        return self.codec.code_names(count)

    def revise(self, training: TrainingRows, progress: float) -> None:
        """Split the decoder into parts: at once from the labels, and again later if they do not tell all."""
        decoder, stage = self.decoder, 1 + (progress >= CODES_READY)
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
            codes.append(self._best_known_codes(batch, used))
            patches.append((decoder.patches(batch.observations) @ projection).transpose(0, 1))
        decoder.restrict(
            *choose_parts(self.graph, self.codec, torch.cat(codes), torch.cat(patches), decoder.MAX_PARTS)
        )

    def _codes_in_use(self, training: TrainingRows) -> Tensor:
        """A mask without the idle style codes, whose traces of every variable would mislead the choice."""
        codes = self.encode(next(training.batches(64)).observations)
        is_causal = torch.arange(codes.shape[1], device=codes.device) < self.codec.size
        return is_causal | (codes.var(0, correction=0) > IDLE_BELOW)

    def _best_known_codes(self, batch: Batch, used: Tensor | None) -> Tensor:
        """Labels, which are sharper than a half-trained encoder, and its `used` codes for the rest."""
        assert batch.labels is not None and batch.known is not None
        style = (0, self.settings.style_dim)
        labels = functional.pad(self.codec(batch.labels), style)
        if used is None:
            return labels
        known = functional.pad(batch.known[:, self.codec.owner], style)
        return torch.where(known, labels, self.encode(batch.observations) * used)
