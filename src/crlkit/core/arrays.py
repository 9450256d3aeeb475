"""Arrays from files and from other libraries, without running any code that a file holds."""

import pickle
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from crlkit.core.errors import CrlkitError, unknown_name

ARRAY_SUFFIXES = (".npy", ".npz", ".safetensors", ".pt", ".pth")


def split_key(path: str | Path) -> tuple[Path, str | None]:
    """Separate `file.npz:key` or `book.xlsx:sheet`. A colon within an existing file's name stays."""
    file, _, key = str(path).rpartition(":")
    return (Path(file), key) if Path(file).is_file() and not Path(path).exists() else (Path(path), None)


def read_array(path: str | Path) -> np.ndarray:
    """The array in a file. Where a file holds several, `file.npz:key` names one."""
    file, key = split_key(path)
    if not file.is_file():
        raise CrlkitError(f"There is no file {file}. Check the path.")
    try:
        if file.suffix.lower() == ".safetensors":
            return _read_safetensors(file, key)
        if file.suffix.lower() in (".pt", ".pth"):
            return to_array(_choose(_read_torch(file), file, key), str(path))
        with file.open("rb") as stream:
            return np.asarray(_choose(np.load(stream, allow_pickle=False), file, key))
    except (ValueError, EOFError, zipfile.BadZipFile, pickle.UnpicklingError):
        raise CrlkitError(
            f"{file} is damaged, or holds Python objects, which are never loaded because that can run code. "
            "Save a plain array or tensor of numbers."
        ) from None


def is_whole(path: Path) -> bool:
    """Whether an .npy file is there, and as long as its header says."""
    try:
        np.load(path, mmap_mode="r")
    except (FileNotFoundError, ValueError, EOFError):
        return False
    return True


def to_array(value: Any, what: str) -> np.ndarray:
    """An array from a tensor (on any device, with gradients, in any precision), a list or an array."""
    if isinstance(value, list | tuple) and value and hasattr(value[0], "detach"):
        value = [to_array(item, what) for item in value]
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        value = (value.float() if value.is_floating_point() and value.element_size() < 4 else value).numpy()
    if isinstance(value, np.ma.MaskedArray):
        return np.ma.filled(value.astype(float), np.nan)
    try:
        return np.asarray(value)
    except ValueError:
        raise CrlkitError(f"The rows of {what} differ in length. Give one value for each column.") from None


def _choose(content: Any, file: Path, key: str | None) -> Any:
    if not isinstance(content, Mapping):
        if key is not None:
            raise CrlkitError(f"{file} holds one array without a name. Leave out ':{key}'.")
        return content
    names = {str(name): name for name in content}
    if key is None and len(names) != 1:
        raise CrlkitError(
            f"{file} holds the arrays {', '.join(names) or 'none'}. Name one, as in {file}:NAME"
        )
    if key is not None and key not in names:
        raise unknown_name(f"array in {file}", key, names)
    return content[names[key or next(iter(names))]]


def _read_safetensors(file: Path, key: str | None) -> np.ndarray:
    import safetensors

    try:
        with safetensors.safe_open(file, "numpy") as tensors:
            name = _choose({name: name for name in tensors.keys()}, file, key)  # noqa: SIM118
            if tensors.get_slice(name).get_dtype() != "BF16":
                return np.asarray(tensors.get_tensor(name))
    except (safetensors.SafetensorError, TypeError, AttributeError) as error:
        raise ValueError(error) from None
    # NumPy has no bfloat16, which is the upper half of a float32.
    stored = dict(safetensors.deserialize(file.read_bytes()))[name]
    return (np.frombuffer(stored["data"], "<u2").astype("<u4") << 16).view("<f4").reshape(stored["shape"])


def _read_torch(file: Path) -> Any:
    import torch

    try:
        return torch.load(file, map_location="cpu", weights_only=True)
    except (RuntimeError, LookupError) as error:
        raise ValueError(error) from None
