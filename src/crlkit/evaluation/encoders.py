"""Whatever a user asks to have evaluated, as a function from a dataset to codes."""

import copy
import functools
import math
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from crlkit.core.discovery import load_object
from crlkit.core.errors import CrlkitError
from crlkit.data.dataset import Dataset
from crlkit.metrics.inputs import check_width
from crlkit.runs.backbones import NamedNetwork, names_code
from crlkit.runs.inference import choose_device, encode_dataset
from crlkit.runs.run import Run, load_run


def resolve(model: Any, device: str = "auto") -> Any:
    """A run folder becomes its Run and `module:name` its object. A pretrained model stays a name."""
    is_ours = isinstance(model, str | os.PathLike | type)
    if isinstance(model, str | os.PathLike):
        name = os.fspath(model)
        if names_code(name):
            model = load_object(name)
        elif name.startswith("hf://") or Path(name, "config.json").is_file():
            return name
        else:
            return load_run(name, device=device)
    if isinstance(model, type):
        model = NamedNetwork.load(model, 0).network if issubclass(model, nn.Module) else model()
    if not (isinstance(model, Run) or callable(model)):
        raise CrlkitError(f"Cannot evaluate a {type(model).__name__}. Pass a run, a module or a function.")
    return _on_device(model, choose_device(device)) if is_ours or device != "auto" else model


def codes_of(model: Any, data: Dataset, device: str = "auto") -> NDArray[Any]:
    """`model` comes from `resolve`. A module runs where its weights are, and is left in its mode."""
    if isinstance(model, Run):
        # The scores show what unfamiliar pictures cost, and intervened ones are unfamiliar on purpose.
        return model.encode(data, warn=False)
    if isinstance(model, str):
        target = choose_device(device)
        return np.asarray(NamedNetwork.load(model, data.shape[0]).features(data, target).store)
    module, weight = _module_and_weight(model)
    if weight is None:
        weight = torch.zeros((), device="cpu" if device == "auto" else choose_device(device))
    with _evaluating(module):
        return encode_dataset(functools.partial(_call, model, weight.dtype), data, weight.device)


def _module_and_weight(model: Any) -> tuple[Any, torch.Tensor | None]:
    """The module that is the model, or whose method it is, and its first weight."""
    module = model if isinstance(model, nn.Module) else getattr(model, "__self__", None)
    return module, next(module.parameters(), None) if isinstance(module, nn.Module) else None


def _on_device(model: Any, device: torch.device) -> Any:
    """A copy is moved, so that the user's own module stays where it is."""
    _, weight = _module_and_weight(model)
    if weight is None or weight.device == torch.empty(0, device=device).device:
        return model
    model = copy.deepcopy(model)
    _module_and_weight(model)[0].to(device)
    return model


def _call(encoder: Callable[..., Any], dtype: torch.dtype, inputs: torch.Tensor) -> Any:
    # Contiguous, because users' networks call `view`.
    codes = encoder(inputs.to(dtype).contiguous())
    check_width(0, math.prod(getattr(codes, "shape", ())[1:]))
    return codes


@contextmanager
def _evaluating(module: Any) -> Iterator[None]:
    modes = {part: part.training for part in module.modules()} if isinstance(module, nn.Module) else {}
    try:
        for part in modes:
            part.training = False
        yield
    finally:
        for part, mode in modes.items():
            part.training = mode
