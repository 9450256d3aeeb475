"""Labels in the data's own units, to and from blocks of codes."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from crlkit.core.errors import CrlkitError
from crlkit.core.progress import say
from crlkit.core.variables import Variable
from crlkit.nn.blocks import Blocks

LOG_SCALE_GAIN = 0.4
"""A variable goes on a log scale if a Gaussian then fits it better by this many nats a row."""
LEAST_LEVELS = 4


class LabelScale(nn.Module):
    """One block of codes per variable.

    A continuous variable is standardised and repeated `variable_dim` times, a circular one is its cosine and
    sine, and a categorical one is one-hot. Values are float64, so that a large offset loses no digits.
    """

    mean: Tensor
    deviation: Tensor
    knee: Tensor
    """Above 0, the variable is taken as asinh(value / knee): a log scale that is defined for any value."""
    support: Tensor
    """The lowest and highest value that each variable can take."""
    is_whole: Tensor

    def __init__(self, variables: Sequence[Variable], variable_dim: int = 1) -> None:
        super().__init__()
        self.variables, count = tuple(variables), len(variables)
        widths = {"continuous": variable_dim, "circular": 2}
        self.categorical = [index for index, v in enumerate(variables) if v.kind == "categorical"]
        self.circular = [index for index, v in enumerate(variables) if v.kind == "circular"]
        self.blocks = Blocks([widths.get(v.kind, len(v.categories)) for v in variables], self.categorical)
        self.size = self.blocks.size
        for name, value in {"mean": 0, "deviation": 1, "knee": 0}.items():
            self.register_buffer(name, torch.full((count,), value, dtype=torch.float64))
        self.register_buffer("support", torch.tensor([[-math.inf], [math.inf]]).double().repeat(1, count))
        self.register_buffer("is_whole", torch.zeros(count, dtype=torch.bool))

    def fit(self, labels: Tensor, known: Tensor) -> None:
        for index, variable in enumerate(self.variables):
            values = labels[known[:, index], index]
            if not len(values):
                raise CrlkitError(
                    f"No training row has a label for {variable.name}. "
                    "Label some, or leave it out with --variables."
                )
            if variable.kind == "continuous":
                self.support[:, index] = values.new_tensor(_support(values))
                self.is_whole[index] = (values == values.round()).all()
                if knee := _knee(values):
                    say(f"{variable.name} spans orders of magnitude, so its codes follow its logarithm.")
                    self.knee[index], values = knee, (values / knee).asinh()
            self.mean[index] = values.mean()
            self.deviation[index] = values.std(correction=0) if values.max() > values.min() else 1

    def forward(self, labels: Tensor) -> Tensor:
        """(..., variables) to (..., codes). Every value must be finite."""
        warped = torch.where(self.knee > 0, (labels / self.knee).asinh(), labels)
        codes = ((warped - self.mean) / self.deviation).float()[..., self.blocks.owner]
        for index in self.circular:
            turn = labels[..., index] * (math.tau / self.variables[index].period)
            codes[..., self.blocks.slices[index]] = torch.stack([turn.cos(), turn.sin()], -1).float()
        for index in self.categorical:
            one_hot = functional.one_hot(labels[..., index].long(), self.blocks.widths[index])
            codes[..., self.blocks.slices[index]] = one_hot.float()
        return codes

    def known_codes(self, labels: Tensor | None, known: Tensor | None) -> tuple[Tensor, Tensor]:
        """A batch's labels as codes, 0 where unknown, and their mask."""
        assert labels is not None and known is not None
        mask = known[..., self.blocks.owner]
        return mask * self(labels), mask

    def read(self, codes: Tensor) -> Tensor:
        """(batch, codes) to the nearest values that the variables can take. Later codes are ignored."""
        values = self.values(codes).clamp(*self.support)
        return torch.where(self.is_whole, values.round(), values)

    def values(self, codes: Tensor) -> Tensor:
        """The inverse of `forward`."""
        columns = []
        for index, variable in enumerate(self.variables):
            block = codes[:, self.blocks.slices[index]].to(self.mean.dtype)
            if variable.kind == "categorical":
                columns.append(block.argmax(1).to(block.dtype))
            elif variable.kind == "circular":
                turn = torch.atan2(block[:, 1], block[:, 0]) % math.tau
                columns.append(turn * (variable.period / math.tau))
            else:
                columns.append(block.mean(1) * self.deviation[index] + self.mean[index])
        warped = torch.stack(columns, 1)
        return torch.where(self.knee > 0, warped.sinh() * self.knee, warped)

    def code_names(self, count: int) -> list[str]:
        """The blocks' names, then `style.N` for the rest of `count` codes."""
        names = [
            variable.name if width == 1 else f"{variable.name}.{position}"
            for variable, width in zip(self.variables, self.blocks.widths, strict=True)
            for position in range(width)
        ]
        return names + [f"style.{index}" for index in range(count - self.size)]


def _support(values: Tensor) -> tuple[float, float]:
    """Labels of one sign keep it. Those that fill the range of a share or a percentage stay within it."""
    low, high = float(values.min()), float(values.max())
    if low >= 0:
        return low / 100, next((top for top in (1, 100) if 0.95 * top <= high <= top), math.inf)
    return -math.inf, high / 100 if high <= 0 else math.inf


def _knee(values: Tensor) -> float:
    """Where the log scale starts, or 0 if the plain scale is as good."""
    sizes = values[values != 0].abs()
    if len(values.unique()) < LEAST_LEVELS:
        return 0.0
    knee = float(sizes.kthvalue(len(sizes) // 20 + 1).values)
    log_slope = -0.5 * (values.square() + knee**2).log().mean()
    gain = (values.std() / (values / knee).asinh().std()).log() + log_slope
    return knee if gain > LOG_SCALE_GAIN else 0.0
