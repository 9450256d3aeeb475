"""Pictures as bytes of one shape. Importing and encoding both convert them here, so they cannot disagree."""

import io
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps

from crlkit.core.errors import CrlkitError

Picture = str | os.PathLike[str] | bytes | Image.Image
Named = tuple[Picture, str]
"""A picture, and what an error calls it."""
Shape = tuple[int, ...]

SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".webp")
# Named, because Pillow would otherwise hand a PostScript file to Ghostscript whatever its suffix.
FORMATS = ("PNG", "JPEG", "BMP", "TIFF", "WEBP")
DEFAULT_SIDE = 128
MAX_PIXELS = 80_000_000
MAX_FILES = 2_000_000
SMALL_FILE_BYTES = 2**17
RUN_FILES = ("run.json", "model.safetensors")
"""A run that was saved beside its data is not data."""
CAMERA_BITS = (8, 10, 12, 14, 16)
DARKEST_PEAK = 32
"""Floats that stay below this are not on a scale of 255. Noise or resampling has carried them past 1."""


def find_files(folder: str | Path) -> list[str]:
    """Sorted paths below a folder, relative to it, without hidden files and what systems leave behind."""
    found: list[str] = []

    def visit(path: str, prefix: str, above: frozenset[str]) -> None:
        if (real := os.path.realpath(path)) in above:  # A link back up the tree.
            return
        with os.scandir(path) as entries:
            for entry in entries:
                if entry.name.startswith((".", "~$")) or entry.name in ("__MACOSX", "@eaDir"):
                    continue
                if not entry.is_dir():
                    found.append(prefix + entry.name)
                elif not all(Path(entry.path, name).exists() for name in RUN_FILES):
                    visit(entry.path, f"{prefix}{entry.name}/", above | {real})
        if len(found) > MAX_FILES:
            raise CrlkitError(f"{folder} holds over {MAX_FILES:,} files, the limit. Name a smaller folder.")

    visit(os.fspath(folder), "", frozenset())
    return sorted(found)


def find_images(folder: str | Path) -> list[Path]:
    """The pictures in a folder and its subfolders, sorted."""
    return [Path(folder, name) for name in find_files(folder) if name.lower().endswith(SUFFIXES)]


def read_image(
    picture: Picture, shape: Shape | None = None, *, white: float | None = None, name: str = ""
) -> NDArray[np.uint8]:
    """An upright picture as uint8 (height, width, channels), laid over white where it is transparent.

    A picture whose aspect differs from `shape` is scaled to fit, and its edges are repeated to fill the rest.
    `white` is the value that becomes 255 in a 16-bit or floating-point picture: pass the dataset's
    `description.options.get("white")`. `name` stands for the picture in an error.
    """
    with opened(picture, name) as image:
        if shape and image is not picture:
            image.draft(None, (2 * max(shape[:2]),) * 2)  # JPEG can skip detail while it decodes.
        image.load()
        if _orientation(image) > 1:
            image = ImageOps.exif_transpose(image)
        image = _as_bytes(image, white)
    return fitted(image, shape or (image.height, image.width, len(image.mode)))


def decode(
    pictures: Iterable[Named], shape: Shape, white: float | None = None
) -> Iterator[NDArray[np.uint8]]:
    return (read_image(picture, shape, white=white, name=name) for picture, name in pictures)


def fitted(image: Image.Image, shape: Shape) -> NDArray[np.uint8]:
    """An 8-bit grey or RGB picture in the given shape."""
    if (image.height, image.width, len(image.mode)) == shape:
        return np.ndarray(shape, np.uint8, image.tobytes())
    size, channels = fitting_size(*image.size, shape), shape[2]
    if image.size != size:
        image = image.resize(size, Image.Resampling.BICUBIC, reducing_gap=3)
    if len(image.mode) != channels:
        if channels not in (1, 3):
            raise CrlkitError(f"A picture file cannot give the {channels} channels needed. Pass an array.")
        image = image.convert("L" if channels == 1 else "RGB")
    return padded(np.asarray(image).reshape(size[1], size[0], channels), shape)


def fitting_size(width: int, height: int, shape: Shape) -> tuple[int, int]:
    """The largest (width, height) of this aspect within `shape`, or all of it if only rounding differs."""
    scale = min(shape[1] / width, shape[0] / height)
    size = (max(1, round(width * scale)), max(1, round(height * scale)))
    return (shape[1], shape[0]) if shape[1] - size[0] <= 1 and shape[0] - size[1] <= 1 else size


