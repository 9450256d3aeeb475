"""The large networks of the ICM-VAE paper, for reproducing it."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from crlkit.nn.decoders.base import Decoder
from crlkit.nn.layers import mlp

CONVOLUTION_CHANNELS = (32, 32, 64, 64, 128, 128)


def dense_encoder(shape: tuple[int, ...], outputs: int) -> nn.Module:
    return nn.Sequential(nn.Flatten(), mlp(math.prod(shape), 900, 300, outputs, activation=nn.ELU))


def convolutional_encoder(shape: tuple[int, ...], outputs: int) -> nn.Module:
    layers: list[nn.Module] = []
    for before, after in zip((shape[0], *CONVOLUTION_CHANNELS), CONVOLUTION_CHANNELS, strict=False):
        layers += [nn.Conv2d(before, after, 3, 2, 1), nn.ReLU()]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(math.prod(_smallest_grid(shape)), outputs))


class DenseDecoder(Decoder):
    """The mean of one network's logits per block of codes."""

    def __init__(self, shape: tuple[int, ...], widths: Sequence[int]) -> None:
        super().__init__(shape, sum(widths), 0)
        self.shape, self.widths = shape, [width for width in widths if width]
        pixels = math.prod(shape)
        self.networks = nn.ModuleList(mlp(w, 300, 300, 1024, pixels, activation=nn.ELU) for w in self.widths)

    def forward(self, codes: Tensor) -> Tensor:
        blocks = zip(self.networks, codes.split(self.widths, 1), strict=True)
        return (
            torch.stack([network(block) for network, block in blocks]).mean(0).view(-1, *self.shape).sigmoid()
        )


class ConvolutionalDecoder(Decoder):
    def __init__(self, shape: tuple[int, ...], widths: Sequence[int]) -> None:
        super().__init__(shape, sum(widths), 0)
        self.shape, grid = shape, _smallest_grid(shape)
        layers: list[nn.Module] = [nn.Linear(sum(widths), math.prod(grid)), nn.Unflatten(1, grid)]
        channels = CONVOLUTION_CHANNELS[::-1]
        for before, after in zip(channels, (*channels[1:], shape[0]), strict=True):
            layers += [nn.ReLU(), nn.ConvTranspose2d(before, after, 4, 2, 1)]
        self.network = nn.Sequential(*layers)

    def forward(self, codes: Tensor) -> Tensor:
        return self.network(codes)[:, :, : self.shape[1], : self.shape[2]].sigmoid()


def _smallest_grid(shape: tuple[int, ...]) -> tuple[int, ...]:
    return (
        CONVOLUTION_CHANNELS[-1],
        *(math.ceil(side / 2 ** len(CONVOLUTION_CHANNELS)) for side in shape[1:]),
    )


NETWORKS: dict[str, tuple[Callable[..., nn.Module], Callable[..., Decoder]]] = {
    "paper-dense": (dense_encoder, DenseDecoder),
    "paper-convolutional": (convolutional_encoder, ConvolutionalDecoder),
}
