"""Pretrained and users' networks as encoders."""

import copy
import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from crlkit.core.arrays import is_whole
from crlkit.core.discovery import load_object, source_hash
from crlkit.core.errors import CrlkitError
from crlkit.core.files import cache_folder, digest, locked, replacing
from crlkit.data.dataset import Dataset
from crlkit.runs.inference import encode_dataset


@dataclass(frozen=True)
class NamedNetwork:
    """A backbone, and the name by which a run finds it again."""

    reference: str
    network: nn.Module

    @classmethod
    def load(
        cls, source: Any, channels: int, config: dict[str, Any] | None = None, *, stored: bool = False
    ) -> "NamedNetwork":
        """From a module, its class, `module:name`, a hub name or a folder. With `config`, without weights."""
        if isinstance(source, str) and not names_code(source):
            from crlkit.nn.pretrained import backbone_from_config, load_backbone

            return cls(source, backbone_from_config(config) if config else load_backbone(source, channels))
        found = load_object(source, stored=stored) if isinstance(source, str) else source
        maker = type(found) if isinstance(found, nn.Module) else found
        is_named = isinstance(source, str) or not hasattr(maker, "__qualname__")
        reference = str(source) if is_named else f"{maker.__module__}:{maker.__qualname__}"
        try:
            network = found if isinstance(found, nn.Module) else found()
        except TypeError:
            network = None
        if not isinstance(network, nn.Module):
            raise CrlkitError(
                f"The backbone {reference} must be an nn.Module, or build one from no arguments."
            )
        return cls(reference, network)

    @property
    def config(self) -> dict[str, Any] | None:
        return getattr(self.network, "config_dict", None)

    @property
    def factory(self) -> Callable[[], nn.Module]:
        """It makes copies on the CPU, wherever the user's network is, since methods are built there."""
        return lambda: copy.deepcopy(self.network).cpu()

    @functools.cached_property
    def fingerprint(self) -> str:
        sums = [float(tensor.cpu().double().sum()) for tensor in self.network.state_dict().values()]
        code = [source_hash(type(self.network))] if names_code(self.reference) else []
        return digest(self.reference, repr(self.network), sums, *code)

    def features(self, data: Dataset, device: torch.device) -> Dataset:
        """The data with each observation replaced by its features, which are computed once and cached."""
        rows = digest(data.table.index.tolist())
        folder = cache_folder("features", digest(self.fingerprint, data.description.fingerprint, rows))
        with locked(folder, wait=True):
            if not is_whole(folder / "features.npy"):
                features = encode_dataset(self.factory().eval().to(device), data, device)
                with replacing(folder / "features.npy") as temporary:
                    np.save(temporary, features.reshape(len(data), -1).astype(np.float32))
        store = np.load(folder / "features.npy", mmap_mode="r")
        return replace(data, table=data.table.reset_index(drop=True), store=store, folder=None)


def names_code(reference: str) -> bool:
    """Whether a reference is `module:name`, as opposed to a hub name or a folder."""
    return ":" in reference and not reference.startswith("hf://") and not Path(reference).exists()
