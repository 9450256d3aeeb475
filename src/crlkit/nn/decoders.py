"""The decoders that all methods share."""

import math
from abc import abstractmethod
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from crlkit.nn.layers import BatchedLinear, ObservationScale, mixed_precision, mlp


class Decoder(nn.Module):
    """Calling it turns (batch, codes) into observations."""

    @abstractmethod
    def error(self, codes: Tensor, observations: Tensor) -> Tensor:
        """The reconstruction error, summed over an observation and averaged over the batch."""


def build_decoder(shape: tuple[int, ...], inputs: int, width: int = 128) -> Decoder:
    return (PatchDecoder if len(shape) == 3 else VectorDecoder)(shape, inputs, width)


class VectorDecoder(Decoder):
    """Its error is squared, in standard deviations of each feature."""

    def __init__(self, shape: tuple[int, ...], inputs: int, width: int) -> None:
        super().__init__()
        self.scale = ObservationScale(shape)
        self.network = mlp(inputs, width, width, width, shape[0])

    def forward(self, codes: Tensor) -> Tensor:
        return self.network(codes) * self.scale.deviation + self.scale.mean

    def error(self, codes: Tensor, observations: Tensor) -> Tensor:
        return (self.network(codes) - self.scale(observations)).square().sum() / len(codes)


class PatchDecoder(Decoder):
    """Draws each square patch of a picture by itself. Its error is squared, on pixels in [0, 1].

    A trunk turns the codes into features, each patch has its own linear view of them, and one small network
    paints all patches. Patches never meet, so `restrict` can decide which codes each one may depend on.
    """

    MAX_PARTS = 16
    visible: Tensor
    part: Tensor

    def __init__(self, shape: tuple[int, ...], inputs: int, width: int) -> None:
        super().__init__()
        self.channels, self.height, self.breadth = shape
        side = math.isqrt(self.height * self.breadth)
        self.patch = max(2, min(8, side // 8), side // 16)
        self.rows, self.columns = math.ceil(self.height / self.patch), math.ceil(self.breadth / self.patch)
        self.scale = ObservationScale(shape)
        self.trunk = nn.Sequential(mlp(inputs, width, width, width // 2), nn.SiLU())
        self.views = BatchedLinear(self.rows * self.columns, width // 2, width // 2)
        self.painter = nn.Sequential(
            nn.ReLU(inplace=True),
            mlp(width // 2, width, self.patch**2 * self.channels, activation=lambda: nn.ReLU(inplace=True)),
        )
        self.register_buffer("visible", torch.ones(self.MAX_PARTS, inputs))
        self.register_buffer("part", torch.zeros(self.rows * self.columns, dtype=torch.long))
        self.parts = 1
        self.register_load_state_dict_post_hook(PatchDecoder._count_parts)

    def restrict(self, visible: Tensor, part: Tensor) -> None:
        """From now on, patch p sees only the codes in the mask `visible[part[p]]`."""
        self.visible[: len(visible)] = visible
        self.part.copy_(part)
        self._count_parts()

    def _count_parts(self, *_: Any) -> None:
        self.parts = int(self.part.max()) + 1

    def patches(self, pictures: Tensor) -> Tensor:
        """A view as (rows, columns, batch, patch, patch * channels)."""
        padding = (0, self.columns * self.patch - self.breadth, 0, self.rows * self.patch - self.height)
        pixels = (functional.pad(pictures, padding) if any(padding) else pictures).permute(0, 2, 3, 1)
        return pixels.reshape(len(pixels), self.rows, self.patch, self.columns, -1).permute(1, 3, 0, 2, 4)

    def _paint(self, codes: Tensor) -> Tensor:
        features = self.trunk(codes * self.visible[: self.parts, None])
        with mixed_precision(self, codes.device):
            painted = self.painter(self.views(features.index_select(0, self.part)))
        return painted.view(self.rows, self.columns, len(codes), self.patch, -1) + self.patches(
            self.scale.mean
        )

    def forward(self, codes: Tensor) -> Tensor:
        pixels = self._paint(codes).clamp(0, 1).permute(2, 0, 3, 1, 4)
        pixels = pixels.reshape(len(codes), self.rows * self.patch, -1, self.channels)
        return pixels[:, : self.height, : self.breadth].permute(0, 3, 1, 2)

    def error(self, codes: Tensor, observations: Tensor) -> Tensor:
        return _ClampedSquaredError.apply(self._paint(codes), self.patches(observations)) / len(codes)


class _ClampedSquaredError(torch.autograd.Function):
    """The gradient passes through the clamp, so a pixel that overshoots black or white can still come back."""

    @staticmethod
    def forward(context: Any, painted: Tensor, target: Tensor) -> Tensor:
        residual = painted.clamp(0, 1).sub_(target)
        context.save_for_backward(residual)
        return torch.dot(residual.view(-1), residual.view(-1))

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:  # type: ignore[override]
        return context.saved_tensors[0] * (2 * gradient), None
