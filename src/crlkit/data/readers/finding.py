"""Which reader a source needs, and what in it no reader will use."""

import re
from collections import Counter
from pathlib import Path

from crlkit.core.errors import CrlkitError
from crlkit.data.media.archives import ARCHIVES, is_web_dataset, unpacked
from crlkit.data.media.video import SUFFIXES as VIDEO_SUFFIXES
from crlkit.data.options import DataOptions
from crlkit.data.readers.base import HUB, READERS, Reader, Source
from crlkit.data.readers.hub import HubData
from crlkit.tables.files import TABLE_SUFFIXES

LABEL_SUFFIXES = (*TABLE_SUFFIXES, ".json", ".jsonl", ".xml", ".mat", ".npy", ".npz", ".pkl", ".yaml", ".yml")
NOT_LABELS = re.compile(
    r"read_?me|licen[cs]e|copying|citation|requirements|codes|^dataset_|^state", re.IGNORECASE
)
UNREAD_PICTURES = (
    *(".heic", ".heif", ".jxl", ".exr", ".hdr", ".svg", ".eps", ".ps", ".wmf", ".emf"),
    *(".raw", ".dng", ".cr2", ".cr3", ".nef", ".arw", ".orf", ".raf", ".rw2"),
    *(".czi", ".nd2", ".lif", ".lsm", ".svs", ".ndpi", ".mrc", ".nrrd", ".mha", ".mhd"),
)


def find_reader(location: str, options: DataOptions) -> Reader:
    if location.startswith(HUB) and options.labels:
        raise CrlkitError("Hub data brings its own labels. Leave out --labels.")
    source = Source(location)
    # CausalVerse's splits are so large that their readers fetch them only when the cache lacks the import.
    if location.startswith(HUB) and "causalverse" not in location.lower():
        hub = HubData(location, options.subset)
        source, options = (
            Source(str(hub.folder()), tuple(hub.files)),
            options.model_copy(update={"subset": None}),
        )
    if (
        len(source.files) == 1
        and source.ending(*ARCHIVES)
        and not is_web_dataset(source.folder / source.files[0])
    ):
        source = Source(str(unpacked(source.folder / source.files[0])))

    kinds = sorted(READERS.all().values(), key=lambda kind: kind.generality)
    # Only a reader of label tables is asked about --labels, which the others would ignore.
    readers = (kind(source, options) for kind in kinds if not options.labels or "labels" in kind.uses)
    reader = next((reader for reader in readers if reader.recognises()), None)
    if reader is None or (reader.may_overlook_labels and source.pictures):
        _refuse_unread_format(source, is_last_resort=reader is None)
    if reader is None and (options.labels or source.path.suffix.lower() in TABLE_SUFFIXES):
        raise CrlkitError(
            f"No column of {options.labels or location} names the pictures or videos in {source.folder}. "
            "Add a column `file` with each one's name."
        )
    if reader is None:
        raise CrlkitError(
            f"Found no data in {location}. Give a folder of pictures or videos with a table of labels, "
            "an .npz file, or one of the layouts in docs/datasets.md."
        )
    if options.subset and "subset" not in reader.uses:
        raise CrlkitError(f"--subset does not apply to {reader.title}. Leave it out.")
    return reader


def overlooked(reader: Reader) -> tuple[str, ...]:
    """Notes on files that look like labels or pictures, and were not used."""
    if not reader.may_overlook_labels:
        return ()
    source, notes = reader.source, []
    labels = [file for file in source.ending(*LABEL_SUFFIXES) if not NOT_LABELS.search(Path(file).name)]
    if labels:
        used = {str(source.folder / file) for file in reader.label_inputs()} | set(reader.inputs())
        labels = [file for file in labels if file not in used and str(source.folder / file) not in used]
    if labels:
        is_table = labels[0].lower().endswith(TABLE_SUFFIXES)
        remedy = "give it as --labels" if is_table else "write it as a table with a column `file`"
        notes.append(f"No labels were read from {_some(labels)}. To use it, {remedy}.")
    if pictures := source.ending(*UNREAD_PICTURES):
        notes.append(f"Not used, because crlkit does not read their format: {_some(pictures)}.")
    return tuple(notes)


def _refuse_unread_format(source: Source, *, is_last_resort: bool) -> None:
    """Files of one unread kind that outnumber the pictures are what the user meant."""
    if source.path.is_file() and source.ending(*TABLE_SUFFIXES):
        source = Source(str(source.folder))
    files = source.ending(*UNREAD_PICTURES)
    if is_last_resort and not files:
        known = (*TABLE_SUFFIXES, *VIDEO_SUFFIXES, ".md", ".json")
        files = [file for file in source.files if not file.lower().endswith(known)]
        files = [] if source.pictures or source.ending(*VIDEO_SUFFIXES) else files
    suffixes = Counter(Path(file).suffix.lower() for file in files)
    if not suffixes or suffixes.most_common(1)[0][1] <= len(source.pictures):
        return
    suffix, count = suffixes.most_common(1)[0]
    raise CrlkitError(
        f"Found no data that can be read in {source.path}: it holds {count:,} {suffix or 'suffixless'} "
        f"file{'s' * (count > 1)}, a format that crlkit does not read. Convert pictures to PNG or TIFF, "
        "give DICOM files the suffix .dcm, or see the layouts in docs/datasets.md."
    )


def _some(files: list[str]) -> str:
    return ", ".join(files[:3]) + (f" and {len(files) - 3:,} more" if len(files) > 3 else "")
