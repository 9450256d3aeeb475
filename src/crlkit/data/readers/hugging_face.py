"""Hugging Face image data sets in Parquet, Arrow or WebDataset shards, read by the `datasets` library.

An imagefolder that is not zipped is left to the readers of label tables and of class folders.
"""

import glob
import re
import tarfile
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from crlkit.core.errors import CrlkitError
from crlkit.core.files import cache_folder
from crlkit.data.media.archives import is_web_dataset
from crlkit.data.media.decoding import Observations, streamed_observations
from crlkit.data.media.formats import Named
from crlkit.data.readers.base import Listing, Reader, chosen_subset
from crlkit.data.readers.hub import SHARD, split_of
from crlkit.data.readers.label_columns import LABEL_OPTIONS, listing_of
from crlkit.data.splits import SPLIT_NAMES

PICTURE_COLUMNS = ("image", "img", "jpg", "jpeg", "png", "webp")
SAVED = ("dataset_dict.json", "state.json")
"""What `save_to_disk` writes."""
ZIPPED = re.compile("zip://(.+?)::(.+)")
BATCH, MAX_LIST = 256, 100


class HuggingFace(Reader):
    name = "hugging-face"
    title = "a Hugging Face data set"
    generality = 2
    may_overlook_labels = True
    uses = LABEL_OPTIONS - {"labels"} | {"subset"}

    @cached_property
    def shards(self) -> list[str]:
        if files := self.source.ending(".arrow"):
            return files
        if (files := self.source.ending(".tar")) and is_web_dataset(self.source.folder / files[0]):
            return files
        if files := self.source.ending(".tar", ".zip"):
            tables = self.source.ending("metadata.csv", "metadata.jsonl", "metadata.parquet")
            is_all = len(files + tables + self.source.ending(".md", ".txt", ".json")) == len(
                self.source.files
            )
            if is_all:  # A zipped imagefolder, or shards without labels.
                return files + tables
        files = self.source.ending(".parquet")
        with suppress(pa.ArrowException, OSError):  # The reader of tables names a damaged one.
            if files and not _picture_columns(pq.read_schema(self.source.folder / files[0])):
                return []
            return files
        return files if SHARD.fullmatch(files[0]) else []

    def recognises(self) -> bool:
        return bool(self.shards)

    def inputs(self) -> list[str]:
        return [*self.shards, *self.source.ending("readme.md")]

    def load(self) -> dict[str, Any]:
        """Every split, as a `datasets.Dataset`."""
        import datasets

        folder, subset = self.source.folder, self.options.subset
        if any(file in self.source.files for file in SAVED) and not self.source.chosen:
            found = datasets.load_from_disk(str(folder))
            return dict(found) if isinstance(found, dict) else {"train": found}
        # Given a format by name, the library would report the use to its makers. Given a path, it does not.
        settings = {"cache_dir": self._scratch.name, "verification_mode": "no_checks"}
        if "README.md" in self.source.files and not self.source.chosen:
            names = datasets.get_dataset_config_names(str(folder))
            if len(names) > 1 and (subset in names or "default" not in names):
                name = chosen_subset({name.lower(): name for name in names}, self.options, self.source)
                return dict(datasets.load_dataset(str(folder), name, **settings))
            return dict(datasets.load_dataset(str(folder), **settings))
        files: dict[str, list[str]] = {}
        for file in self.shards:
            sharded = match[1] if (match := SHARD.fullmatch(file)) else None
            split = split_of(file) or (sharded or "train").replace("-", "_")
            files.setdefault(split, []).append(glob.escape(str(folder / file)))
        return dict(datasets.load_dataset(self._scratch.name, data_files=files, **settings))

    @cached_property
    def _scratch(self) -> tempfile.TemporaryDirectory[str]:
        """The library's own copy of the data lasts only as long as the import."""
        cache_folder().mkdir(parents=True, exist_ok=True)
        return tempfile.TemporaryDirectory(prefix="unpacked-", dir=cache_folder(), ignore_cleanup_errors=True)

    @cached_property
    def _all_splits(self) -> dict[str, Any]:
        with _explained(self.source.location):
            return {str(name): split.with_format("arrow") for name, split in self.load().items()}

    @cached_property
    def splits(self) -> dict[str, Any]:
        """Train, validation and test; or else the one that --subset names."""
        every, subset = self._all_splits, self.options.subset
        if subset in every:
            return {subset: every[subset]}
        usual = {name: every[name] for known in SPLIT_NAMES for name in every if name.lower() == known}
        if usual and (subset is None or "README.md" in self.source.files):
            return usual
        name = chosen_subset({name.lower(): name for name in every}, self.options, self.source)
        return {name: every[name]}

    @cached_property
    def _pictures(self) -> list[str]:
        schema = next(iter(self.splits.values())).data.schema
        if not (columns := _picture_columns(schema)):
            raise CrlkitError(
                f"No column of {self.source.location} holds pictures. It has {', '.join(schema.names)}. "
                "Cast one to datasets.Image."
            )
        return columns

    def read(self) -> Listing:
        parts, names, classes, unused = [], [], set[str](), set(self._pictures[1:])
        for name, split in self.splits.items():
            rows = split.remove_columns(self._pictures)
            labels = _labels(rows[:] if rows.column_names else pa.table({}), split.features, classes, unused)
            parts.append(labels.reindex(range(len(split))))
            names += [name] * len(split)
        labels = pd.concat(parts, ignore_index=True)
        labels.attrs = {"source": self.source.location}
        known = pd.DataFrame({"file": self._file_names(), "_row": labels.index})
        if len(self.splits) > 1:
            known["split"] = pd.Series(names).str.lower().map(SPLIT_NAMES)
        categorical = (*self.options.categorical, *sorted(classes))
        listing = listing_of(labels, self.options.model_copy(update={"categorical": categorical}), known)
        notes = [f"The pictures are the column {self._pictures[0]!r}."]
        if unused:
            notes.append(f"Not used, being neither numbers nor text: {', '.join(sorted(unused))}.")
        if others := [name for name in self._all_splits if name not in self.splits]:
            notes.append(f"Not used: the split {', '.join(others)}. To use one, name it in --subset.")
        return replace(listing, notes=(*notes, *listing.notes))

    def observations(self, table: pd.DataFrame) -> Observations:
        wanted, files = table["_row"].to_numpy(), table["file"].tolist()

        def fetch(positions: NDArray[np.int64]) -> Iterator[Named]:
            rows, start = wanted[positions], 0
            for cells in self._batches():
                first, last = np.searchsorted(rows, [start, start + len(cells)])
                chosen = cells if last - first == len(cells) else cells.take(rows[first:last] - start)
                for position, cell in zip(positions[first:last].tolist(), chosen.to_pylist(), strict=True):
                    yield self._picture(cell, f"{files[position]} in {self.source.location}")
                start += len(cells)
                if last == len(rows):
                    return

        return streamed_observations(len(wanted), fetch)

    def _batches(self) -> Iterator[pa.ChunkedArray]:
        for split in self.splits.values():
            yield from (batch.column(0) for batch in split.select_columns(self._pictures[0]).iter(BATCH))

    def _picture(self, cell: Any, name: str) -> Named:
        content, path = (cell["bytes"], cell.get("path")) if isinstance(cell, dict) else (cell, None)
        if not (content or path):
            raise CrlkitError(f"There is no picture for {name}. Remove the row.")
        if not content and (match := ZIPPED.fullmatch(str(path))):
            with _explained(name):
                if match[2] not in self._archives:
                    self._archives[match[2]] = zipfile.ZipFile(match[2])
                content = self._archives[match[2]].read(match[1])
        return content or self.source.folder / str(path), name

    @cached_property
    def _archives(self) -> dict[str, zipfile.ZipFile]:
        return {}

    def _file_names(self) -> list[str]:
        """The pictures' own names, if these tell them apart."""
        numbered = [f"{name}:{row}" for name, split in self.splits.items() for row in range(len(split))]
        paths: list[str | None] = []
        for cells in self._batches():
            if not pa.types.is_struct(cells.type) or cells.type.get_field_index("path") < 0:
                return numbered
            paths += pc.struct_field(cells, "path").to_pylist()
        names = [ZIPPED.sub(r"\1", path) for path in paths if path]
        names = [Path(name).name if Path(name).is_absolute() else name for name in names]
        return names if len(set(names)) == len(numbered) else numbered


