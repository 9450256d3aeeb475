"""Small building blocks."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn


def mlp(*widths: int, activation: Callable[[], nn.Module] = nn.SiLU) -> nn.Sequential:
    layers = [layer for a, b in pairwise(widths) for layer in (nn.Linear(a, b), activation())]
    return nn.Sequential(*layers[:-1])


def zero_last_layer(network: nn.Module) -> None:
    """The network's output starts at zero."""
    for parameter in [*network.modules()][-1].parameters():
        nn.init.zeros_(parameter)


class BatchedLinear(nn.Module):
    """`count` separate linear maps in one operation: (count, batch, inputs) to (count, batch, outputs)."""

    def __init__(self, count: int, inputs: int, outputs: int) -> None:
        super().__init__()
        bound = inputs**-0.5
        self.weight = nn.Parameter(torch.empty(count, inputs, outputs).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(count, 1, outputs).uniform_(-bound, bound))

    def forward(self, inputs: Tensor, chosen: Tensor | None = None) -> Tensor:
        """With `chosen`, the inputs are those of these maps only."""
        if chosen is None:
            return torch.baddbmm(self.bias, inputs, self.weight)
        return torch.baddbmm(self.bias.index_select(0, chosen), inputs, self.weight.index_select(0, chosen))


def batched_mlp(count: int, *widths: int, activation: Callable[[], nn.Module] = nn.SiLU) -> nn.Sequential:
    """`count` separate networks, evaluated together."""
    layers = [layer for a, b in pairwise(widths) for layer in (BatchedLinear(count, a, b), activation())]
    return nn.Sequential(*layers[:-1])


def apply_chosen(networks: nn.Sequential, inputs: Tensor, chosen: Tensor) -> Tensor:
    """Only some networks of a `batched_mlp`."""
    for layer in networks:
        inputs = layer(inputs, chosen) if isinstance(layer, BatchedLinear) else layer(inputs)
    return inputs


class ObservationScale(nn.Module):
    """The training split's mean observation and spread. The loop calls every module's `fit_observations`."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.is_picture = len(shape) == 3
        mean = torch.zeros(1, *shape)
        self.register_buffer("mean", mean.to(memory_format=torch.channels_last) if self.is_picture else mean)
        self.register_buffer("deviation", torch.ones(() if self.is_picture else shape))

    def fit_observations(self, mean: Tensor, variance: Tensor) -> None:
        # Pixels share one scale, so that those which barely change are not blown up.
        deviation = (variance.mean() if self.is_picture else variance).sqrt()
        self.mean.copy_(mean)
        self.deviation.copy_(torch.where(deviation > 0, deviation, 1))

    def forward(self, observations: Tensor) -> Tensor:
        return (observations - self.mean).mul_(1 / self.deviation)


def has_bfloat16(device_type: str) -> bool:
    if device_type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device_type == "cpu" and bool(torch.cpu._is_avx512_bf16_supported())


def mixed_precision(module: nn.Module, device: torch.device) -> AbstractContextManager[Any]:
    """bfloat16 for a module's large layers while it trains, where the hardware has it.

    Only those layers use it: codes, flows and densities need more than its three digits.
    """
    return half_precision(device) if module.training else nullcontext()


def half_precision(device: torch.device) -> AbstractContextManager[Any]:
    return torch.autocast(device.type, torch.bfloat16) if has_bfloat16(device.type) else nullcontext()
