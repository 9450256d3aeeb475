"""A short way to Pillow's decoder for small PNG files, where `Image.open` takes a third of the time.

That third also holds the interpreter lock, and so keeps threads from decoding side by side.
"""

import os
import struct
import zlib

from PIL import Image

SMALL_FILE_BYTES, SMALL_PIXELS = 2**17, 2**20
START = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
HEADER = struct.Struct(">II5sI")
CHUNK = struct.Struct(">I4s")
MODES = {b"\x08\0\0\0\0": "L", b"\x08\x02\0\0\0": "RGB", b"\x08\x06\0\0\0": "RGBA"}
"""For 8 bits and no interlacing."""
HARMLESS = (b"pHYs", b"sRGB", b"gAMA", b"cHRM", b"sBIT", b"bKGD", b"tIME", b"tEXtSoftware\0")
"""Chunks that change no pixel. Others may bring transparency, a rotation or more frames."""


def plain_png(path: str) -> Image.Image | None:
    """The decoded picture, or None for a file that is large, unusual or damaged."""
    try:
        content = _start_of(path)
        width, height, form, checksum = HEADER.unpack_from(content, len(START))
        position, parts = len(START) + HEADER.size, []
        if not content.startswith(START) or zlib.crc32(content[12 : position - 4]) != checksum:
            return None
        if form not in MODES or not 0 < width * height <= SMALL_PIXELS:
            return None
        while (chunk := CHUNK.unpack_from(content, position))[1] != b"IEND":
            if chunk[1] == b"IDAT":
                parts.append(content[position + 8 : position + 8 + chunk[0]])
            elif not content.startswith(HARMLESS, position + 4):
                return None
            position += chunk[0] + 12
        return Image.frombytes(MODES[form], (width, height), b"".join(parts), "zip", MODES[form])
    except (OSError, ValueError, struct.error):
        return None


def plain_mode(path: str) -> str | None:
    """Pillow's mode, if the file starts as a plain PNG."""
    try:
        content = _start_of(path, len(START) + HEADER.size)
        return MODES.get(HEADER.unpack_from(content, len(START))[2]) if content.startswith(START) else None
    except (OSError, struct.error):
        return None


def _start_of(path: str, size: int = SMALL_FILE_BYTES) -> bytes:
    # Threads trade the interpreter lock at every system call, and `open` makes several more.
    file = os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0))
    try:
        return os.read(file, size)
    finally:
        os.close(file)
