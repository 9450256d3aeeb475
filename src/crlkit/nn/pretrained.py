"""Pretrained image encoders from the Hugging Face hub or a folder, each with its own input normalisation."""

import inspect
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from crlkit.core.errors import CrlkitError, import_extra

# Given outright, because a configuration may name an attention kernel that would be downloaded and run.
NO_FOREIGN_CODE = {"trust_remote_code": False, "attn_implementation": "eager"}
SMALLEST_SIDE, FEWEST_PATCHES = 32, 4


class Backbone(nn.Module):
    """Floats in [0, 1], (batch, channels, height, width), to features, (batch, `features`).

    Pictures keep their size as far as the model allows, since enlarging them adds cost and no detail.
    `config_dict` is all that `backbone_from_config` needs to build the same architecture offline.
    """

    mean: Tensor
    deviation: Tensor

    def __init__(self, model: Any, config_dict: dict[str, Any]) -> None:
        super().__init__()
        self.model, self.config_dict = model, config_dict
        for name in ("mean", "deviation"):
            self.register_buffer(name, torch.tensor(config_dict[name]).view(1, -1, 1, 1), persistent=False)
        interpolates = "interpolate_pos_encoding" in inspect.signature(model.forward).parameters
        self.arguments = {"interpolate_pos_encoding": True} if interpolates else {}
        self.any_size = interpolates or not any(
            "position_embedding" in name and not hasattr(module, "interpolate_pos_encoding")
            for module in model.modules()
            for name, _ in (*module.named_parameters(recurse=False), *module.named_children())
        )
        with torch.no_grad():
            self.features: int = self.eval()(torch.zeros(1, 3, SMALLEST_SIDE, SMALLEST_SIDE)).shape[1]

    def forward(self, pictures: Tensor) -> Tensor:
        size = [self._side(side) for side in pictures.shape[-2:]]
        if size != list(pictures.shape[-2:]):
            pictures = nn.functional.interpolate(pictures, size, mode="bilinear")
        if (channels := getattr(self.model.config, "num_channels", 3)) == 1:
            pictures = pictures.mean(1, keepdim=True)
        pixels = (pictures.expand(-1, channels, -1, -1) - self.mean) / self.deviation
        output = self.model(pixel_values=pixels, **self.arguments)
        if self.config_dict["pooled"] and getattr(output, "pooler_output", None) is not None:
            features: Tensor = output.pooler_output.flatten(1)
        else:
            hidden = output.last_hidden_state
            features = hidden.mean((2, 3)) if hidden.ndim == 4 else hidden[:, 0]
        return features

    def _side(self, side: int) -> int:
        patch = getattr(self.model.config, "patch_size", None)
        if not self.any_size:
            return int(self.model.config.image_size)
        if not isinstance(patch, int):
            return max(side, SMALLEST_SIDE)
        return patch * max(-(-side // patch), FEWEST_PATCHES, SMALLEST_SIDE // patch)


def load_backbone(reference: str, channels: int) -> Backbone:
    """The model with this hub id, `hf://` id or folder, in `eval()` mode. It reads safetensors only."""
    if channels not in (1, 3):
        raise CrlkitError(
            f"A pretrained backbone takes grey or RGB pictures, not {channels} channels. Leave it out."
        )
    transformers = import_extra("transformers", "pretrained")
    name = str(Path(reference).expanduser()) if reference.startswith("~") else reference.removeprefix("hf://")
    try:
        with _quiet(transformers):
            model, loading = transformers.AutoModel.from_pretrained(
                name, use_safetensors=True, dtype=torch.float32, output_loading_info=True, **NO_FOREIGN_CODE
            )
        model = getattr(model, "vision_model", model)  # CLIP and its kin also hold a text encoder.
        if model.main_input_name != "pixel_values":
            raise ValueError("it is not an image model")
        # A classifier's checkpoint may lack the pooler, which transformers then fills with random weights.
        pooled = not any("pooler" in key for key in loading["missing_keys"])
        if untrained := [
            key for key in loading["missing_keys"] if "pooler" not in key and "num_batches" not in key
        ]:
            raise ValueError(f"its checkpoint lacks weights such as {untrained[0]}")
        architecture = model.config.to_dict()
        for key in ("id2label", "label2id", "_name_or_path"):
            architecture.pop(key, None)
        config = {"model": architecture, "pooled": pooled} | _normalisation(transformers, name)
        return Backbone(model, json.loads(json.dumps(config)))
    except (OSError, ValueError, ImportError) as error:
        reason = str(error).strip().splitlines()[0].rstrip(".")
        raise CrlkitError(
            f"Cannot load the pretrained model {reference!r}: {reason}. Give the hub id or the folder of a "
            "transformers image model with safetensors weights, such as microsoft/resnet-18."
        ) from None


def backbone_from_config(config_dict: dict[str, Any]) -> Backbone:
    """The architecture of a loaded backbone, with random weights and without the network."""
    transformers = import_extra("transformers", "pretrained")
    settings = {key: value for key, value in config_dict["model"].items() if "_implementation" not in key}
    with _quiet(transformers):
        model = transformers.AutoModel.from_config(
            transformers.AutoConfig.for_model(**settings), **NO_FOREIGN_CODE
        )
    return Backbone(model, config_dict)


def _normalisation(transformers: Any, name: str) -> dict[str, list[float]]:
    """Read from the processor's settings, because the processor classes themselves need torchvision."""
    settings, _ = transformers.ImageProcessingMixin.get_image_processor_dict(name)
    if not settings.get("do_normalize", True):
        settings |= {"image_mean": 0.0, "image_std": 1.0}
    if not {"image_mean", "image_std"} <= settings.keys():
        raise ValueError("its preprocessor_config.json has no image_mean and image_std")
    # What the processor would make of a white pixel before it normalises.
    white = 255 * (settings.get("rescale_factor", 1 / 255) if settings.get("do_rescale", True) else 1)
    values = {"mean": settings["image_mean"], "deviation": settings["image_std"]}
    return {key: (torch.tensor(value).flatten() / white).tolist() for key, value in values.items()}


@contextmanager
def _quiet(transformers: Any) -> Iterator[None]:
    """Hide the report of the classifier head that a backbone leaves unused."""
    level = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    try:
        yield
    finally:
        transformers.logging.set_verbosity(level)
