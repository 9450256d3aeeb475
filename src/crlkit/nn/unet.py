"""A small convolutional network from a grid of patches to a grid of patches, steered by codes."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from crlkit.nn.layers import half_precision, zero_last_layer

EMBEDDING = 128
COARSE_BLOCKS = 4
FREQUENCIES = 4


class UNet(nn.Module):
    """Two resolutions, without normalisation layers, which would cost a third of the time on a CPU."""

    def __init__(self, grid: tuple[int, int, int], outputs: int, codes: int, fine: int, coarse: int) -> None:
        """`grid` is (channels, rows, columns), with even sides. `fine` and `coarse` are the two widths."""
        super().__init__()
        self.embedding = AdditiveEmbedding(codes)
        self.inlet, self.outlet = nn.Conv2d(grid[0], fine, 3, 1, 1), nn.Conv2d(fine, outputs, 1)
        self.down, self.up = nn.Conv2d(fine, coarse, 2, 2), nn.Linear(coarse, 4 * fine)
        self.first, self.last = FilmBlock(fine), FilmBlock(fine)
        self.middle = nn.ModuleList(FilmBlock(coarse) for _ in range(COARSE_BLOCKS))
        self.position = nn.Parameter(torch.zeros(grid[1] // 2, grid[2] // 2, coarse))
        self.summary = nn.Linear(coarse, EMBEDDING)
        zero_last_layer(self.outlet)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, patches: Tensor, codes: Tensor, time: Tensor) -> Tensor:
        """Patches come and go as (batch, rows, columns, channels)."""
        embedding = self.embedding(codes, time)
        with half_precision(patches.device):
            fine = self.first(self.inlet(patches.permute(0, 3, 1, 2)), embedding)
            coarse = self.down(fine) + self.position.permute(2, 0, 1).to(fine.dtype)
            coarse = self.middle[0](coarse, embedding)
            # The mean over the picture lets distant patches agree.
            embedding = embedding + self.summary(functional.silu(coarse).mean((2, 3)))
            for block in self.middle[1:]:
                coarse = block(coarse, embedding)
            enlarged = self.up(coarse.permute(0, 2, 3, 1)).unflatten(3, (2, -1)).transpose(2, 3)
            fine = fine + enlarged.reshape(*patches.shape[:3], -1).permute(0, 3, 1, 2)
            return self.outlet(self.last(fine, embedding)).permute(0, 2, 3, 1).float()


class AdditiveEmbedding(nn.Module):
    """A sum of one function for each code, which extends to combinations that training never showed."""

    def __init__(self, codes: int) -> None:
        super().__init__()
        self.units = max(8, min(64, 512 // codes))
        self.slope = nn.Parameter(torch.empty(codes, self.units).uniform_(-0.7, 0.7))
        self.of_time = nn.Linear(2 * FREQUENCIES, codes * self.units)
        self.output = nn.Linear(codes * self.units, EMBEDDING)

    def forward(self, codes: Tensor, time: Tensor) -> Tensor:
        angles = time[:, None] * 2 ** torch.arange(FREQUENCIES, device=time.device) * (torch.pi / 2)
        of_time = self.of_time(torch.cat([angles.sin(), angles.cos()], 1))
        return self.output(functional.silu((codes[..., None] * self.slope).flatten(1) + of_time))


class FilmBlock(nn.Module):
    """A residual block whose channels the embedding scales and shifts. It starts as the identity."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.spatial = nn.Conv2d(width, width, 3, 1, 1, bias=False)
        self.film = nn.Linear(EMBEDDING, 2 * width)
        self.mixing = nn.Conv2d(width, width, 1, bias=False)
        zero_last_layer(self.mixing)

    def forward(self, features: Tensor, embedding: Tensor) -> Tensor:
        scale, shift = self.film(embedding)[:, :, None, None].chunk(2, 1)
        return features + self.mixing(
            functional.silu(torch.addcmul(shift, self.spatial(features), 1 + scale))
        )
