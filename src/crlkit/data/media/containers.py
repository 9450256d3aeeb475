"""Whether a video file is as long as it declares. FFmpeg takes one that was cut off for a shorter clip."""

import os
from typing import IO

EBML, SEGMENT = b"\x1a\x45\xdf\xa3", b"\x18\x53\x80\x67"


def is_truncated(file: IO[bytes]) -> bool:
    """Sizes tell, where durations would not: the frame rate may vary, and the sound may outlast the picture.

    MPEG streams declare no size, and count as whole.
    """
    size = file.seek(0, os.SEEK_END)
    start = _read(file, 0)
    if start.startswith(EBML):
        return _matroska_end(file, size) > size
    return (_avi_end if start.startswith(b"RIFF") else _mp4_end)(file, size) > size


def _matroska_end(file: IO[bytes], size: int) -> int:
    """The segment's end. A live recording leaves its size open, and ends with its last part."""
    position = 0
    while position < size and (head := _read(file, position))[0]:
        # The leading zeros of an element's name, and of its size, give their widths.
        name_width = 9 - head[0].bit_length()
        width = 9 - head[name_width].bit_length()
        unknown = 2 ** (7 * width) - 1
        length = int.from_bytes(head[name_width : name_width + width]) & unknown
        position += name_width + width + (0 if length == unknown else length)
        if head.startswith(SEGMENT) and length != unknown:
            break
    return position


def _avi_end(file: IO[bytes], size: int) -> int:
    """The end of the last list of frames."""
    position = end = 0
    while position < size:
        head = _read(file, position)
        length = int.from_bytes(head[4:8], "little")
        if head[8:12] == b"movi" and length != 2**32 - 1:
            end = position + 8 + length
        if not length and not head.startswith((b"RIFF", b"JUNK")):
            break
        position += 12 if head.startswith(b"RIFF") else 8 + length + length % 2
    return end


def _mp4_end(file: IO[bytes], size: int) -> int:
    """The end of the last box of frames. Phones append data of their own, which is no box."""
    position = end = 0
    while position < size:
        head = _read(file, position)
        length = int.from_bytes(head[:4])
        length = int.from_bytes(head[8:]) if length == 1 else length
        if length < 8:
            break
        position += length
        if head[4:8] in (b"mdat", b"moof"):
            end = position
    return end


def _read(file: IO[bytes], position: int) -> bytes:
    file.seek(position)
    return file.read(16).ljust(16, b"\0")
