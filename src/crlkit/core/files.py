"""Files appear whole or not at all, and one process at a time writes a folder."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock
import platformdirs

from crlkit.core.errors import CrlkitError
from crlkit.core.progress import say

LOCK_FILE = ".lock"


@contextmanager
def replacing(path: str | Path) -> Iterator[Path]:
    """Yield a temporary path, with the same suffix, that takes the place of `path` on success."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".partial-{os.getpid()}-{path.name}")
    try:
        yield temporary
        temporary.replace(path)
    except OSError as error:
        if error.errno and error.filename in (None, str(temporary)):
            error.filename = str(path)
        raise
    finally:
        with suppress(OSError):
            temporary.unlink()


def write_text(path: str | Path, text: str) -> None:
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def write_json(path: str | Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def read_json(path: Path, newest_format: int | None = None) -> dict[str, Any]:
    """Read one of our own files, refusing a format from a later release."""
    try:
        content: dict[str, Any] = json.loads(path.read_text(encoding="utf-8"))
    except ValueError as error:
        raise CrlkitError(f"{path} is damaged ({error}). Restore it, or make the folder again.") from None
    if not isinstance(content, dict) or (newest_format and not isinstance(content.get("format"), int)):
        raise CrlkitError(f"{path} was not written by crlkit. Name another folder.")
    if newest_format and content["format"] > newest_format:
        raise CrlkitError(
            f"{path} has format {content['format']}, but this crlkit reads up to {newest_format}. "
            "Upgrade crlkit."
        )
    return content


def visible_entries(folder: Path) -> list[Path]:
    """A folder's content, without our locks and temporary files."""
    entries = folder.iterdir() if folder.exists() else ()
    return [entry for entry in entries if entry.name != LOCK_FILE and not entry.name.startswith(".partial-")]


@contextmanager
def locked(folder: Path, *, wait: bool) -> Iterator[None]:
    """Hold a folder for writing. The system frees the lock when its holder dies."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / LOCK_FILE)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        if not wait:
            raise CrlkitError(f"Another command is writing {folder}. Wait, or use another --out.") from None
        say(f"Waiting for another command that is writing {folder}")
        lock.acquire()
    try:
        for leftover in folder.glob(".partial-*"):
            leftover.unlink()
        yield
    finally:
        lock.release()


def cache_folder(*parts: str) -> Path:
    """A place in the cache, which the environment variable CRLKIT_CACHE moves."""
    return Path(os.environ.get("CRLKIT_CACHE") or platformdirs.user_cache_dir("crlkit"), *parts)


def digest(*values: Any) -> str:
    """A short key for JSON-like values."""
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=str).encode()).hexdigest()[:16]
