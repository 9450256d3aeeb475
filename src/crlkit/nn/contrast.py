"""The contrastive loss over several views of each instance."""

import torch
from torch import Tensor
from torch.nn import functional


def info_nce(similarity: Tensor, views: int) -> Tensor:
    """How badly each view picks each other view of its instance from among all views of other instances.

    `similarity` is square, with the views of an instance in consecutive rows.
    """
    instances = len(similarity) // views
    blocks = similarity.view(instances, views, instances, views)
    same = torch.eye(instances, dtype=torch.bool, device=similarity.device)[:, None, :, None]
    # Not −∞, which has no gradient when a batch holds a single instance.
    others = blocks.masked_fill(same, -1e9).logsumexp((2, 3))
    losses = functional.softplus(others[..., None] - blocks.diagonal(0, 0, 2).permute(2, 0, 1))
    distinct = 1 - torch.eye(views, device=similarity.device)
    return (losses * distinct).sum() / (instances * views * (views - 1))
