"""Pictures as bytes of one shape. Importing and encoding both convert them here, so they cannot disagree."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from crlkit.core.errors import CrlkitError
from crlkit.data.media.folders import find_files
from crlkit.data.media.formats import SUFFIXES, Decoded, Named, Picture, is_colour, opened, upright
from crlkit.data.media.tones import ConversionError, ToneCurve

Shape = tuple[int, ...]
Check = Callable[[Decoded], None]

DEFAULT_SIDE = 128
FRACTIONS, BYTES, WORDS = (ToneCurve.linear(0, white) for white in (1, 255, 65535))
FAINT_WORDS = 4095
"""On the whole 16-bit range, a picture that stays below this has 16 grey levels at most."""


@dataclass(frozen=True)
class Conversion:
    """How any picture becomes an observation. A dataset stores one, and so do the runs trained on it.

    It depends on the picture alone. Transparent parts are laid over white.
    """

    shape: Shape
    """(height, width, channels). With 4 channels, none is alpha."""
    tones: ToneCurve | None = None
    """For pictures of more than 8 bits. Without a curve they are taken to fill their type's range."""
    floats: bool = False
    """Whether the curve is of floats. If not, floats from 0 to 1 are fractions of white."""
    scale: float | None = None
    """One scale for all pictures, with black around them. Without it each is scaled to fit, and its edges
    are repeated."""

    deep_colour: ClassVar[bool] = True

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> Self:
        tones = content["tones"] and ToneCurve(**{k: v and tuple(v) for k, v in content["tones"].items()})
        return cls(tuple(content["shape"]), tones, content["floats"], content["scale"])

    def agrees_with(self, other: "Conversion") -> bool:
        """Whether a picture that both accept gets the same bytes."""
        first, second = (
            (c.shape, c.scale, c.tones and (c.tones.values, c.tones.greys)) for c in (self, other)
        )
        return first == second

    @property
    def is_of_masks(self) -> bool:
        return self.tones is not None and self.tones.values == (0, 1) and not self.floats

    def tones_of(self, picture: NDArray[Any]) -> ToneCurve:
        """The curve for one picture's values, without alpha."""
        if picture.dtype == np.uint8:
            return FRACTIONS if self.is_of_masks and picture.max() <= 1 else BYTES
        if picture.dtype.kind != "f":
            return self.tones or (WORDS if picture.itemsize in (2, 4) else BYTES)
        if self.tones is None or (not self.floats and 0 <= picture.min() <= picture.max() < 1.001):
            return FRACTIONS
        return self.tones

    def convert(self, image: Decoded, name: str) -> NDArray[np.uint8]:
        if isinstance(image, np.ndarray):
            return self.convert_block(image[None], name)[0]
        image = _over_white(image)
        if self.is_of_masks and np.asarray(image).max() <= 1:
            image = image.point(lambda value: 255 * value)
        return self.fitted(image, name)

    def convert_block(self, block: NDArray[Any], name: str) -> NDArray[np.uint8]:
        """Pictures as (rows, height, width, channels) of any type."""
        block = block * np.uint8(255) if block.dtype == bool else block
        colours, alpha = self.without_alpha(block)
        greys = self._greys(colours, name)
        if alpha is not None:
            layers = np.concatenate([greys, np.rint(255 * alpha).astype(np.uint8)], axis=-1)
            return np.stack([self.fitted(_over_white(Image.fromarray(each)), name) for each in layers])
        if greys.shape[1:] == self.shape and self.scale in (None, 1):
            return greys
        if greys.shape[-1] == 3 or self.shape[2] != 4:
            return np.stack([self.fitted(Image.fromarray(_plain(picture)), name) for picture in greys])
        if greys.shape[-1] != 4:
            raise CrlkitError(f"{name} has {greys.shape[-1]} channels, where 4 are needed.")
        grey = Conversion((*self.shape[:2], 1), scale=self.scale)
        return np.concatenate([grey.convert_block(plane, name) for plane in np.split(greys, 4, -1)], axis=-1)

    def without_alpha(self, pixels: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.float32] | None]:
        """The colours, and any alpha channel from 0 to 1."""
        if pixels.shape[-1] not in (2, 4) or self.shape[2] == 4:
            return pixels, None
        return pixels[..., :-1], (pixels[..., -1:] / opaque(pixels)).clip(0, 1).astype(np.float32)

    def size_of(self, width: int, height: int, name: str) -> tuple[int, int]:
        """The (width, height) that a picture takes up."""
        scale = self.scale or min(self.shape[1] / width, self.shape[0] / height)
        size = (max(1, round(width * scale)), max(1, round(height * scale)))
        if self.scale is None:
            only_rounding = self.shape[1] - size[0] <= 1 and self.shape[0] - size[1] <= 1
            return (self.shape[1], self.shape[0]) if only_rounding else size
        if size[0] > self.shape[1] or size[1] > self.shape[0]:
            raise ConversionError(
                f"Cannot pad {name}: at {width}×{height} it is larger than the data's largest, about "
                f"{self.shape[1] / scale:.0f}×{self.shape[0] / scale:.0f}. Crop it, or add it to that data."
            )
        return size

    def padded(self, pixels: NDArray[np.uint8]) -> NDArray[np.uint8]:
        """Black shows a picture's size. Where that is not wanted, it would be a feature of its own."""
        if pixels.shape == self.shape:
            return pixels
        gaps = [(gap // 2, gap - gap // 2) for gap in np.subtract(self.shape, pixels.shape)]
        return np.pad(pixels, gaps, mode="constant") if self.scale else np.pad(pixels, gaps, mode="edge")

    def fitted(self, image: Image.Image, name: str) -> NDArray[np.uint8]:
        """An 8-bit grey or RGB picture in the stored shape."""
        if (image.height, image.width, len(image.mode)) == self.shape and self.scale is None:
            return np.ndarray(self.shape, np.uint8, image.tobytes())
        size, channels = self.size_of(*image.size, name), self.shape[2]
        if image.size != size:
            image = image.resize(size, Image.Resampling.BICUBIC, reducing_gap=3)
        if len(image.mode) != channels:
            if channels not in (1, 3):
                raise CrlkitError(f"{name} cannot give the {channels} channels needed. Pass an array.")
            image = image.convert("L" if channels == 1 else "RGB")
        return self.padded(np.asarray(image).reshape(size[1], size[0], channels))

    def _greys(self, colours: NDArray[Any], name: str) -> NDArray[np.uint8]:
        if colours.dtype == np.uint8 and not self.is_of_masks:
            return colours
        tones = self.tones_of(colours)
        if colours.dtype == np.uint8 and tones is FRACTIONS:
            return colours * np.uint8(255)
        may_be_fractions = colours.dtype == np.uint8 or (colours.dtype.kind == "f" and not self.floats)
        if may_be_fractions and tones is not FRACTIONS and len(colours) > 1:  # Each picture tells for itself.
            return np.concatenate([self._greys(picture[None], name) for picture in colours])
        if tones is WORDS and 0 < (peak := colours.max((1, 2, 3)).min()) <= FAINT_WORDS:
            raise ConversionError(
                f"Cannot convert {name}: it has more than 8 bits, unlike the training pictures, and reaches "
                f"only {peak}. Give the value of white with --white."
            )
        return tones.to_greys(colours, name)


def find_images(folder: str | Path) -> list[Path]:
    """The pictures in a folder and its subfolders, sorted."""
    return [Path(folder, name) for name in find_files(folder) if name.lower().endswith(SUFFIXES)]


def read_image(
    picture: Picture,
    conversion: Conversion | Shape | None = None,
    *,
    white: float | None = None,
    name: str = "",
    check: Check | None = None,
) -> NDArray[np.uint8]:
    """An upright picture as uint8 (height, width, channels). `name` stands for it in an error.

    A shape, with `white` for deep pictures, stands for a conversion. By default the picture keeps its own.
    """
    if isinstance(conversion, tuple):
        conversion = Conversion(conversion, ToneCurve.linear(0, white) if white else None, white is not None)
    name = name or (str(picture) if isinstance(picture, str | Path) else "the picture")
    with opened(picture, name, deep_colour=conversion is None or conversion.deep_colour) as image:
        if check:
            check(image)
        if isinstance(image, Image.Image):
            if conversion and conversion.scale is None and image is not picture:
                image.draft(None, (2 * max(conversion.shape[:2]),) * 2)  # JPEG can skip detail as it decodes.
            image = upright(image)
        if conversion is None:
            sides = image.shape[:2] if isinstance(image, np.ndarray) else image.size[::-1]
            conversion = Conversion((*sides, 3 if is_colour(image) else 1))
        return conversion.convert(image, name)


def decode(
    pictures: Iterable[Named], conversion: Conversion, check: Check | None
) -> Iterator[NDArray[np.uint8]]:
    return (read_image(picture, conversion, name=name, check=check) for picture, name in pictures)


def resized(observations: NDArray[np.uint8], shape: Shape) -> NDArray[np.uint8]:
    """Stored pictures, (rows, height, width, channels), in another shape."""
    return Conversion(shape).convert_block(observations, "The data")


def stored_shape(height: int, width: int, channels: int, size: int | None) -> Shape:
    """The same aspect with a longer side of `size`. Without one, only large pictures are reduced."""
    scale = (size or min(DEFAULT_SIDE, max(height, width))) / max(height, width)
    return (max(1, round(height * scale)), max(1, round(width * scale)), channels)


def opaque(pixels: NDArray[Any]) -> float:
    """The value of an opaque pixel in the last channel."""
    if pixels.dtype in (np.uint8, np.uint16):
        return int(np.iinfo(pixels.dtype).max)
    return 1 if pixels.dtype.kind == "f" and pixels[..., -1].max() <= 1 else 255


def _plain(picture: NDArray[Any]) -> NDArray[Any]:
    return picture[..., 0] if picture.shape[-1] == 1 else picture


def _over_white(image: Image.Image) -> Image.Image:
    mode = "L" if Image.getmodebase(image.mode) == "L" else "RGB"
    if image.has_transparency_data:
        image = image if image.mode == "RGBA" else image.convert("RGBA")
        if image.getchannel("A").getextrema()[0] != 255:
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
    return image if image.mode == mode else image.convert(mode)
