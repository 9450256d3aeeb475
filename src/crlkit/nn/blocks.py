"""Which codes belong to which variable."""

from collections.abc import Sequence
from itertools import accumulate

import torch
from torch import Tensor, nn


class Blocks(nn.Module):
    """One block of consecutive codes for each variable. The block of a categorical one is one-hot."""

    owner: Tensor
    """The variable of each code."""
    is_category: Tensor
    """Whether each code is part of a one-hot block."""

    def __init__(self, widths: Sequence[int], categorical: Sequence[int] = ()) -> None:
        super().__init__()
        self.widths, self.size = list(widths), sum(widths)
        self.slices = [slice(end - width, end) for end, width in zip(accumulate(widths), widths, strict=True)]
        self.categories = [self.slices[index] for index in categorical]
        owner = [index for index, width in enumerate(widths) for _ in range(width)]
        self.register_buffer("owner", torch.tensor(owner), persistent=False)
        self.register_buffer("is_category", torch.tensor([i in categorical for i in owner]), persistent=False)

    def one_hot(self, scores: Tensor) -> Tensor:
        """In each categorical block, the highest score wins. Other codes stay as they are."""
        codes = scores.clone()
        for block in self.categories:
            winner = scores[:, block].argmax(1, keepdim=True)
            codes[:, block] = torch.zeros_like(scores[:, block]).scatter(1, winner, 1)
        return codes
