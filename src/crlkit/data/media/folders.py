"""The files of a data folder."""

import os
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