def _picture_columns(schema: pa.Schema) -> list[str]:
    """The likeliest first."""

    def holds_pictures(field: pa.Field) -> bool:
        is_bytes = pa.types.is_binary(field.type) or pa.types.is_large_binary(field.type)
        is_cell = pa.types.is_struct(field.type) and field.type.get_field_index("bytes") >= 0
        return bool(is_cell or (is_bytes and field.name.lower().startswith(PICTURE_COLUMNS)))

    names = [field.name for field in schema if holds_pictures(field)]
    return sorted(names, key=lambda name: name.lower() not in PICTURE_COLUMNS)


def _labels(rows: pa.Table, features: Any, classes: set[str], unused: set[str]) -> pd.DataFrame:
    """Flat columns of numbers and text. Those of classes, and those left out, are added to the two sets."""
    while any(pa.types.is_struct(field.type) for field in rows.schema):
        rows = rows.flatten()
    columns: dict[str, Any] = {}
    for full_name, cells in zip(rows.column_names, rows.columns, strict=True):
        name = full_name.removeprefix("json.")  # A WebDataset's column is named after its file's suffix.
        if name.startswith("__"):
            continue
        if class_names := getattr(features.get(full_name), "names", None):
            columns[name] = cells.to_pandas().map(dict(enumerate(class_names)))  # -1 is unknown.
            classes.add(name)
        elif not pa.types.is_nested(cells.type) and "binary" not in str(cells.type):
            columns[name] = cells.to_pandas()
            classes.update({name} & {"cls"})
        elif (values := _short_lists(cells)) is not None:
            columns |= {f"{name}_{position}": column for position, column in enumerate(values.T)}
        else:
            unused.add(name)
    return pd.DataFrame(columns)


def _short_lists(cells: pa.ChunkedArray) -> NDArray[Any] | None:
    """Lists of numbers that all have one length, as (rows, length)."""
    item = getattr(cells.type, "value_type", None)
    if item is None or cells.null_count or not (pa.types.is_integer(item) or pa.types.is_floating(item)):
        return None
    lengths = pc.unique(pc.list_value_length(cells)).to_pylist()
    if len(lengths) != 1 or not 0 < lengths[0] <= MAX_LIST:
        return None
    return np.asarray(pc.list_flatten(cells)).reshape(len(cells), -1)


@contextmanager
def _explained(location: str) -> Iterator[None]:
    """The library's progress bars stay off, and its errors become ours."""
    import datasets
    import yaml

    was_quiet = datasets.are_progress_bars_disabled()
    datasets.disable_progress_bars()
    try:
        yield
    except (
        datasets.exceptions.DatasetsError,
        pa.ArrowException,
        ValueError,
        KeyError,
        OSError,
        tarfile.TarError,
        zipfile.BadZipFile,
        yaml.YAMLError,
    ) as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0].rstrip(".")
        raise CrlkitError(
            f"Cannot read {location} ({cause}). Download it again, or mend its shards."
        ) from None
    finally:
        if not was_quiet:
            datasets.enable_progress_bars()
