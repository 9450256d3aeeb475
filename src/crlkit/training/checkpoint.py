"""Weights and checkpoints, as safetensors."""

import json
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor, nn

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


def save_checkpoint(
    path: Path, model: nn.Module, optimizer: torch.optim.Optimizer, notes: dict[str, Any]
) -> None:
    tensors = {f"model/{name}": tensor for name, tensor in model.state_dict().items()}
    for index, state in optimizer.state_dict()["state"].items():
        tensors |= {f"optimizer/{index}/{name}": tensor for name, tensor in state.items()}
    write_tensors(path, tensors, notes)


def load_checkpoint(path: Path, model: nn.Module, optimizer: torch.optim.Optimizer) -> dict[str, Any]:
    tensors, notes = read_tensors(path, "Delete it, and the run starts again from its first step.")
    model.load_state_dict(
        {key.removeprefix("model/"): t for key, t in tensors.items() if key.startswith("model/")}
    )
    parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
    for key, tensor in tensors.items():
        if key.startswith("optimizer/"):
            _, index, name = key.split("/")
            parameter = parameters[int(index)]
            # Fused Adam needs its moments laid out in memory as the parameter is.
            restored = (
                tensor.to(parameter.device) if name == "step" else torch.empty_like(parameter).copy_(tensor)
            )
            optimizer.state[parameter][name] = restored
    return notes
