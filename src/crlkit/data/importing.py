"""Files are decoded once into a cached store, which is made again when they change."""

import shutil
import tarfile
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from crlkit.core.discovery import source_hash
from crlkit.core.errors import CrlkitError
from crlkit.core.files import cache_folder, digest, locked, write_text
from crlkit.core.progress import say
from crlkit.data.dataset import Dataset, Description
from crlkit.data.labelling import labelled
from crlkit.data.options import DataOptions
from crlkit.data.readers.base import HUB, READERS, Reader, Source, stamp_files
from crlkit.data.sequences import thinned
from crlkit.data.splits import sampled, with_splits
from crlkit.data.store import Plan, build_store, finished_store

ARCHIVES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.xz", ".tar.bz2")
ROW_AND_SIZE_OPTIONS = frozenset({"size", "white", "samples", "stride", "length"})
CONVERSION = 1
"""Raise it when the same files come to give other observations, so that old caches are made again."""


def find_reader(location: str, options: DataOptions) -> Reader:
    is_archive = location.lower().endswith(ARCHIVES) and Path(location).is_file()
    source = Source(str(_unpacked(Path(location))) if is_archive else location)
    kinds = sorted(READERS.all().values(), key=lambda kind: kind.generality)
    # Only a reader of label tables is asked about --labels, which the others would ignore.
    readers = (kind(source, options) for kind in kinds if not options.labels or "labels" in kind.uses)
    reader = next((reader for reader in readers if reader.recognises()), None)
    if reader is None and location.startswith(HUB):
        raise CrlkitError(
            f"crlkit cannot read {location}. It reads hub data laid out as CausalVerse's, such as "
            "hf://CausalVerse/CausalVerse_Image/spring."
        )
    if reader is None:
        raise CrlkitError(
            f"Found no data in {location}. Give a folder of pictures or videos with a table of labels, an .npz "
            "file, or one of the layouts in docs/datasets.md."
        )
    if options.subset and "subset" not in reader.uses:
        raise CrlkitError(f"--subset does not apply to {reader.title}. Leave it out.")
    return reader


def imported(reader: Reader, location: str) -> Dataset:
    """The reader's data from the cache, with the options that choose rows and sizes applied."""
    options = reader.options
    settings = options.model_dump(include=set(ROW_AND_SIZE_OPTIONS | reader.uses), exclude_defaults=True)
    key = digest(reader.name, location, settings, reader.stamp(), source_hash(type(reader)), CONVERSION)
    # One folder for each source and settings: edited data replaces its old import.
    folder = cache_folder("imports", digest(location, settings))
    if cached := finished_store(folder, key):
        return cached

    listing = reader.read()
    table = _completed(listing.table, location)
    table = with_splits(sampled(thinned(table, options), options.samples)).reset_index(drop=True)
    description = Description(
        listing.variables,
        listing.graph,
        location,
        fingerprint=key,
        design=_design(table),
        scene=listing.scene,
    )
    # A mistyped name should be reported now, not after the import.
    labelled(Dataset(description, table, np.empty(0)), options)
    observations = reader.observations(table)
    description = replace(
        description,
        options={"white": observations.white} if observations.white else {},
        notes=listing.notes + observations.notes,
    )
    table = table.loc[:, ~table.columns.str.startswith("_")]
    plan = Plan(description, table, observations.shape, observations.chunks, observations.processes)
    return build_store(folder, plan, "Importing", force=True)


def _completed(table: pd.DataFrame, location: str) -> pd.DataFrame:
    if not len(table):
        raise CrlkitError(f"{location} has no rows. Check that it is the right data.")
    numbers = np.arange(len(table))
    defaults = {"file": numbers.astype(str), "instance": numbers}
    table = table.assign(**{column: values for column, values in defaults.items() if column not in table})
    # --groups may draw the splits again, but never one that came with the data.
    return table.assign(given_split=table["split"]) if "split" in table else table


def _design(table: pd.DataFrame) -> str:
    designs = {"time": "sequences", "pair": "pairs", "environment": "environments", "view": "views"}
    return next((design for column, design in designs.items() if column in table), "iid")


def _unpacked(archive: Path) -> Path:
    home = cache_folder("archives", digest(str(archive)))
    marker, content = home / "stamp", home / "content"
    stamp = stamp_files(archive.parent, [archive.name])
    with locked(home, wait=True):
        if not (marker.exists() and marker.read_text() == stamp):
            say(f"Unpacking {archive}")
            marker.unlink(missing_ok=True)
            shutil.rmtree(content, ignore_errors=True)
            content.mkdir()
            _extract(archive, content)
            write_text(marker, stamp)
    entries = [entry for entry in content.iterdir() if not entry.name.startswith((".", "__MACOSX"))]
    return entries[0] if len(entries) == 1 and entries[0].is_dir() else content


def _extract(archive: Path, folder: Path) -> None:
    room = shutil.disk_usage(folder).free

    def claim(size: int) -> None:
        nonlocal room
        if (room := room - size) < 0:
            raise CrlkitError(f"{archive} does not fit in {folder}. Set CRLKIT_CACHE to a larger disk.")

    def plain_files(member: tarfile.TarInfo, path: str) -> tarfile.TarInfo:
        claim(member.size)
        return tarfile.data_filter(member, path)

    try:
        if archive.suffix.lower() == ".zip":
            with zipfile.ZipFile(archive) as zipped:
                claim(sum(member.file_size for member in zipped.infolist()))
                zipped.extractall(folder)
        else:
            with tarfile.open(archive, "r|*") as tarred:
                tarred.extractall(folder, filter=plain_files)
    except (tarfile.TarError, zipfile.BadZipFile, EOFError, RuntimeError) as error:
        raise CrlkitError(f"Cannot unpack {archive}: {error}. Download or pack it again.") from None
