"""Weights and checkpoints, as safetensors."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from crlkit.core.errors import CrlkitError
from crlkit.core.files import replacing


def write_tensors(path: Path, tensors: dict[str, Tensor], notes: dict[str, Any] | None = None) -> None:
    copies = {
        name: tensor.detach().cpu().clone(memory_format=torch.contiguous_format)
        for name, tensor in tensors.items()
    }
    with replacing(path) as temporary:
        temporary.write_bytes(safetensors.torch.save(copies, notes and {"notes": json.dumps(notes)}))


def read_tensors(path: Path, remedy: str) -> tuple[dict[str, Tensor], dict[str, Any]]:
    try:
        with safetensors.safe_open(path, "pt") as file:
            notes = json.loads((file.metadata() or {}).get("notes", "{}"))
            return {name: file.get_tensor(name).clone() for name in file.keys()}, notes  # noqa: SIM118
    except safetensors.SafetensorError as error:
        raise CrlkitError(f"{path} is damaged ({error}). {remedy}") from None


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


def under(tensors: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {key.removeprefix(prefix): tensor for key, tensor in tensors.items() if key.startswith(prefix)}


def _states(model: nn.Module, optimizers: list[Optimizer]) -> Iterator[tuple[str, Tensor, dict[str, Tensor]]]:
    names = {parameter: name for name, parameter in model.named_parameters()}
    for optimizer in optimizers:
        for group in optimizer.param_groups:
            yield from (
                (names[parameter], parameter, optimizer.state[parameter]) for parameter in group["params"]
            )
