"""A folder of pictures with a table of labels, one of whose columns names the files."""

import os
import posixpath
import re
import unicodedata
from collections import defaultdict
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import ClassVar

import pandas as pd

from crlkit.core.errors import CrlkitError
from crlkit.data.export import description_path, exported_description
from crlkit.data.media.formats import SUFFIXES
from crlkit.data.readers.base import Listing, Reader, Source
from crlkit.data.readers.label_columns import LABEL_OPTIONS, exported_listing, listing_of
from crlkit.data.splits import splits_of_folders
from crlkit.tables.cells import place
from crlkit.tables.columns import label
from crlkit.tables.files import TABLE_SUFFIXES, read_table
from crlkit.tables.roles import ROLES, SPLIT_NAMES, is_id_name, plain_name, split_column
from crlkit.tables.split_files import holds_only_split, split_files, with_split_beside

PREFERRED_TABLES = ("labels", "factors", "metadata")
MAX_TABLES = 50
NO_LABELS = re.compile("codes|read.?me|licen[cs]e|requirements|citation", re.IGNORECASE)
"""`crlkit encode` writes a column of file names too."""


class LabelTable(Reader):
    name = "label-table"
    title = "pictures with a table of labels"
    generality = 5
    uses = LABEL_OPTIONS
    suffixes: ClassVar[tuple[str, ...]] = SUFFIXES
    noun: ClassVar[str] = "picture"

    def recognises(self) -> bool:
        return bool(self.tables)

    def inputs(self) -> list[str]:
        return [*self.rows["file"].unique().tolist(), *self.unlisted()]

    def label_inputs(self) -> list[str]:
        tables = [table.attrs["source"] for table, _ in self.tables]
        beside = [str(file) for file in split_files(Path(tables[0]))]
        return [*tables, *beside, *self._unused_tables(), str(description_path(tables[0]))]

    def read(self) -> Listing:
        if exported := exported_description(self.tables[0][0].attrs["source"]):
            listing = exported_listing(self.labels, self.options, self.rows, exported)
        else:
            listing = self.listing()
        repeated = self.rows[self.rows["file"].duplicated(keep=False)]
        if len(repeated):
            file, places = next(iter(repeated.groupby("file")["_place"]))
            raise CrlkitError(f"{file} is named twice: {places.iloc[0]} and {places.iloc[1]}. Keep one row.")
        return replace(listing, notes=listing.notes + self.notes())

    def listing(self) -> Listing:
        return listing_of(self.labels, self.options, self.rows)

    def unlisted(self) -> list[str]:
        return sorted(set(self.media) - set(self.rows["file"].unique().tolist()))

    def notes(self) -> tuple[str, ...]:
        """Where the split came from, and what lies in the folder without being used."""
        notes = list(self.tables[0][0].attrs.get("notes", ()))
        if unlisted := self.unlisted():
            count = f"1 {self.noun} has" if len(unlisted) == 1 else f"{len(unlisted):,} {self.noun}s have"
            notes.append(f"{count} no row in the table and will not be used: {_first(unlisted)}")
        if unused := [file for file in self._unused_tables() if not any(Path(file).name in n for n in notes)]:
            notes.append(f"No labels were read from {_first(unused)}. To use a table, give it as --labels.")
        return tuple(notes)

    def _unused_tables(self) -> list[str]:
        used = {Path(table.attrs["source"]).resolve() for table, _ in self.tables}
        files = [
            file for file in self.source.ending(*TABLE_SUFFIXES) if not NO_LABELS.search(Path(file).stem)
        ]
        return [file for file in files[:MAX_TABLES] if (self.source.folder / file).resolve() not in used]

    @cached_property
    def media(self) -> list[str]:
        is_table = self.source.path.is_file() and self.source.ending(*TABLE_SUFFIXES)
        return (Source(str(self.source.folder)) if is_table else self.source).ending(*self.suffixes)

    @cached_property
    def tables(self) -> list[tuple[pd.DataFrame, str]]:
        """The tables of labels, each with its column of file names."""
        if self.source.ending(".npz", ".npy") and not self.media:
            return []
        if self.options.labels:
            paths = [self.options.labels]
        else:
            files = self.source.ending(*TABLE_SUFFIXES) if self.media or self.source.path.is_file() else []
            files = [file for file in files if Path(file).stem.lower() in PREFERRED_TABLES] or files
            files = [file for file in files if "codes" not in Path(file).stem.lower()]
            paths = [str(self.source.folder / file) for file in sorted(files, key=lambda f: f.count("/"))]
        found = []
        for path in paths[:MAX_TABLES]:
            try:
                table = read_table(path)
            except CrlkitError:
                if path.lower().endswith(".txt") and len(paths) + (not self.options.labels) > 1:
                    continue  # Most likely a read-me.
                raise
            if column := self._file_column(table):
                found.append((table, column))
        if found and len(paths) > MAX_TABLES:
            raise CrlkitError(
                f"{self.source.path} has over {MAX_TABLES} tables. Join them into one, given as --labels."
            )
        # A split beside the labels names the files too.
        found = [(table, column) for table, column in found if not holds_only_split(table)] or found
        if len(found) == 1:
            notes: list[str] = []
            table = with_split_beside(found[0][0], notes)
            table.attrs = {**found[0][0].attrs, "notes": notes}
            return [(table, found[0][1])]
        return found

    @cached_property
    def labels(self) -> pd.DataFrame:
        """The tables as one, without the file names."""
        parts = [table.drop(columns=column) for table, column in self.tables]
        if len(parts) == 1:
            return parts[0]
        sources = [part.attrs["source"] for part in parts]
        named = [set(table[column].map(label)) for table, column in self.tables]
        same_folder = len({Path(source).parent for source in sources}) == 1
        overlap = same_folder and "split" not in self.rows and sum(map(len, named)) > len(set().union(*named))
        if overlap or any(set(part) != set(parts[0]) for part in parts):
            raise CrlkitError(
                f"Several tables name the {self.noun}s: {', '.join(sources)}. Choose one with --labels."
            )
        parts = [part.set_axis([f"{row} of {part.attrs['source']}" for row in part.index]) for part in parts]
        joined = pd.concat(parts)
        joined.attrs = {"source": "The labels", "header": parts[0].attrs["header"]}
        return joined

    @cached_property
    def rows(self) -> pd.DataFrame:
        """For each row of the tables: the file that it names, its place, and its split if known."""
        parts = []
        for table, column in self.tables:
            source = Path(table.attrs["source"])
            part = pd.DataFrame({"file": self._resolved(table, column)})
            part["_place"] = [f"{source.name}, row {row}" for row in table.index]
            if len(self.tables) > 1 and source.stem.lower() in SPLIT_NAMES:
                part["split"] = SPLIT_NAMES[source.stem.lower()]
            parts.append(part)
        rows = pd.concat(parts, ignore_index=True)
        if "split" in rows and rows["split"].notna().all():
            return rows
        rows = rows.drop(columns="split", errors="ignore")
        if split_column(self.tables[0][0]):
            return rows
        # Folders above the data, as in /home/test/pictures, say nothing about splits.
        splits = splits_of_folders(
            "" if file.startswith(("/", "..")) else file for file in rows["file"].tolist()
        )
        return rows.assign(split=splits) if splits else rows

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        """Files by base name, with and without the suffix, and without the zeros that a spreadsheet drops."""
        files = defaultdict(list)
        for file in self.media:
            base = _plain(file).rpartition("/")[2]
            stem = base.removesuffix(".gz").rpartition(".")[0]
            for key in {base, stem, (stem.lstrip("0") or "0") if stem.isdigit() else stem}:
                files[key].append(file)
        return files

    def _file_column(self, table: pd.DataFrame) -> str | None:
        heads = {name: [label(cell).lower() for cell in table[name].dropna()[:50]] for name in table}
        found = [
            name
            for name, cells in heads.items()
            if 2 * sum(c.endswith(self.suffixes) for c in cells) > len(cells)
        ]
        if not found:
            # Names without a suffix. Numbers must be under a telling header, since any count matches 1.png.
            telling = [n for n in table if plain_name(n) in (*ROLES["file"], "name") or is_id_name(n)]
            possible = [name for name in table if name in telling or table[name].dtype.kind == "O"]
            bases = {name: [_plain(cell).rpartition("/")[2] for cell in heads[name]] for name in possible}
            found = [
                name
                for name, cells in bases.items()
                if 2 * sum(c in self._by_name for c in cells) > len(cells)
            ]
            found = [name for name in found if table[name].is_unique] or found
        found = [name for name in found if plain_name(name) in ROLES["file"]] or found
        if len(found) > 1 and not found[0].lower() == "file":
            raise CrlkitError(
                f"{table.attrs['source']} has several columns of file names ({', '.join(found)}). "
                "Call the one to use `file`, and the others something else."
            )
        return found[0] if found else None

    def _resolved(self, table: pd.DataFrame, column: str) -> list[str]:
        """Each cell as a path relative to the source's folder."""
        folder, present = self.source.folder, set(self.media)
        home = Path(os.path.relpath(Path(table.attrs["source"]).parent.resolve(), folder)).as_posix()
        if name := split_column(table):
            splits = table[name].map(label).str.lower()
        else:
            splits = pd.Series(Path(table.attrs["source"]).stem.lower(), table.index)

        def resolve(cell: object, row: object) -> str:
            if pd.isna(cell):
                raise CrlkitError(
                    f"{place(table, row, column)} is empty. Name the {self.noun}, or delete the row."
                )
            text = label(cell).replace("\\", "/")
            if home == "." and text in present:
                return text
            text = text.removeprefix(f"{folder.as_posix()}/")
            paths = [posixpath.normpath(posixpath.join(base, text)) for base in (home, ".", f"{home}/..")]
            if exact := next((path for path in paths if path in present), None):
                return exact
            # A path from another computer ends as the file's does; a bare name is how the file's ends.
            folders, _, base = f"/{_plain(text)}".rpartition("/")
            homes = {file: f"/{_plain(file)}".rpartition("/")[0] for file in self._by_name.get(base, ())}
            if outside := next((path for path in paths if not homes and (folder / path).is_file()), None):
                return outside
            matches = [
                file for file, place in homes.items() if place.endswith(folders) or folders.endswith(place)
            ]
            if len(matches) > 1 and (split := SPLIT_NAMES.get(splits[row])):
                matches = [file for file in matches if splits_of_folders([file]) == [split]] or matches
            if len(matches) > 1:
                raise CrlkitError(
                    f"{place(table, row, column)} names {text}, which could be {matches[0]} or {matches[1]}. "
                    "Write its folder and suffix too."
                )
            if not matches:
                raise CrlkitError(
                    f"{place(table, row, column)} names {text}, which is missing from {folder}. "
                    f"Restore the {self.noun}, or correct or delete the row."
                )
            return matches[0]

        # A video is named once for each frame, and resolved once.
        keys = pd.DataFrame({"cell": table[column], "split": splits})
        firsts = table[column][~keys.duplicated()]
        files = [resolve(cell, row) for row, cell in zip(firsts.index.tolist(), firsts.tolist(), strict=True)]
        return [files[number] for number in keys.groupby(list(keys), sort=False).ngroup().tolist()]


def _first(files: list[str]) -> str:
    return ", ".join(files[:3]) + (", ..." if len(files) > 3 else "")


def _plain(name: str) -> str:
    """Windows ignores case, and macOS spells accents apart."""
    return unicodedata.normalize("NFC", name).lower().replace("\\", "/")
