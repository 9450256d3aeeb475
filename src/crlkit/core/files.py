"""The rule for all writing: the old stays until the new is whole, and only crlkit's own output is replaced.

A folder is crlkit's own if it has its description, such as `run.json`. A single file is, if the cache holds
a receipt for its name and content from the same command. One process at a time writes a folder.
"""

import hashlib
import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock
import platformdirs

from crlkit.core.errors import CrlkitError
from crlkit.core.progress import say

LOCK_FILE, REPLACEMENT, READY = ".lock", ".replacement", ".ready"

_claims: dict[Path, str] = {}
"""The command that is writing each claimed file."""


@contextmanager
def replacing(path: str | Path) -> Iterator[Path]:
    """Yield a temporary path, with the same suffix, that takes the place of `path` on success."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".partial-{os.getpid()}-{path.name}")
    try:
        yield temporary
        if command := _claims.get(path.absolute()):
            _keep_receipt(_receipt(command, path.name, temporary))
        temporary.replace(path)
    except OSError as error:
        if error.errno and error.filename in (None, str(temporary)):
            error.filename = str(path)
        raise
    finally:
        with suppress(OSError):
            temporary.unlink()


@contextmanager
def claiming(
    command: str, outputs: Iterable[str | Path | None], inputs: Iterable[str | Path | None] = ()
) -> Iterator[None]:
    """Around a command's work. It refuses at once unless each output is new or this command's earlier one.

    What `replacing` then writes to those paths gets a receipt.
    """
    paths = [Path(path).absolute() for path in outputs if path]
    read, written = {Path(path).expanduser().resolve() for path in inputs if path}, set[Path]()
    for path in paths:
        if (place := path.resolve()) in read:
            raise CrlkitError(f"Writing {path} would replace an input. Write to another place.")
        if place in written:
            raise CrlkitError(f"Two results would be written to {path}. Give each its own name.")
        if path.is_dir():
            raise CrlkitError(f"{path} is a folder, and the result is a file. Name a file.")
        if path.exists() and path.stat().st_size and not _has_receipt(_receipt(command, path.name, path)):
            raise CrlkitError(
                f"{path} exists, and is not known as an unchanged result of `crlkit {command}`. "
                "Write to another place, or delete it first."
            )
        written.add(place)
    _claims.update(dict.fromkeys(paths, command))
    try:
        yield
    finally:
        for path in paths:
            _claims.pop(path, None)


def adopt(command: str, description: Path, outputs: Iterable[Path]) -> None:
    """Take over a folder of crlkit's that this cache has never seen, such as one from another machine."""
    if not _has_receipt(_receipt(command, description.name, description)):
        for path in filter(Path.is_file, outputs):
            _keep_receipt(_receipt(command, path.name, path))


def _receipt(command: str, name: str, content: Path) -> str:
    """It leaves out the folder, so that a project can be moved."""
    with content.open("rb") as file:
        return digest(command, name, hashlib.file_digest(file, "sha256").hexdigest())


def _keep_receipt(receipt: str) -> None:
    ledger = cache_folder("receipts", receipt[:2])
    with suppress(OSError):  # A read-only cache must not cost the result.
        ledger.parent.mkdir(parents=True, exist_ok=True)
        with ledger.open("a") as file:
            file.write(f"{receipt}\n")


def _has_receipt(receipt: str) -> bool:
    ledger = cache_folder("receipts", receipt[:2])
    return ledger.exists() and receipt in ledger.read_text()


def is_description(path: Path, first_key: str) -> bool:
    """Whether crlkit wrote this JSON file, with `format` and then this key. A truncated one still counts."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return bool(re.match(rb'\s*\{\s*"format": *\d+,\s*"%b"' % first_key.encode(), file.read(256)))


def check_folder(folder: Path, names: Iterable[str], *, force: bool) -> None:
    """Before writing `names` into a folder that is not crlkit's own. `force` only allows writing beside."""
    if taken := [name for name in names if (folder / name).exists()]:
        raise CrlkitError(
            f"{folder / taken[0]} exists, and crlkit did not write it. Not even --force replaces it. "
            "Use another --out, or move it away."
        )
    if visible_entries(folder) and not force:
        raise CrlkitError(
            f"{folder} holds other files. Use another --out, or add --force to write beside them."
        )


@contextmanager
def replacing_folder(folder: Path, names: Sequence[str]) -> Iterator[Path]:
    """Yield a folder in which to build new `names`, of which the last describes the rest. Hold the lock.

    On success they take the place of the old ones. Otherwise they stay there, to be resumed.
    """
    new = folder / REPLACEMENT
    new.mkdir(exist_ok=True)
    yield new
    write_json(new / READY, {name: (new / name).exists() for name in names})
    _move_in(folder)


def _move_in(folder: Path) -> None:
    """It can be repeated after an interruption. The description leaves first and comes last."""
    new = folder / REPLACEMENT
    names = {Path(name).name: is_made for name, is_made in read_json(new / READY).items()}
    if (new / (description := list(names)[-1])).exists():
        (folder / description).unlink(missing_ok=True)
    for name, is_made in names.items():
        if not is_made:
            (folder / name).unlink(missing_ok=True)
        elif (new / name).exists():
            (new / name).replace(folder / name)
    shutil.rmtree(new)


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
    hidden = (LOCK_FILE, REPLACEMENT)
    return [entry for entry in entries if entry.name not in hidden and not entry.name.startswith(".partial-")]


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
        for leftover in (*folder.glob(".partial-*"), *folder.glob(f"{REPLACEMENT}/.partial-*")):
            leftover.unlink()
        if (folder / REPLACEMENT / READY).exists():
            _move_in(folder)
        yield
    finally:
        lock.release()


def cache_folder(*parts: str) -> Path:
    """A place in the cache, which the environment variable CRLKIT_CACHE moves."""
    return Path(os.environ.get("CRLKIT_CACHE") or platformdirs.user_cache_dir("crlkit"), *parts)


def digest(*values: Any) -> str:
    """A short key for JSON-like values."""
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=str).encode()).hexdigest()[:16]
