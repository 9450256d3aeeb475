"""Look at a source's pictures, and choose the one conversion for them all."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from crlkit.data.media.formats import Decoded, is_colour, upright_size
from crlkit.data.media.images import Conversion, stored_shape
from crlkit.data.media.tones import ConversionError, ToneCurve, check_finite, value_ranges
from crlkit.data.options import DataOptions


@dataclass(frozen=True)
class Expectation:
    """What a sample of the pictures had in common, and the chosen conversion relies on."""

    size: tuple[int, int] | None
    grey: bool
    deep: bool | None
    masks: bool

    def __call__(self, image: Decoded) -> None:
        is_bytes = not isinstance(image, np.ndarray) or image.dtype == np.uint8
        if (
            (self.size and upright_size(image) != self.size)
            or (self.grey and is_colour(image))
            or (self.deep is not None and not self.masks and self.deep == is_bytes)
            or (self.masks and np.asarray(image).max() > 1)
        ):
            raise ConversionError("A picture is unlike those that were surveyed.")


@dataclass
class Survey:
    """The sizes, channels and values of some pictures."""

    complete: bool = True
    """Whether these are all of the source's."""
    channels: int = 1
    sizes: Counter[tuple[int, int]] = field(default_factory=Counter)
    ranges: list[NDArray[np.float64]] = field(default_factory=list)
    """The `value_ranges` of the pictures of more than 8 bits."""
    floats: bool = False
    brightest_byte: int | None = None

    def add(self, image: Decoded, name: str) -> None:
        if isinstance(image, np.ndarray):
            self.add_block(image[None], name)
            return
        self.sizes[upright_size(image)] += 1
        self.channels = max(self.channels, 3 if is_colour(image) else 1)
        # Decoding is dear, so the first picture that is not black stands for all. No file counts as a mask.
        if (self.brightest_byte or 0) <= 2:
            self.brightest_byte = max(2, _peak(image))

    def add_block(self, block: NDArray[Any], name: str) -> None:
        """Pictures as (rows, height, width, channels). A channel past `channels` or the third is alpha."""
        self.sizes[block.shape[1], block.shape[2]] += len(block)
        self.channels = max(self.channels, 3 if is_colour(block) else 1)
        colours = block[..., : self.channels if is_colour(block) else 1]
        if block.dtype in (np.uint8, bool):
            self.brightest_byte = max(self.brightest_byte or 0, int(colours.max()))
        else:
            self.ranges.append(value_ranges(colours))
            self.floats |= block.dtype.kind == "f"
            check_finite(self.ranges[-1], name)

    @property
    def is_of_masks(self) -> bool:
        return not self.ranges and self.brightest_byte in (0, 1)

    def expectation(self) -> Expectation | None:
        if self.complete:
            return None
        deep = None if self.ranges and self.brightest_byte is not None else bool(self.ranges)
        size = next(iter(self.sizes)) if len(self.sizes) == 1 else None
        return Expectation(size, self.channels == 1, deep, self.is_of_masks)

    def conversion(self, options: DataOptions) -> tuple[Conversion, tuple[str, ...]]:
        """With what the user should know of it."""
        height, width = map(max, zip(*self.sizes, strict=True)) if options.pad else self._usual_size()
        shape = stored_shape(height, width, self.channels, options.size)
        stored, notes = f"{shape[1]}×{shape[0]}", []
        if len(self.sizes) > 1 and options.pad:
            notes.append(f"The pictures differ in size. All keep one scale, and were padded to {stored}.")
        elif len(self.sizes) > 1:
            notes.append(
                f"The pictures differ in size. Each was scaled to fit {stored}, so the model cannot see how "
                "large it was. If that matters, as for crops, add --pad."
            )
        elif shape[:2] != (height, width):
            notes.append(f"The pictures were scaled from {width}×{height} to {stored} (see --size).")
        tones = self._tones(options)
        if tones and tones.values not in ((0, 1), (0, 255)):
            clipped = "" if tones.limits else ", and values beyond are clipped"
            notes.append(f"In pictures of more than 8 bits, {tones}{clipped} (see --black and --white).")
        scale = max(shape[:2]) / max(height, width) if options.pad else None
        return Conversion(shape, tones, self.floats, scale), tuple(notes)

    def _usual_size(self) -> tuple[int, int]:
        """The commonest, and among equally common ones the middle aspect."""
        most = max(self.sizes.values())
        usual = sorted(
            (size for size in self.sizes if self.sizes[size] == most), key=lambda s: (s[0] / s[1], s)
        )
        return usual[len(usual) // 2]

    def _tones(self, options: DataOptions) -> ToneCurve | None:
        if not self.ranges:
            if options.white:
                return ToneCurve.linear(options.black or 0, options.white)
            return ToneCurve.linear(0, 1) if self.is_of_masks else None
        ranges = np.concatenate(self.ranges)
        if options.white is not None or options.black is not None:
            black, white = options.black or 0, ranges[:, 3].max() if options.white is None else options.white
            clips = ranges[:, 0].min() < black or ranges[:, 3].max() > white
            return ToneCurve.linear(black, float(white), clips=clips)
        # Beside 8-bit pictures, 16-bit ones are likely the same kind of picture saved more finely.
        as_bright = self.brightest_byte and self.brightest_byte <= 2 * ranges[:, 2].max() / 257
        if as_bright and not self.floats and ranges.min() >= 0 and ranges.max() <= 65535:
            return ToneCurve.linear(0, 65535)
        return ToneCurve.fitted(ranges, integers=not self.floats)


def _peak(image: Image.Image) -> int:
    image.draft(None, (64, 64))
    return int(np.asarray(image.convert("L")).max())
