"""A generative decoder for pictures: flow matching (Lipman et al. 2023), conditioned on the codes.

    path    x_t = t·x + (1 − t)·n,   n ~ N(0, I)
    loss    E‖v(x_t, t, z) − (x − n)‖²

Following v backwards from a picture recovers its noise n. Following it forwards under other codes draws the
counterfactual.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor

from crlkit.nn.decoders.base import Decoder, with_detail
from crlkit.nn.levels import Levels, regress
from crlkit.nn.patch_space import PatchSpace
from crlkit.nn.unet import UNet

STEPS = 8
TIME_MEAN, TIME_DEVIATION = -0.3, 1.2
"""Of the logit of the times that training draws."""
LAST_TIME = 0.85
"""Abduction starts here, with some noise added. Without it the recovered noise is too small, and still
holds the old codes."""
GUIDANCE, GUIDED_TIMES = 1.0, (0.1, 0.5)
"""A change of category is exaggerated while the outline forms. For a number that would overshoot."""
LEAST_EMPHASIS, MOST_EMPHASIS = 0.1, 3.0
UNCHANGED_BELOW = 0.8
"""In standard deviations of a pixel."""


class FlowNoise(NamedTuple):
    start: Tensor
    codes: Tensor
    redrawn: Tensor
    """What the flow makes of `start` under the old codes. Its difference from `levelled` is the detail."""
    levelled: Tensor


class FlowDecoder(Decoder):
    """Draws what the codes leave out, such as the handwriting or the room, and keeps it in edits."""

    name = "flow"
    axes = (3,)
    generative = True
    is_category: Tensor
    dither: Tensor
    emphasis: Tensor
    """The weight of each patch in the loss."""

    def __init__(self, shape: tuple[int, ...], inputs: int, width: int) -> None:
        super().__init__(shape, inputs, width)
        self.levels, self.space = Levels(shape, inputs), PatchSpace(shape)
        components, rows, columns = self.space.grid
        self.network = UNet(self.space.grid, components, inputs, *widths(components, width))
        self.register_buffer("is_category", torch.zeros(inputs, dtype=torch.bool))
        self.register_buffer("emphasis", torch.ones(rows, columns, 1))
        # The same for every picture, so that an edit depends on nothing but its inputs.
        self.register_buffer("dither", torch.randn(rows, columns, components))

    def fit(self, codes: Tensor, observations: Tensor) -> None:
        self.is_category.copy_(((codes == 0) | (codes == 1)).all(0))
        self.levels.fit(codes, observations)
        levelled = self.levels(codes, observations)
        self.space.fit(levelled)
        # Patches that the codes move count most. Otherwise a busy background would take the network's time.
        explained = (
            regress(codes, self.space(levelled).flatten(1))[1].view(self.dither.shape).sum(2, keepdim=True)
        )
        emphasis = (explained / (explained.mean() + 1e-12)).clamp(LEAST_EMPHASIS, MOST_EMPHASIS)
        self.emphasis.copy_(emphasis / emphasis.mean())

    def velocity(self, points: Tensor, codes: Tensor, time: Tensor) -> Tensor:
        """The exact velocity for Gaussian patches, and the network's correction, scaled to variance 1."""
        t, variances = time[:, None, None, None], self.space.variances
        spread = t.square() * variances + (1 - t).square()
        inputs = (points + t * self.space.centre) * spread.rsqrt()
        correction = self.network(inputs, codes * (1 + self.is_category), time)
        return (t * variances - (1 - t)) / spread * points + (variances / spread).sqrt() * correction

    def loss(self, codes: Tensor, observations: Tensor) -> Tensor:
        clean, device = self.space(self.levels(codes, observations)), codes.device
        # Evenly spread quantiles make the batches alike.
        share = (torch.arange(len(codes), device=device) + torch.rand((), device=device)) / len(codes)
        time = (TIME_MEAN + TIME_DEVIATION * 2**0.5 * (2 * share - 1).clamp(-0.999, 0.999).erfinv()).sigmoid()
        noise = torch.randn_like(clean)
        points = noise.lerp(clean, time[:, None, None, None])
        return (self.emphasis * (self.velocity(points, codes, time) - (clean - noise)).square()).mean()

    def forward(self, codes: Tensor) -> Tensor:
        zero = self.dither.new_zeros(len(codes), *self.dither.shape)
        return self.levels.inverse(codes, self.space.inverse(self._field(codes)(zero, 0.0)))

    def abduct(self, codes: Tensor, observations: Tensor) -> FlowNoise:
        levelled = self.levels(codes, observations)
        last = self.dither.lerp(self.space(levelled), LAST_TIME)
        start = _integrate(self._field(codes), last, LAST_TIME, 0.0)
        return FlowNoise(start, codes, self._draw(codes, start, codes), levelled)

    def decode(self, codes: Tensor, noise: FlowNoise | None = None) -> Tensor:
        if noise is None:
            start = torch.randn(len(codes), *self.dither.shape, device=codes.device)
            return self.levels.inverse(codes, self._draw(codes, start, codes))
        drawn = self._draw(codes, noise.start, torch.where(self.is_category, noise.codes, codes))
        threshold = UNCHANGED_BELOW * self.space.pixel_deviation
        return self.levels.inverse(codes, with_detail(drawn, noise.redrawn, noise.levelled, threshold))

    def _draw(self, codes: Tensor, start: Tensor, away_from: Tensor) -> Tensor:
        field, old = self._field(codes), self._field(away_from)
        is_guided = not torch.equal(codes, away_from)

        def guided(points: Tensor, time: float) -> Tensor:
            velocity = field(points, time)
            if is_guided and GUIDED_TIMES[0] <= time < GUIDED_TIMES[1]:
                return velocity + GUIDANCE * (velocity - old(points, time))
            return velocity

        last = _integrate(guided, start, 0.0, LAST_TIME)
        return self.space.inverse(last + (1 - LAST_TIME) * field(last, LAST_TIME))

    def _field(self, codes: Tensor) -> Callable[[Tensor, float], Tensor]:
        return lambda points, time: self.velocity(points, codes, codes.new_full((len(codes),), time))


def widths(components: int, width: int) -> tuple[int, int]:
    """Of the network's two resolutions. Richer patches need wider layers."""
    return (width // 4, 3 * width // 4) if components <= 16 else (width // 2, width)


def _integrate(field: Callable[[Tensor, float], Tensor], points: Tensor, start: float, end: float) -> Tensor:
    """The midpoint rule, which reaches each midpoint with the velocity of the one before."""
    velocity = field(points, start)
    for time, following in pairwise(torch.linspace(start, end, STEPS + 1).tolist()):
        velocity = field(points + (following - time) / 2 * velocity, (time + following) / 2)
        points = points + (following - time) * velocity
    return points
