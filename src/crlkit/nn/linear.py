"""A linear encoder and decoder, for vectors too short to need compressing. A network would only bend them."""

import torch
from torch import nn

from crlkit.nn.decoders import Decoder
from crlkit.nn.decoders.vector import VectorDecoder
from crlkit.nn.layers import ObservationScale


def linear_networks(size: int) -> tuple[nn.Module, Decoder]:
    """They start as the identity on standardised features. The encoder also gives log-variances."""
    decoder, encoding = VectorDecoder((size,), size, 8), nn.Linear(size, 2 * size)
    decoder.network = nn.Sequential(decoding := nn.Linear(size, size))
    with torch.no_grad():
        for layer in (encoding, decoding):
            nn.init.eye_(layer.weight)
            layer.bias.zero_()
    return nn.Sequential(ObservationScale((size,)), encoding), decoder
