"""The directions of a layer in which groups of rows differ most (Fisher's linear discriminants)."""

import torch
from torch import Tensor
from torch.nn import functional

RIDGE = 1.0
"""In mean variances of a feature. It favours strong directions, which are the smoothest in the variables."""
VARIANCE_SHARE = 0.05
"""Where the groups tell too little, this much of the total variance decides instead."""


def discriminants(features: Tensor, group: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The weight and bias that give `count` standardised outputs from (rows, features)."""
    mean = features.mean(0).double()
    centred, members = features - mean, functional.one_hot(group).double()
    sums = members.T @ centred
    total = centred.T @ centred / len(centred)
    between = sums.T / members.sum(0).clamp(1) @ sums / len(centred)
    variances, axes = torch.linalg.eigh(total)
    whitening = axes * (variances + RIDGE * variances.mean() + 1e-12).rsqrt()
    turn = torch.linalg.eigh(whitening.T @ (between + VARIANCE_SHARE * total) @ whitening).eigenvectors
    weight = (whitening @ turn.flip(1)[:, :count]).T
    weight = weight / ((weight @ total * weight).sum(1, keepdim=True) + 1e-12).sqrt()
    return weight.float(), (-weight @ mean).float()
