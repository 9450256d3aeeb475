"""An editor that learns from real counterfactuals: two pictures of one subject under different labels."""

import torch
from torch import Tensor

from crlkit.nn.decoders.base import Decoder
from crlkit.nn.decoders.flow import widths
from crlkit.nn.levels import Levels
from crlkit.nn.patch_space import PatchSpace
from crlkit.nn.unet import UNet

FULL_EDIT_RATE = 4.0


class PairEditor(Decoder):
    """x' = x·(1 + g) + b, where g and b are pictures that a network makes from x and both sets of codes.

    The picture is its own noise, so it cannot sample. Its loss takes codes and pictures in pairs.
    """

    axes = (3,)
    generative = True
    variance: Tensor
    strength: Tensor
    """The share of the network's change that is applied."""

    def __init__(self, shape: tuple[int, ...], inputs: int, width: int) -> None:
        super().__init__(shape, inputs, width)
        self.levels, self.space = Levels(shape, inputs), PatchSpace(shape)
        components = self.space.grid[0]
        self.network = UNet(self.space.grid, 2 * components, 3 * inputs, *widths(components, width))
        self.register_buffer("variance", torch.ones(()))
        self.register_buffer("strength", torch.ones(()))

    def fit(self, codes: Tensor, observations: Tensor) -> None:
        self.variance.copy_(observations.var(0).mean() + 1e-8)
        self.levels.fit(codes, observations)
        self.space.fit(self.levels(codes, observations))

    def loss(self, codes: Tensor, observations: Tensor) -> Tensor:
        edited = self.decode(codes[:, 1], self.abduct(codes[:, 0], observations[:, 0]))
        return (edited - observations[:, 1]).square().mean() / self.variance

    def abduct(self, codes: Tensor, observations: Tensor) -> tuple[Tensor, Tensor]:
        return codes, self.levels(codes, observations)

    def decode(self, codes: Tensor, noise: tuple[Tensor, Tensor] | None = None) -> Tensor:
        assert noise is not None
        (before, levelled), change = noise, codes - noise[0]
        inputs = (self.space(levelled) + self.space.centre) / (self.space.variances + 0.3).sqrt()
        output = self.network(inputs, torch.cat([before, codes, change], 1), torch.zeros_like(codes[:, 0]))
        # No change of the codes is no change of the picture.
        output = output * self.strength * (FULL_EDIT_RATE * change.norm(dim=1)).tanh()[:, None, None, None]
        gain, offset = (self.space.inverse(part, centred=True) for part in output.chunk(2, -1))
        return self.levels.inverse(codes, levelled * (1 + gain / self.space.pixel_deviation / 2) + offset)
