"""Starting weights that are scaled on data (Mishkin and Matas 2016).

With PyTorch's own, a signal fades layer by layer, and an autoencoder draws the mean picture for hundreds of
steps. Under a prior it may never draw anything else.
"""

import torch
from torch import Tensor, nn

from crlkit.nn.encoders import BackboneEncoder


def calibrate_encoder(encoder: nn.Module, observations: Tensor) -> None:
    """A backbone keeps its weights."""
    standardise(encoder, observations, encoder.head if isinstance(encoder, BackboneEncoder) else encoder)


@torch.no_grad()
def standardise(network: nn.Module, inputs: Tensor, part: nn.Module) -> None:
    """Give the outputs of each layer in `part` mean 0 and, on average, variance 1 over these inputs."""

    def rescale(layer: nn.Linear | nn.Conv2d, given: tuple[Tensor], output: Tensor) -> Tensor:
        spread = output.var(0, correction=0).mean().sqrt()
        gain = torch.where(spread > 1e-4, 1 / spread, 1)
        layer.weight.mul_(gain)
        if layer.bias is not None:
            layer.bias.sub_(output.transpose(0, 1).flatten(1).mean(1)).mul_(gain)
        return layer.forward(*given)

    layers = [layer for layer in part.modules() if isinstance(layer, nn.Linear | nn.Conv2d)]
    hooks = [layer.register_forward_hook(rescale) for layer in layers]
    network(inputs)
    for hook in hooks:
        hook.remove()
