"""The direct decoder for pictures."""

import functools
import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from crlkit.nn.calibration import standardise
from crlkit.nn.decoders.base import Decoder
from crlkit.nn.layers import BatchedLinear, mixed_precision, mlp, zero_last_layer


class PatchDecoder(Decoder):
    """Draws each square patch of a picture by itself. Its error is squared, on pixels in [0, 1].

    A trunk turns the codes into features, each patch has its own linear view of them, and one small network
    paints all patches. Patches never meet, so `restrict` can decide which codes each one may depend on, and a
    training step can paint a sample of them: its error is an unbiased estimate.
    """

    name = "patch"
    axes = (3,)
    MAX_PARTS = 16
    PATCHES_PER_STEP = 48
    mean: Tensor
    visible: Tensor
    part: Tensor
    chance: Tensor
    """How likely a training step is to paint each patch."""

    def __init__(self, shape: tuple[int, ...], inputs: int, width: int) -> None:
        super().__init__(shape, inputs, width)
        self.channels, self.height, self.breadth = shape
        side = math.isqrt(self.height * self.breadth)
        self.patch = max(8, side // 16) if side >= 64 else max(2, side // 12)
        self.rows, self.columns = math.ceil(self.height / self.patch), math.ceil(self.breadth / self.patch)
        count, pixels = self.rows * self.columns, self.patch**2 * self.channels
        self.trunk = nn.Sequential(mlp(inputs, width, width, width // 2), nn.SiLU())
        self.views = BatchedLinear(count, width // 2, width // 2)
        relu = functools.partial(nn.ReLU, inplace=True)
        self.painter = nn.Sequential(relu(), mlp(width // 2, width, width, pixels, activation=relu))
        self.register_buffer("mean", torch.zeros(count, 1, pixels))
        self.register_buffer("chance", torch.zeros(count))
        self.register_buffer("visible", torch.ones(self.MAX_PARTS, inputs))
        self.register_buffer("part", torch.zeros(count, dtype=torch.long))
        self.parts = 1
        self.register_load_state_dict_post_hook(PatchDecoder._count_parts)

    def fit_observations(self, mean: Tensor, variance: Tensor) -> None:
        self.mean.copy_(self.patches(mean[None]))
        spread = self.patches(variance[None]).mean((1, 2)).sqrt()
        # Patches that never changed in this sample are still visited now and then.
        weight = spread + 0.05 * spread.mean() + 1e-8
        chance = torch.zeros_like(weight)
        for _ in range(self.PATCHES_PER_STEP):
            free = weight * (chance < 1)
            left = min(self.PATCHES_PER_STEP, len(weight)) - chance.sum()
            chance = (chance + left * free / free.sum().clamp(1e-12)).clamp(max=1)
        self.chance.copy_(chance)

    def fit(self, codes: Tensor, observations: Tensor) -> None:
        """It starts from the mean picture, with features that follow the codes."""
        standardise(self.trunk, codes, self.trunk)
        zero_last_layer(self.painter)

    def restrict(self, visible: Tensor, part: Tensor) -> None:
        """From now on, patch p sees only the codes in the mask `visible[part[p]]`."""
        self.visible[: len(visible)] = visible
        self.part.copy_(part)
        self._count_parts()

    def region(self, code: int) -> Tensor:
        """(height, width): 1 where this code is visible."""
        grid = self.visible[self.part, code].view(self.rows, self.columns)
        return grid.kron(grid.new_ones(self.patch, self.patch))[: self.height, : self.breadth]

    def _count_parts(self, *_: Any) -> None:
        self.parts = int(self.part.max()) + 1

    def patches(self, pictures: Tensor, chosen: Tensor | None = None) -> Tensor:
        """(patches, batch, values of a patch)."""
        padding = (0, self.columns * self.patch - self.breadth, 0, self.rows * self.patch - self.height)
        if any(padding):
            pictures = functional.pad(pictures, padding, "replicate")
        device = pictures.device
        chosen = torch.arange(len(self.part), device=device) if chosen is None else chosen
        # Whole lines of a patch are gathered, which is far quicker than single values.
        line = (chosen // self.columns * self.patch * self.columns + chosen % self.columns)[:, None, None]
        line = line + torch.arange(self.patch, device=device) * self.columns
        line = line + torch.arange(len(pictures), device=device)[:, None] * (len(self.part) * self.patch)
        lines = pictures.permute(0, 2, 3, 1).reshape(-1, self.patch * self.channels)
        return lines.index_select(0, line.flatten()).view(len(chosen), len(pictures), -1)

    def _paint(self, codes: Tensor, chosen: Tensor) -> Tensor:
        features = self.trunk(codes * self.visible[: self.parts, None]).index_select(0, self.part[chosen])
        with mixed_precision(self, codes.device):
            painted = self.painter(self.views(features, chosen))
        return painted.float().add_(self.mean[chosen])

    def forward(self, codes: Tensor) -> Tensor:
        pixels = self._paint(codes, torch.arange(len(self.part), device=codes.device)).clamp(0, 1)
        pixels = pixels.view(self.rows, self.columns, len(codes), self.patch, -1).permute(2, 0, 3, 1, 4)
        pixels = pixels.reshape(len(codes), self.rows * self.patch, -1, self.channels)
        return pixels[:, : self.height, : self.breadth].permute(0, 3, 1, 2)

    def error(self, codes: Tensor, observations: Tensor) -> Tensor:
        count = len(self.part)
        chosen, weight = torch.arange(count, device=codes.device), torch.ones_like(self.chance)
        if self.training and count > self.PATCHES_PER_STEP:
            # Systematic sampling: always as many patches, each with its own chance, none twice.
            marks = chosen[: self.PATCHES_PER_STEP] + torch.rand((), device=codes.device)
            chosen = torch.searchsorted(self.chance.cumsum(0), marks).clamp(max=count - 1)
            weight = 1 / self.chance[chosen]
        painted, target = self._paint(codes, chosen), self.patches(observations, chosen)
        return _ClampedSquaredError.apply(painted, target) @ weight / len(codes)


class _ClampedSquaredError(torch.autograd.Function):
    """One sum per patch. The gradient passes through the clamp, so a pixel that overshoots can come back."""

    @staticmethod
    def forward(context: Any, painted: Tensor, target: Tensor) -> Tensor:
        residual = painted.clamp(0, 1).sub_(target)
        context.save_for_backward(residual)
        return torch.linalg.vector_norm(residual, dim=(1, 2)).square()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor | None]:
        return context.saved_tensors[0] * (2 * gradient[:, None, None]), None
