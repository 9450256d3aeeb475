"""What every decoder provides."""

from typing import Any, ClassVar

from torch import Tensor, nn
from torch.nn import functional

from crlkit.core.discovery import Registry
from crlkit.core.errors import CrlkitError

UNCHANGED_BELOW = 0.05
"""A pixel whose neighbourhood the model changes by less than about this keeps the input's detail."""


class Decoder(nn.Module):
    """Calling it turns (batch, codes) into the observations to expect. A direct decoder needs no more."""

    name: ClassVar[str]
    axes: ClassVar[tuple[int, ...]] = (1, 3)
    """What it can draw: vectors, which have one axis, and pictures, which have three."""
    generative: ClassVar[bool] = False
    """Whether it models what the codes leave out. It then trains in a stage of its own, on fixed codes."""

    def __init__(self, shape: tuple[int, ...], inputs: int, width: int) -> None:
        super().__init__()
        if len(shape) not in self.axes:
            kind = "pictures" if len(shape) == 3 else "vectors"
            raise CrlkitError(f"The decoder {self.name} cannot draw {kind}. Leave out --decoder.")

    def fit(self, codes: Tensor, observations: Tensor) -> None:
        """Set starting weights and statistics from a sample of the training split."""

    def error(self, codes: Tensor, observations: Tensor) -> Tensor:
        """The squared error, summed over an observation and averaged over the batch."""
        return (self(codes) - observations).square().sum() / len(codes)

    def loss(self, codes: Tensor, observations: Tensor) -> Tensor:
        """What training minimises."""
        return self.error(codes, observations)

    def abduct(self, codes: Tensor, observations: Tensor) -> Any:
        """The observations' own noise: all that `decode` needs to give them back from these codes."""
        return self(codes), observations

    def decode(self, codes: Tensor, noise: Any = None) -> Tensor:
        """Observations with the noise that `abduct` gave, or else with new noise."""
        return self(codes) if noise is None else with_detail(self(codes), *noise)


def with_detail(
    new: Tensor, old: Tensor, observations: Tensor, threshold: Tensor | float = UNCHANGED_BELOW
) -> Tensor:
    """`new`, plus what `old` misses of the observations."""
    if old.ndim == 2:
        return new + (observations - old)
    # Where an object moved, the old detail would be its ghost, so only still regions keep theirs.
    change = functional.avg_pool2d((new - old).square().mean(1, keepdim=True), 3, 1, 1)
    return new + (observations - old) * (-change / threshold**2).exp()


DECODERS = Registry("decoder", "crlkit.nn.decoders", Decoder)
