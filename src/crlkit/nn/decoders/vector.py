"""The direct decoder for vectors."""

from torch import Tensor

from crlkit.nn.decoders.base import Decoder
from crlkit.nn.layers import ObservationScale, mlp


class VectorDecoder(Decoder):
    """A small network. Its error is in standard deviations of each feature."""

    name = "vector"
    axes = (1,)

    def __init__(self, shape: tuple[int, ...], inputs: int, width: int) -> None:
        super().__init__(shape, inputs, width)
        self.scale = ObservationScale(shape)
        self.network = mlp(inputs, width, width, width, shape[0])

    def forward(self, codes: Tensor) -> Tensor:
        return self.network(codes) * self.scale.deviation + self.scale.mean

    def error(self, codes: Tensor, observations: Tensor) -> Tensor:
        return (self.network(codes) - self.scale(observations)).square().sum() / len(codes)
