"""Setting an effect that its causes determine, with a decoder that has only seen the two together.

Such a decoder draws from the causes alone, so the effect is moved by a detour through a cause. Each cause
gives another detour. All of them change the effect's pixels alike, and each changes only its own cause's
besides. So the change that they share is the effect's, wherever in the picture it lies. A single cause gives
one detour, whose change is kept where the direct decoder draws the effect.
"""

from collections.abc import Callable
from functools import reduce
from itertools import pairwise

import torch
from torch import Tensor, nn

from crlkit.nn.blocks import Blocks
from crlkit.nn.determined import find_determined
from crlkit.nn.scm import LatentScm

LEGS = 3
"""The way is cut into legs, so that a single cause can cover each."""
MOST_CAUSES = 3
GRID = 33
OVERSHOOT = 0.25
"""A detour may leave a cause's training range by this share of it."""
SMALLEST_MOVE = 0.05

Region = Callable[[int], Tensor | None]
Paint = Callable[[Tensor], Tensor]


class Detours(nn.Module):
    routed: Tensor
    """The mask of the variables that the decoder does not see."""
    low: Tensor
    high: Tensor
    """The training range of each code."""

    def __init__(self, blocks: Blocks) -> None:
        super().__init__()
        self.blocks = blocks
        self.register_buffer("routed", torch.zeros(len(blocks.widths), dtype=torch.bool))
        self.register_buffer("low", torch.zeros(blocks.size))
        self.register_buffer("high", torch.zeros(blocks.size))

    def fit(self, scm: LatentScm, codes: Tensor, region: Region) -> None:
        self.low.copy_(codes.quantile(0.005, 0))
        self.high.copy_(codes.quantile(0.995, 0))
        determined = find_determined(self.blocks, scm.parents, codes)[0]
        self.routed.zero_()[determined] = True
        for effect in determined:
            causes, pixels = len(self._causes(scm, effect)), region(effect)
            self.routed[effect] = causes > 1 or (
                causes == 1 and pixels is not None and 0 < float(pixels.mean()) < 0.5
            )

    def hidden(self, codes: Tensor) -> Tensor:
        return codes * ~self.routed[self.blocks.owner]

    def usual(self, scm: LatentScm, codes: Tensor) -> Tensor:
        """The codes with each of these effects as its causes would make it."""
        return scm(torch.zeros_like(codes), (~self.routed).expand(len(codes), -1), lambda *_: codes)

    def draw(self, scm: LatentScm, before: Tensor, after: Tensor, paint: Paint, region: Region) -> Tensor:
        """The pictures of `after`. `paint` draws from codes, but ignores these effects."""
        pictures = paint(after)
        for effect in self.routed.nonzero()[:, 0].tolist():
            change = self._change(scm, effect, scm.inverse(before)[0], after, paint)
            pixels = region(effect) if len(self._causes(scm, effect)) == 1 else None
            pictures = pictures + (change if pixels is None else change * pixels)
        return pictures

    def _causes(self, scm: LatentScm, effect: int) -> list[int]:
        """Its ancestors that are numbers and vary by themselves, parents first."""
        blocks, every = self.blocks, torch.eye(len(self.routed), device=self.routed.device).bool()
        reach = scm.descendants(every)[:, effect] & ~self.routed
        numbers = [i for i in reach.nonzero()[:, 0].tolist() if blocks.slices[i] not in blocks.categories]
        return sorted(numbers, key=lambda cause: -float(scm.parents[effect, cause]))[:MOST_CAUSES]

    def _change(self, scm: LatentScm, effect: int, noise: Tensor, after: Tensor, draw: Paint) -> Tensor:
        """What to add where `after` asks for another effect than its causes would give."""
        blocks, own, total = self.blocks, self.blocks.owner == effect, noise.new_zeros(())
        others = (torch.arange(len(self.routed), device=noise.device) != effect).expand(len(noise), -1)
        move = (after - scm(noise, others, lambda *_: after))[:, own].mean(1)
        if move.abs().max() < SMALLEST_MOVE:
            return total

        def effect_of(codes: Tensor) -> Tensor:
            """For (options, rows, codes): the effect that the free variables give."""
            flat = codes.flatten(0, 1)
            solved = scm(noise.repeat(len(codes), 1), (~self.routed).expand(len(flat), -1), lambda *_: flat)
            return solved[:, own].mean(1).view(codes.shape[:2])

        def towards(start: Tensor, end: Tensor, goal: Tensor) -> Tensor:
            """The point between two codes whose effect is nearest to the goal."""
            shares = torch.linspace(0, 1, GRID, device=start.device)[:, None, None]
            options = start + shares * (end - start)
            return options[(effect_of(options) - goal).abs().argmin(0), torch.arange(len(start))]

        def helpful_end(start: Tensor, cause: int, overshoot: float) -> Tensor:
            margin, mask = overshoot * (self.high - self.low), blocks.owner == cause
            ends = torch.stack(
                [bound.where(mask, start) for bound in (self.low - margin, self.high + margin)]
            )
            return ends[(effect_of(ends) * move).argmax(0), torch.arange(len(start))]

        causes, first = self._causes(scm, effect), effect_of(after[None])[0]
        corner = reduce(lambda codes, cause: helpful_end(codes, cause, 0), causes, after)
        goals = [first + move * leg / LEGS for leg in range(LEGS + 1)]
        for here, goal in pairwise(goals):
            start = towards(after, corner, here)
            picture = draw(start)
            changes = [
                draw(towards(start, helpful_end(start, cause, OVERSHOOT), goal)) - picture for cause in causes
            ]
            # With no change among them, the median is 0 wherever only one detour shows.
            padded = changes + [torch.zeros_like(picture)] * (len(changes) % 2 == 0)
            total = total + torch.stack(padded).median(0).values
        return total * (move.abs() >= SMALLEST_MOVE)[:, None, None, None]
