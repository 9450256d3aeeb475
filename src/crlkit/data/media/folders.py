"""The files of a data folder."""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path

from crlkit.core.errors import CrlkitError

MAX_FILES = 2_000_000
RUN_FILES = ("run.json", "model.safetensors")
"""A run that was saved beside its data is not data."""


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


def paths_in(folder: Path, files: Iterable[str]) -> list[str]:
    """As text, since `folder / file` takes as long as decoding a tenth of a small picture."""
    prefix = f"{folder}{os.sep}"
    return [file if os.path.isabs(file) else prefix + file for file in files]  # noqa: PTH117


def stamp_files(folder: Path, files: Iterable[str]) -> str:
    """A key of the files' names, sizes and times. The change time also betrays an edit that kept its date."""
    stamp = hashlib.sha256()
    files = list(files)
    for file, path in zip(files, paths_in(folder, files), strict=True):
        try:
            status = os.stat(path)  # noqa: PTH116
            stamp.update(f"{file!r} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}".encode())
        except OSError:
            stamp.update(f"{file!r} missing".encode())
    return stamp.hexdigest()[:16]
