"""When, and from which rows, a patch decoder is split into parts. `crlkit.nn.patch_inputs` chooses them."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from crlkit.core.graph import Graph
from crlkit.methods.base import TrainingRows
from crlkit.nn.decoders.patch import PatchDecoder
from crlkit.nn.labels import LabelScale
from crlkit.nn.patch_inputs import choose_parts

SURVEY_ROWS = 2048
IDLE_BELOW = 0.1
"""A style code with less variance than this says nothing."""


def split_decoder(
    decoder: PatchDecoder,
    graph: Graph,
    codec: LabelScale,
    training: TrainingRows,
    encode: Callable[[Tensor], Tensor] | None,
) -> None:
    """Complete labels are enough without `encode`. With it, this acts only where they do not tell all."""
    complete, size, device = bool(training.labels()[1].all()), decoder.visible.shape[1], decoder.mean.device
    used = torch.arange(size, device=device) < codec.size
    if encode:
        # Idle style codes hold traces of every variable, which would mislead the choice.
        used |= encode(next(training.batches(64)).observations).var(0, correction=0) > IDLE_BELOW
    labels_tell_all = complete and not used[codec.size :].any()
    if labels_tell_all == bool(encode):
        return
    # A random projection keeps the distances between patches at a fraction of their size.
    projection = torch.randn(decoder.patch**2 * decoder.channels, 16, device=device)
    codes, patches, style = [], [], (0, size - codec.size)
    for batch in training.batches(64, SURVEY_ROWS):
        labels, known = (functional.pad(part, style) for part in codec.known_codes(batch.labels, batch.known))
        # Labels are sharper than a half-trained encoder.
        codes.append(labels.where(known, encode(batch.observations) * used) if encode else labels)
        patches.append((decoder.patches(batch.observations) @ projection).transpose(0, 1))
    limit, columns = decoder.MAX_PARTS, decoder.columns
    decoder.restrict(*choose_parts(graph, codec, torch.cat(codes), torch.cat(patches), limit, columns))
