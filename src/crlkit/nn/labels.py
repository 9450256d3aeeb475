"""Labels in the data's own units, to and from blocks of codes."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from crlkit.core.errors import CrlkitError
from crlkit.core.variables import Variable


class LabelCodec(nn.Module):
    """One block of codes per variable.

    A continuous variable is standardised and repeated `variable_dim` times, a circular one is its cosine and
    sine, and a categorical one is one-hot. Values are float64, so that a large offset loses no digits.
    """

    mean: Tensor
    deviation: Tensor
    owner: Tensor
    """The variable of each code."""
    is_category: Tensor
    """Whether each code is part of a one-hot block."""

    def __init__(self, variables: Sequence[Variable], variable_dim: int = 1) -> None:
        super().__init__()
        self.variables = tuple(variables)
        self.widths = [
            {"continuous": variable_dim, "circular": 2, "categorical": len(v.categories)}[v.kind]
            for v in variables
        ]
        self.size = sum(self.widths)
        ends = torch.tensor(self.widths).cumsum(0).tolist()
        self.blocks = [slice(end - width, end) for end, width in zip(ends, self.widths, strict=True)]
        self.categorical = [index for index, v in enumerate(variables) if v.kind == "categorical"]
        self.circular = [index for index, v in enumerate(variables) if v.kind == "circular"]
        owner = torch.arange(len(variables)).repeat_interleave(torch.tensor(self.widths))
        self.register_buffer("owner", owner, persistent=False)
        is_category = torch.isin(owner, torch.tensor(self.categorical, dtype=torch.long))
        self.register_buffer("is_category", is_category, persistent=False)
        self.register_buffer("mean", torch.zeros(len(variables), dtype=torch.float64))
        self.register_buffer("deviation", torch.ones(len(variables), dtype=torch.float64))

    def fit(self, labels: Tensor, known: Tensor) -> None:
        for index, variable in enumerate(self.variables):
            values = labels[known[:, index], index].double()
            if not len(values):
                raise CrlkitError(
                    f"No training row has a label for {variable.name}. "
                    "Label some, or leave it out with --variables."
                )
            self.mean[index] = values.mean()
            self.deviation[index] = values.std(correction=0) if values.max() > values.min() else 1

    def forward(self, labels: Tensor) -> Tensor:
        """(..., variables) to (..., codes). Every value must be finite."""
        codes = ((labels - self.mean) / self.deviation).float()[..., self.owner]
        for index in self.circular:
            turn = labels[..., index] * (math.tau / self.variables[index].period)
            codes[..., self.blocks[index]] = torch.stack([turn.cos(), turn.sin()], -1).float()
        for index in self.categorical:
            codes[..., self.blocks[index]] = functional.one_hot(
                labels[..., index].long(), self.widths[index]
            ).float()
        return codes

    def read(self, codes: Tensor) -> Tensor:
        """(batch, codes) to (batch, variables). Codes after the last block are ignored."""
        columns = []
        for index, variable in enumerate(self.variables):
            block = codes[:, self.blocks[index]].double()
            if variable.kind == "categorical":
                columns.append(block.argmax(1).double())
            elif variable.kind == "circular":
                turn = torch.atan2(block[:, 1], block[:, 0]) % math.tau
                columns.append(turn * (variable.period / math.tau))
            else:
                columns.append(block.mean(1) * self.deviation[index] + self.mean[index])
        return torch.stack(columns, 1)

    def code_names(self, count: int) -> list[str]:
        """The blocks' names, then `style.N` for the rest of `count` codes."""
        names = [
            variable.name if width == 1 else f"{variable.name}.{position}"
            for variable, width in zip(self.variables, self.widths, strict=True)
            for position in range(width)
        ]
        return names + [f"style.{index}" for index in range(count - self.size)]
