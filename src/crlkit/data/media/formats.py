"""Picture files, read and written with all their bits.

Pillow holds 8-bit pictures. Deeper ones are arrays of (height, width, channels), since Pillow has no mode for
colour of more than 8 bits.
"""

import io
import os
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps

from crlkit.core.errors import CrlkitError
from crlkit.core.files import replacing
from crlkit.data.media import medical

Decoded = Image.Image | NDArray[Any]
Picture = str | os.PathLike[str] | bytes | Decoded
Named = tuple[Picture, str]
"""A picture, and what an error calls it."""

MAX_PIXELS = 80_000_000
SMALL_FILE_BYTES = 2**17
# Pillow hands EPS to Ghostscript, and IPTC may wrap it. The others it can name but not decode.
UNREAD = ("EPS", "IPTC", "BUFR", "GRIB", "HDF5", "MPEG", "WMF")
COMMON = ("PNG", "JPEG", "TIFF", "BMP", "WEBP")
_EXTENSIONS = Image.registered_extensions()
FORMATS = (*COMMON, *(name for name in Image.ID if name not in (*UNREAD, *COMMON)))
SUFFIXES = (*(suffix for suffix, name in _EXTENSIONS.items() if name in FORMATS), ".mpo", *medical.SUFFIXES)
TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
SAVING: dict[str, dict[str, Any]] = {"JPEG": {"quality": 95}, "WEBP": {"lossless": True}}
LZW = 5
DAMAGE = (
    *(OSError, SyntaxError, ValueError, TypeError, EOFError, LookupError, RuntimeError),
    *(struct.error, zlib.error, Image.DecompressionBombError),
)


@contextmanager
def opened(picture: Picture, name: str = "", *, deep_colour: bool = True) -> Iterator[Decoded]:
    """An 8-bit picture with only its header read, or a deeper one's upright values.

    Whatever goes wrong in the block names the picture. Without `deep_colour`, colour keeps its upper 8 bits.
    """
    name = name or (os.fspath(picture) if isinstance(picture, str | os.PathLike) else "the picture")
    try:
        if isinstance(picture, np.ndarray):
            yield picture
        elif isinstance(picture, Image.Image):
            yield _widened(_checked(picture), getattr(picture, "fp", None) if deep_colour else None)
        elif not isinstance(picture, bytes) and os.fspath(picture).lower().endswith(medical.SUFFIXES):
            yield medical.read_slice(Path(picture), MAX_PIXELS)
        else:
            with _stream(picture) as file:
                yield _identified(file, deep_colour)
    except FileNotFoundError:
        raise CrlkitError(f"The picture {name} is missing. Restore it, or correct its name.") from None
    except Image.UnidentifiedImageError:
        raise CrlkitError(
            f"Cannot read {name}: it is damaged, or is not a grey or RGB picture in a format that Pillow "
            "reads. Save it again as PNG or TIFF, with 1 or 3 channels."
        ) from None
    except DAMAGE as error:
        raise CrlkitError(f"Cannot read {name}: {str(error).rstrip('.')}. Replace the picture.") from None


def upright(image: Image.Image) -> Image.Image:
    image.load()
    return ImageOps.exif_transpose(image) if _orientation(image) > 1 else image


def upright_size(image: Decoded) -> tuple[int, int]:
    """(height, width) once the EXIF rotation is applied."""
    if isinstance(image, np.ndarray):
        return image.shape[0], image.shape[1]
    # Pillow has already turned a TIFF's size, and would decode a whole PNG in search of later EXIF data.
    turned = image.format != "TIFF" and "exif" in image.info and _orientation(image) > 4
    return image.size if turned else (image.height, image.width)


def is_colour(image: Decoded) -> bool:
    return image.shape[-1] > 2 if isinstance(image, np.ndarray) else image.mode not in ("1", "L", "LA")


