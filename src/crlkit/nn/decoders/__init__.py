"""Decoders, one file each. The class named `my-name` lives in `my_name.py`."""

from crlkit.nn.decoders.base import DECODERS, Decoder


def build_decoder(shape: tuple[int, ...], inputs: int, width: int = 128, name: str | None = None) -> Decoder:
    """By default, the direct decoder for observations of this shape."""
    return DECODERS.get(name or ("patch" if len(shape) == 3 else "vector"), stored=True)(shape, inputs, width)