def padded(pixels: NDArray[np.uint8], shape: Shape) -> NDArray[np.uint8]:
    """Repeated edges fill the shape. A black border would be a feature of its own."""
    if pixels.shape == shape:
        return pixels
    gaps = np.subtract(shape, pixels.shape)
    return np.pad(pixels, [(gap // 2, gap - gap // 2) for gap in gaps], mode="edge")


def resized(observations: NDArray[np.uint8], shape: Shape) -> NDArray[np.uint8]:
    """Pictures, (rows, height, width, channels), in another size."""
    if observations.shape[1:] == shape:
        return observations
    if observations.shape[-1] == 3:
        return np.stack([fitted(Image.fromarray(picture), shape) for picture in observations])
    plane_shape = shape if observations.shape[-1] == 1 else (*shape[:2], 1)
    planes = [
        [fitted(Image.fromarray(plane), plane_shape) for plane in np.moveaxis(picture, -1, 0)]
        for picture in observations
    ]
    return np.stack([np.concatenate(picture, axis=-1) for picture in planes])


def stored_shape(height: int, width: int, channels: int, size: int | None) -> Shape:
    """The same aspect with a longer side of `size`. Without one, only large pictures are reduced."""
    scale = (size or min(DEFAULT_SIDE, max(height, width))) / max(height, width)
    return (max(1, round(height * scale)), max(1, round(width * scale)), channels)


def upright_size(image: Image.Image) -> tuple[int, int]:
    """(height, width) once the EXIF rotation is applied."""
    # Pillow has already turned a TIFF's size, and would decode a whole PNG in search of later EXIF data.
    turned = image.format != "TIFF" and "exif" in image.info and _orientation(image) > 4
    return image.size if turned else (image.height, image.width)


def is_deep(mode: str) -> bool:
    """Whether a Pillow mode has more than 8 bits."""
    return mode[0] in "IF"


def white_level(peak: float, integers: bool) -> float:
    """One scale for a whole data set. A 12-bit camera fills a sixteenth of a 16-bit file's range."""
    if not integers and 1 < peak < DARKEST_PEAK:
        return peak
    levels: Sequence[int] = [2**bits - 1 for bits in CAMERA_BITS] if integers else (1, 255)
    return float(next((level for level in levels if peak <= level), peak))


def scaled_to_bytes(values: NDArray[Any], white: float) -> NDArray[np.uint8]:
    if not np.isfinite(values).all() or values.min() < -white / 510:
        raise ValueError("it has negative or undefined values; shift them so that black is 0")
    return np.rint(np.clip(values * np.float32(255 / white), 0, 255)).astype(np.uint8)


@contextmanager
def opened(picture: Picture, name: str = "") -> Iterator[Image.Image]:
    """The picture with only its header read. Whatever goes wrong in the block names the picture."""
    name = name or ("the picture" if isinstance(picture, bytes | Image.Image) else os.fspath(picture))
    try:
        if isinstance(picture, Image.Image):
            yield _checked(picture)
            return
        with _stream(picture) as file, Image.open(file, "r", FORMATS) as image:
            yield _checked(image)
    except FileNotFoundError:
        raise CrlkitError(f"The picture {name} is missing. Restore it, or correct its name.") from None
    except Image.UnidentifiedImageError:
        raise CrlkitError(
            f"Cannot read {name}: it is damaged, or is not a grey or RGB picture in PNG, JPEG, TIFF, BMP or "
            "WebP form. Save it again as one, with 1 or 3 channels."
        ) from None
    except (OSError, SyntaxError, ValueError, TypeError, EOFError, Image.DecompressionBombError) as error:
        raise CrlkitError(f"Cannot read {name}: {str(error).rstrip('.')}. Replace the picture.") from None


def _stream(picture: str | os.PathLike[str] | bytes) -> IO[bytes]:
    """Never a path, which lets Pillow map an uncompressed TIFF and then scramble one that is rotated."""
    if isinstance(picture, bytes):
        return io.BytesIO(picture)
    # Threads trade the interpreter lock at every system call, so a small file is read in one.
    with io.FileIO(picture) as file:
        if os.fstat(file.fileno()).st_size <= SMALL_FILE_BYTES:
            return io.BytesIO(file.readall())
    return Path(picture).open("rb")


def _checked(image: Any) -> Image.Image:
    if image.width * image.height > MAX_PIXELS:
        raise ValueError(f"{image.width}×{image.height} is over the limit of {MAX_PIXELS:,} pixels")
    # A camera's JPEG (MPO) carries previews as further frames.
    if image.format != "MPO" and getattr(image, "is_animated", False):
        raise ValueError(
            f"it is a stack of {image.n_frames} planes; save one plane, or a projection, per file"
        )
    if image.format == "TIFF":
        channels = image.tag_v2.get(ExifTags.Base.SamplesPerPixel, 1)
        if channels > len(image.mode.removesuffix("X")) and not is_deep(image.mode):
            raise ValueError(f"it has {channels} channels, and pictures must be grey or RGB")
    return image


def _orientation(image: Image.Image) -> int:
    orientation = image.getexif().get(ExifTags.Base.Orientation)
    return orientation if isinstance(orientation, int) else 1


def _as_bytes(image: Image.Image, white: float | None) -> Image.Image:
    if is_deep(image.mode):
        values, full_range = np.asarray(image), 1 if image.mode == "F" else 65535
        if white is None and values.max() > full_range:
            raise ValueError(f"its values reach {values.max():g}; give the value of white with --white")
        return Image.fromarray(scaled_to_bytes(values, white or full_range))
    mode = "L" if Image.getmodebase(image.mode) == "L" else "RGB"
    if image.has_transparency_data:
        image = image if image.mode == "RGBA" else image.convert("RGBA")
        if image.getchannel("A").getextrema()[0] != 255:
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
    return image if image.mode == mode else image.convert(mode)
