"""What a user asks to have trained, and where and how."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field

from crlkit.core.errors import unknown_name
from crlkit.core.settings import Settings, normalise_keys
from crlkit.methods.base import METHODS, Method, MethodSettings
from crlkit.nn.decoders import DECODERS


class Request(Settings):
    """Where and how to train, as opposed to what."""

    out: Path | None = None
    """The run folder."""
    seed: int = Field(0, ge=0, lt=2**63)
    """Fixes the initial weights, the batches and all noise."""
    preset: str | None = None
    """A named set of the method's settings."""
    force: bool = False
    """Replace a run that is already in the folder."""
    device: Annotated[str, BeforeValidator(str)] = "auto"
    """cpu, cuda, cuda:N or mps. By default, a CUDA GPU if there is one."""
    devices: int = Field(1, ge=1, le=64)
    """Share each batch among this many GPUs or processes."""
    threads: int | None = Field(None, ge=1, le=1024)
    """CPU threads for each device. By default, all."""
    tensorboard: Path | None = None
    """Log each check to this folder for TensorBoard."""


@dataclass(frozen=True)
class Recipe:
    """What to train: a method with validated settings."""

    method: type[Method]
    settings: MethodSettings
    backbone: Any = None
    """As the user gave it: a name, a module or its class."""
    learns_graph: bool = False
    """Whether the graph is estimated from the training labels first."""

    @classmethod
    def parse(
        cls,
        method: str | type[Method],
        settings: Mapping[str, Any],
        preset: str | None = None,
        *,
        learns_graph: bool = False,
    ) -> Self:
        found = METHODS.get(method)
        if preset is not None and preset not in found.presets:
            raise unknown_name("preset", preset, found.presets)
        values = found.presets.get(preset or "", {}) | normalise_keys(settings)
        if isinstance(decoder := values.get("decoder"), type) or ":" in str(decoder):
            # Code that the user names here is allowed. What a stored file names is not.
            values["decoder"] = DECODERS.reference(DECODERS.get(values["decoder"]))
        backbone = values.pop("backbone", None)
        return cls(found, found.Settings.parse(values), backbone, learns_graph)
