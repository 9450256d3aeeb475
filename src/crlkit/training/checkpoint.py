"""The state of an unfinished run."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from crlkit.methods.base import Method
from crlkit.runs.migrations import upgrade_weights
from crlkit.runs.weights import read_tensors, under, write_tensors


def save_checkpoint(
    path: Path, method: Method, optimizers: list[Optimizer], average: nn.Module | None, notes: dict[str, Any]
) -> None:
    tensors = {f"model/{name}": tensor for name, tensor in method.state_dict().items()}
    if average:
        tensors |= {f"average/{name}": tensor for name, tensor in average.state_dict().items()}
    for name, _, state in _states(method, optimizers):
        tensors |= {f"optimizer/{name}/{key}": tensor for key, tensor in state.items()}
    write_tensors(path, tensors, notes)


class Checkpoint:
    """The weights come back first, since they decide which stages there are."""

    def __init__(self, path: Path, method: Method) -> None:
        self.tensors, self.notes = read_tensors(
            path, "Delete it, and the run starts again from its first step."
        )
        self.method = method
        method.load_state_dict(upgrade_weights(method, under(self.tensors, "model/")))

    def restore(self, optimizers: list[Optimizer], average: nn.Module | None) -> None:
        if average:
            average.load_state_dict(under(self.tensors, "average/"))
        for name, parameter, state in _states(self.method, optimizers):
            for key, tensor in under(self.tensors, f"optimizer/{name}/").items():
                # Fused Adam needs its moments laid out in memory as the parameter is.
                moment = key != "step"
                state[key] = (
                    torch.empty_like(parameter).copy_(tensor) if moment else tensor.to(parameter.device)
                )


def _states(model: nn.Module, optimizers: list[Optimizer]) -> Iterator[tuple[str, Tensor, dict[str, Tensor]]]:
    names = {parameter: name for name, parameter in model.named_parameters()}
    for optimizer in optimizers:
        for group in optimizer.param_groups:
            yield from (
                (names[parameter], parameter, optimizer.state[parameter]) for parameter in group["params"]
            )
