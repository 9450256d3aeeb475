"""Tuning of glibc's allocator, which otherwise costs a sixth of a step or a third of the peak memory.

It lasts as long as the process, so it is done only in a process that is crlkit's own.
"""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

TRIM_THRESHOLD, MMAP_THRESHOLD = -1, -3
"""Options of `mallopt`."""

_glibc: ctypes.CDLL | None = None


def allow_tuning() -> None:
    global _glibc
    _glibc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def reuse_freed_memory() -> None:
    """Steps allocate the same tensors over and over, and should not fault them in each time."""
    if _glibc:
        _glibc.mallopt(MMAP_THRESHOLD, 32 << 20)
        _glibc.mallopt(TRIM_THRESHOLD, 256 << 20)


@contextmanager
def returning_freed_memory() -> Iterator[None]:
    """For a pass that keeps small results between large temporaries, which would fragment the heap."""
    if _glibc:
        _glibc.mallopt(MMAP_THRESHOLD, 1 << 20)
    try:
        yield
    finally:
        reuse_freed_memory()