def read_values(picture: Picture, *, deep_colour: bool = True) -> NDArray[Any]:
    """A picture as it is: upright, with its own size, channels (alpha last) and type."""
    with opened(picture, deep_colour=deep_colour) as image:
        if isinstance(image, np.ndarray):
            return image
        mode = ("RGB" if is_colour(image) else "L") + "A" * image.has_transparency_data
        return np.atleast_3d(np.asarray(upright(image).convert(mode)))


def holds(path: Path, values: NDArray[Any]) -> bool:
    """Whether a file of this name can hold these values."""
    name, form = path.name.lower(), _EXTENSIONS.get(path.suffix.lower())
    if name.endswith(medical.SUFFIXES) or form == "TIFF":
        return True
    if values.dtype == np.uint8:
        return values.shape[2] in (1, 3) or form in ("PNG", "WEBP", "AVIF", "TGA", "JPEG2000")
    if values.dtype == np.uint16:
        return form == "PNG" or (form == "PPM" and values.shape[2] in (1, 3))
    return name.endswith(".pfm") and values.shape[2] == 1 and values.dtype == np.float32


def write_values(values: NDArray[Any], path: Path, source: Path | None = None) -> None:
    """Write (height, width, channels) to a file that `holds` them. DICOM and NIfTI follow their `source`."""
    form, plain = _EXTENSIONS.get(path.suffix.lower()), values[..., 0] if values.shape[2] == 1 else values
    with replacing(path) as temporary:
        if path.name.lower().endswith(medical.SUFFIXES):
            medical.write_slice(values, temporary, source)
        elif form not in Image.SAVE or form in UNREAD:
            raise CrlkitError(f"Pictures cannot be written as {path.suffix}. Name a .png or .tif file.")
        elif values.dtype != np.uint8 and form == "TIFF":
            import tifffile

            alpha = ["unassalpha"] if values.shape[2] in (2, 4) else None
            kind = "rgb" if is_colour(values) else "minisblack"
            tifffile.imwrite(temporary, plain, photometric=kind, extrasamples=alpha)
        elif values.dtype != np.uint8 and values.shape[2] > 1:
            temporary.write_bytes(_encoded_deep_colour(values, form.lower()))
        else:
            Image.fromarray(plain).save(temporary, **SAVING.get(form, {}))


def _stream(picture: str | os.PathLike[str] | bytes) -> IO[bytes]:
    """Never a path, which lets Pillow map an uncompressed TIFF and then scramble one that is rotated."""
    if isinstance(picture, bytes):
        return io.BytesIO(picture)
    # Threads trade the interpreter lock at every system call, so a small file is read in one.
    with io.FileIO(picture) as file:
        if os.fstat(file.fileno()).st_size <= SMALL_FILE_BYTES:
            return io.BytesIO(file.readall())
    return Path(picture).open("rb")


def _identified(file: IO[bytes], deep_colour: bool) -> Decoded:
    try:
        image = Image.open(file, "r", FORMATS)
    except Image.UnidentifiedImageError:
        file.seek(0)
        if file.read(4) not in TIFF_STARTS:
            raise
        return _tiff_values(file)
    return _widened(_checked(image), file if deep_colour else None)


def _checked(image: Any) -> Image.Image:
    if image.width * image.height > MAX_PIXELS:
        raise ValueError(f"{image.width}×{image.height} is over the limit of {MAX_PIXELS:,} pixels")
    # A camera's JPEG (MPO) carries previews as further frames, and Photoshop's file its layers.
    if image.format not in ("MPO", "PSD") and getattr(image, "is_animated", False):
        raise ValueError(
            f"it is a stack of {image.n_frames} planes; save one plane, or a projection, per file"
        )
    if image.format == "TIFF":
        channels = image.tag_v2.get(ExifTags.Base.SamplesPerPixel, 1)
        if channels > len(image.mode.removesuffix("X")) and image.mode[0] not in "IF":
            raise ValueError(f"it has {channels} channels, and pictures must be grey or RGB")
    return image


