"""Whether a video file is as long as it declares. FFmpeg takes one that was cut off for a shorter clip."""

from typing import IO, Any

SEGMENT = b"\x18\x53\x80\x67"
OPEN_ENDED = 2**30
"""The number of frames in the header of an AVI file that was streamed."""


def is_truncated(container: Any, stream: Any, file: IO[bytes]) -> bool:
    """Ask after demuxing. Durations would not tell: frame rates vary, and sound may outlast the picture.

    MPEG streams declare no size, and count as whole.
    """
    if container.format.name.startswith("matroska"):
        return bool(_matroska_end(file, container.size) > container.size)
    # FFmpeg shortens the duration of an AVI file that is smaller than its header says.
    if container.format.name == "avi" and (stream.duration or 0) < stream.frames < OPEN_ENDED:
        return True
    return any(entry.pos + entry.size > container.size for entry in stream.index_entries)


def _matroska_end(file: IO[bytes], size: int) -> int:
    """The segment's end, of which FFmpeg speaks only in its log. A live recording ends with its last part."""
    position = 0
    while position < size:
        file.seek(position)
        if not (head := file.read(16).ljust(16, b"\0"))[0]:
            break
        # The leading zeros of an element's name, and of its size, give their widths.
        name_width = 9 - head[0].bit_length()
        width = 9 - head[name_width].bit_length()
        unknown = 2 ** (7 * width) - 1
        length = int.from_bytes(head[name_width : name_width + width]) & unknown
        position += name_width + width + (0 if length == unknown else length)
        if head.startswith(SEGMENT) and length != unknown:
            break
    return position
