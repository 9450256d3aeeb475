"""The state of an unfinished run."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from crlkit.runs.weights import read_tensors, under, write_tensors


def save_checkpoint(path: Path, model: nn.Module, optimizers: list[Optimizer], notes: dict[str, Any]) -> None:
    tensors = {f"model/{name}": tensor for name, tensor in model.state_dict().items()}
    for name, _, state in _states(model, optimizers):
        tensors |= {f"optimizer/{name}/{key}": tensor for key, tensor in state.items()}
    write_tensors(path, tensors, notes)


def load_checkpoint(path: Path, model: nn.Module, optimizers: list[Optimizer]) -> dict[str, Any]:
    tensors, notes = read_tensors(path, "Delete it, and the run starts again from its first step.")
    model.load_state_dict(under(tensors, "model/"))
    for name, parameter, state in _states(model, optimizers):
        for key, tensor in under(tensors, f"optimizer/{name}/").items():
            # Fused Adam needs its moments laid out in memory as the parameter is.
            state[key] = (
                tensor.to(parameter.device) if key == "step" else torch.empty_like(parameter).copy_(tensor)
            )
    return notes


def _states(model: nn.Module, optimizers: list[Optimizer]) -> Iterator[tuple[str, Tensor, dict[str, Tensor]]]:
    names = {parameter: name for name, parameter in model.named_parameters()}
    for optimizer in optimizers:
        for group in optimizer.param_groups:
            yield from (
                (names[parameter], parameter, optimizer.state[parameter]) for parameter in group["params"]
            )