def _widened(image: Any, file: IO[bytes] | None) -> Decoded:
    """The values of a picture of more than 8 bits. Any other stays as it is."""
    form = image.format
    if image.mode[0] in "IF":
        values = np.asarray(upright(image))[..., None]
        # Pillow widens these to 32 bits.
        is_signed = form == "TIFF" and image.mode == "I" and _tiff_bits(image) == 16
        own = (
            "i2"
            if is_signed
            else "u2"
            if (form, image.mode) == ("PPM", "I")
            else values.dtype.newbyteorder("=")
        )
        return values.astype(own, copy=False)
    if file is None or image.mode not in ("RGB", "RGBA") or not image.tile:
        return image
    layout = image.tile[0][3]
    if form == "TIFF" and _tiff_bits(image) > 8:
        return _tiff_values(file)
    if (form == "PNG" and ";16" in layout) or (
        form == "PPM" and isinstance(layout, tuple) and layout[-1] > 255
    ):
        file.seek(0)
        values = _decoded_deep_colour(file.read(), form.lower())
        return _turned(values, _orientation(image) if "exif" in image.info else 1)
    return image


def _tiff_bits(image: Any) -> int:
    return int(max(image.tag_v2.get(ExifTags.Base.BitsPerSample, (1,))))


def _tiff_values(file: IO[bytes]) -> NDArray[Any]:
    import tifffile

    file.seek(0)
    with tifffile.TiffFile(file) as tiff:
        page = tiff.pages.first
        if len(tiff.pages) > 1 or page.imagedepth > 1:
            raise ValueError("it is a stack of planes; save one plane, or a projection, per file")
        if page.imagewidth * page.imagelength > MAX_PIXELS:
            raise ValueError(f"it is over the limit of {MAX_PIXELS:,} pixels")
        channels = page.samplesperpixel - sum(kind != 0 for kind in page.extrasamples)
        if channels not in (1, 3):
            raise ValueError(f"it has {channels} channels, and pictures must be grey or RGB")
        # tifffile needs a further package for LZW, and FFmpeg misreads tiles.
        if page.compression == LZW and not page.is_tiled:
            file.seek(0)
            values = _decoded_deep_colour(file.read(), "tiff")
        else:
            values = page.asarray()
            values = np.moveaxis(values, 0, -1) if page.axes[0] == "S" else np.atleast_3d(values)
        return _turned(values, page.tags.valueof(ExifTags.Base.Orientation, 1))


def _decoded_deep_colour(content: bytes, codec: str) -> NDArray[Any]:
    import av

    try:
        decoder: Any = av.CodecContext.create(codec, "r")
        frame = [*decoder.decode(av.Packet(content)), *decoder.decode()][0]
        return np.atleast_3d(frame.to_ndarray(format="rgba64le" if frame.format.name[:2] == "ya" else None))
    except av.FFmpegError as error:
        raise ValueError("it is damaged") from error


def _encoded_deep_colour(values: NDArray[Any], codec: str) -> bytes:
    import av

    values = values[..., [0, 0, 0, 1]] if values.shape[2] == 2 else values
    layout = "rgb48be" if values.shape[2] == 3 else "rgba64be"
    encoder: Any = av.CodecContext.create(codec, "w")
    encoder.height, encoder.width, encoder.pix_fmt = *values.shape[:2], layout
    packets = [*encoder.encode(av.VideoFrame.from_ndarray(values, layout)), *encoder.encode()]
    return b"".join(map(bytes, packets))


def _orientation(image: Image.Image) -> int:
    orientation = image.getexif().get(ExifTags.Base.Orientation)
    return orientation if isinstance(orientation, int) else 1


def _turned(values: NDArray[Any], orientation: int) -> NDArray[Any]:
    """EXIF's orientations 5 to 8 swap the axes, and then mirror as 1 to 4 do."""
    values = values.swapaxes(0, 1) if orientation > 4 else values
    return np.flip(values, ((), (1,), (0, 1), (0,))[(orientation - 1) % 4])
