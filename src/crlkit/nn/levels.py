"""The part of a picture that its codes predict in closed form: an offset and a scale for each pixel."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

KNOTS = (-1.5, -1.0, -0.5, 0.0, 0.5, 1.0, 2.0)
EXTREME_SHARE = 0.005
EXPLAINED_ABOVE = 0.55
ANCHORS, MAP_SIDE = 48, 48
LEAST_SPREAD = 0.35
"""In mean spreads. It keeps the noise of a dark region from being blown up."""


class Levels(nn.Module):
    """Generative networks work on (picture − offset) / scale, and so learn only what this leaves over.

    Usually the two are the black level and the range of the whole picture, so a variable that only brightens
    is drawn exactly. Where the codes explain most of the pixels, as the light does on aligned portraits, they
    are maps: the mean picture and the spread around it. Then few pictures are enough.
    """

    weight: Tensor
    anchors: Tensor
    map_weight: Tensor
    """It has no rows unless maps are used."""

    def __init__(self, shape: tuple[int, ...], codes: int) -> None:
        super().__init__()
        self.size, shrink = shape[1:], min(1, MAP_SIDE / math.sqrt(shape[1] * shape[2]))
        self.map_size = math.ceil(shape[1] * shrink), math.ceil(shape[2] * shrink)
        self.register_buffer("weight", torch.zeros(1 + codes * (1 + len(KNOTS)), 2))
        self.register_buffer("anchors", torch.zeros(ANCHORS, codes))
        self.register_buffer("map_weight", torch.zeros(0, shape[0] + 1, *self.map_size))
        self.register_load_state_dict_pre_hook(Levels._take_stored_maps)

    def fit(self, codes: Tensor, pictures: Tensor) -> None:
        self.anchors.copy_(codes[_far_apart(codes, ANCHORS)])
        small, features = functional.adaptive_avg_pool2d(pictures, self.map_size), self._map_features(codes)
        mean = _ridge(features, small.flatten(1))
        residual = small - (features @ mean).view(small.shape)
        freedom = len(codes) - features.shape[1]
        if residual.square().sum() < (1 - EXPLAINED_ABOVE) * freedom * small.var(0).sum():
            spread = functional.avg_pool2d(residual.abs().mean(1, True), 5, 1, 2, count_include_pad=False)
            log_spread = _ridge(features, (spread + LEAST_SPREAD * spread.mean() + 1e-3).log().flatten(1))
            self.map_weight = torch.cat([mean, log_spread], 1).view(len(mean), -1, *self.map_size)
            return
        values = pictures.flatten(1)[:, :: max(1, pictures[0].numel() // 4096) | 1]
        count = 1 + int(EXTREME_SHARE * values.shape[1])
        black, white = (values.topk(count, largest=largest).values[:, -1] for largest in (False, True))
        targets = torch.stack([black, (white - black + 0.1 * pictures.std() + 1e-4).log()], 1)
        weight, explained = regress(codes, targets)
        # A level that mostly follows other things would only spread a local edit over the whole picture.
        self.weight.copy_(weight * (explained > EXPLAINED_ABOVE * targets.var(0)))
        self.weight[0] += targets.mean(0)

    def forward(self, codes: Tensor, pictures: Tensor) -> Tensor:
        offset, scale = self._predict(codes)
        return (pictures - offset) / scale

    def inverse(self, codes: Tensor, levelled: Tensor) -> Tensor:
        offset, scale = self._predict(codes)
        return levelled * scale + offset

    def _predict(self, codes: Tensor) -> tuple[Tensor, Tensor]:
        if len(self.map_weight):
            maps = torch.tensordot(self._map_features(codes), self.map_weight, 1)
            maps = functional.interpolate(maps, self.size, mode="bilinear")
        else:
            maps = (_hinges(codes) @ self.weight)[..., None, None]
        return maps[:, :-1], maps[:, -1:].exp()

    def _map_features(self, codes: Tensor) -> Tensor:
        """Bumps around the anchors let the variables interact."""
        squared = (codes[:, None] - self.anchors).square().sum(2)
        width = 0.15 * torch.cdist(self.anchors, self.anchors).square().mean() + 1e-6
        return torch.cat([torch.ones_like(codes[:, :1]), codes, (-squared / width).exp()], 1)

    def _take_stored_maps(self, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
        self.map_weight = torch.empty_like(state[f"{prefix}map_weight"], device=self.weight.device)


def regress(codes: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """The weight of a sum of piecewise linear functions, and the variance of each target explained."""
    features = _hinges(codes)
    weight = _ridge(features, targets - targets.mean(0), 1.0)
    return weight, (features @ weight).var(0)


def _hinges(codes: Tensor) -> Tensor:
    return torch.cat([torch.ones_like(codes[:, :1]), codes, *((codes - knot).relu() for knot in KNOTS)], 1)


def _ridge(features: Tensor, targets: Tensor, penalty: float = 0.1) -> Tensor:
    ridge = penalty * torch.eye(features.shape[1], device=features.device)
    return torch.linalg.solve(features.T @ features + ridge, features.T @ targets)


def _far_apart(rows: Tensor, count: int) -> list[int]:
    """Each chosen row is the farthest from those before it."""
    chosen, nearest = [0], torch.full_like(rows[:, 0], torch.inf)
    while len(chosen) < count:
        nearest = nearest.minimum((rows - rows[chosen[-1]]).norm(dim=1))
        chosen.append(int(nearest.argmax()))
    return chosen
