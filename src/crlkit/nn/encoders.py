"""The encoders that all methods share."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from crlkit.nn.layers import ObservationScale, mixed_precision, mlp


def build_encoder(
    shape: tuple[int, ...], outputs: int, backbone: Callable[[], nn.Module] | None = None, width: int = 128
) -> nn.Module:
    """A network from observations of `shape` to (batch, outputs)."""
    if backbone is not None:
        return BackboneEncoder(backbone(), shape, outputs, width)
    if len(shape) == 3:
        return PictureEncoder(shape, outputs, width)
    return nn.Sequential(ObservationScale(shape), mlp(shape[0], width, width, width, outputs))


class PictureEncoder(nn.Module):
    """Cuts a picture into patches, then halves the grid with convolutions until it is small."""

    def __init__(self, shape: tuple[int, ...], outputs: int, width: int) -> None:
        super().__init__()
        channels, height, breadth = shape
        patch = max(2, min(4, math.isqrt(height * breadth) // 16), math.isqrt(height * breadth) // 32)
        self.padding = (0, -breadth % patch, 0, -height % patch)
        self.scale = ObservationScale(shape)
        rows, columns, features = math.ceil(height / patch), math.ceil(breadth / patch), width // 4
        layers: list[nn.Module] = [nn.Conv2d(channels, features, patch, patch), nn.ReLU(inplace=True)]
        while rows * columns > 36:
            wider = min(features + width // 8, width)
            layers += [nn.Conv2d(features, wider, 3, 2, 1), nn.ReLU(inplace=True)]
            rows, columns, features = math.ceil(rows / 2), math.ceil(columns / 2), wider
        self.convolutions = nn.Sequential(*layers).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.summary = nn.Linear(rows * columns * features, width)
        self.head = nn.Sequential(nn.SiLU(), mlp(width, width, outputs))

    def forward(self, pictures: Tensor) -> Tensor:
        pictures = self.scale(pictures)
        if any(self.padding):
            pictures = functional.pad(pictures, self.padding)
        with mixed_precision(self, pictures.device):
            summary = self.summary(self.convolutions(pictures).permute(0, 2, 3, 1).flatten(1))
        return self.head(summary.float())


class BackboneEncoder(nn.Module):
    """A head on a pretrained or user's network, which normalises its own input."""

    def __init__(self, backbone: nn.Module, shape: tuple[int, ...], outputs: int, width: int) -> None:
        super().__init__()
        with torch.no_grad():
            device = next(backbone.parameters(), torch.zeros(())).device
            features = backbone.eval()(torch.zeros(2, *shape, device=device)).flatten(1).shape[1]
        self.backbone = backbone
        self.head = nn.Sequential(nn.LayerNorm(features), mlp(features, width, outputs))

    def forward(self, observations: Tensor) -> Tensor:
        with mixed_precision(self, observations.device):
            features = self.backbone(observations)
        return self.head(features.flatten(1).float())
