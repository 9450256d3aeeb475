"""MNIST's idx files, as Morpho-MNIST, Fashion-MNIST, KMNIST and EMNIST also use them."""

import gzip
import math
import re
import zlib
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from crlkit.core.errors import CrlkitError
from crlkit.data.media.arrays import Stack, array_observations
from crlkit.data.media.decoding import Observations, Vectors
from crlkit.data.readers.base import Listing, Reader, chosen_subset
from crlkit.data.readers.label_columns import LABEL_OPTIONS
from crlkit.data.readers.published import published_listing
from crlkit.tables.files import read_table

IMAGES = re.compile(r"((.*?)(train|t10k|test))-images[-.]idx3-ubyte(\.gz)?")
TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
PERTURBATIONS = ("plain", "thinned", "thickened", "swollen", "fractured")
CLOTHES = ("top", "trouser", "pullover", "dress", "coat", "sandal", "shirt", "sneaker", "bag", "ankle boot")


class IdxFiles(Reader):
    name = "idx-files"
    title = "MNIST idx files"
    uses = LABEL_OPTIONS - {"labels"} | {"subset"}

    @cached_property
    def _sets(self) -> dict[str, dict[str, str]]:
        """For each set, the start of each split's file names, with the file of its pictures."""
        sets: dict[str, dict[str, str]] = {}
        for match in filter(
            None, map(IMAGES.fullmatch, (file for file in self.source.files if "-ubyte" in file))
        ):
            name = match[2].strip("/-_").lower() or self.source.folder.name.lower()
            sets.setdefault(name, {}).setdefault(match[1], match[0])
        return sets

    @cached_property
    def _splits(self) -> dict[str, Path]:
        files = chosen_subset(self._sets, self.options, self.source)
        starts = sorted(files, key=lambda start: not start.endswith("train"))
        return {start: self.source.folder / files[start] for start in starts}

    def recognises(self) -> bool:
        return bool(self._sets)

    def inputs(self) -> list[str]:
        return list(map(str, self._splits.values()))

    def label_inputs(self) -> list[str]:
        return [str(path) for start in self._splits for path in self._label_files(start).values()]

    def read(self) -> Listing:
        parts = [self._labels(start) for start in self._splits]
        labels = pd.concat(parts, ignore_index=True)
        names = (Path(start).name for start in self._splits)
        files = [f"{name}:{row}" for name, part in zip(names, parts, strict=True) for row in range(len(part))]
        known = pd.DataFrame({"file": files, "_row": labels.index})
        if len(parts) > 1:
            sides = ["train" if start.endswith("train") else "test" for start in self._splits]
            known["split"] = np.repeat(sides, list(map(len, parts)))
        categories: dict[str, tuple[str, ...]] = {"digit": (), "label": (), "perturbation": PERTURBATIONS}
        return published_listing(labels, known, self.options, categories | {"garment": CLOTHES})

    def observations(self, table: pd.DataFrame) -> Observations | Vectors:
        stacks = []
        for path in self._splits.values():
            pictures = read_idx(path)
            # EMNIST stores each picture column by column.
            stacks.append(
                Stack.of(pictures.swapaxes(1, 2) if "emnist-" in path.name else pictures, str(path))
            )
        return array_observations(Stack.joined(stacks), table)

    def _label_files(self, start: str) -> dict[str, Path]:
        names = {
            kind: [f"{start}-{kind}{dot}idx1-ubyte{zipped}" for dot in "-." for zipped in ("", ".gz")]
            for kind in ("labels", "pert")
        } | {"morpho": [f"{start}-morpho.csv"]}
        paths = ((kind, self.source.folder / name) for kind in names for name in names[kind])
        return {kind: path for kind, path in paths if path.is_file()}

    def _labels(self, start: str) -> pd.DataFrame:
        files, rows = self._label_files(start), read_idx(self._splits[start], header_only=True)[0]
        parts = {}
        if "morpho" in files:
            measures = read_table(files["morpho"])
            measures = (
                measures.sort_values("index").drop(columns="index") if "index" in measures else measures
            )
            parts[files["morpho"]] = measures.reset_index(drop=True)
        for kind, name in (("labels", self._class_name(start, files)), ("pert", "perturbation")):
            if kind in files and not any(name in part for part in parts.values()):
                parts[files[kind]] = pd.DataFrame({name: read_idx(files[kind])})
        for path, part in parts.items():
            if len(part) != rows:
                raise CrlkitError(
                    f"{path} has {len(part):,} rows, but {self._splits[start].name} has {rows:,} pictures. "
                    "Download both again."
                )
        return pd.concat([pd.DataFrame(index=range(rows)), *parts.values()], axis=1)

    def _class_name(self, start: str, files: dict[str, Path]) -> str:
        """MNIST's relatives keep its file names, so only the folder tells what a class is."""
        place = "/".join((self.source.folder / start).parts[-3:]).lower()
        if "fashion" in place:
            return "garment"
        is_relative = re.search(r"kmnist|kuzushiji|emnist-(?!digits|mnist)", place)
        return "label" if is_relative and "morpho" not in files else "digit"


def read_idx(path: Path, *, header_only: bool = False) -> NDArray[Any]:
    """The array in an idx file, or only its shape."""
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            zero, kind, axes = np.frombuffer(file.read(4), ">u2, u1, u1")[0]
            if zero or kind not in TYPES:
                raise ValueError("it does not start as an idx file")
            shape, dtype = np.frombuffer(file.read(4 * int(axes)), ">u4").astype(int), np.dtype(TYPES[kind])
            if header_only:
                return shape
            return np.frombuffer(file.read(), dtype, math.prod(shape)).reshape(shape)
    except (ValueError, IndexError, EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise CrlkitError(f"{path} is damaged ({error}). Download it again.") from None
