"""CelebA (Liu et al. 2015): aligned faces with lists of attributes, splits and identities."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from crlkit.core.errors import CrlkitError
from crlkit.data.dataset import SPLITS
from crlkit.data.media.archives import unpacked
from crlkit.data.readers.base import Listing, Reader, Source
from crlkit.data.readers.published import published_listing

ATTRIBUTES, PARTITION, IDENTITIES = "list_attr_celeba", "list_eval_partition", "identity_celeba"


class Celeba(Reader):
    name = "celeba"
    title = "CelebA"
    uses = frozenset({"variables"})

    @cached_property
    def _lists(self) -> dict[str, Path]:
        """The publishers' text files, or the same lists as CSV."""
        paths = (self.source.folder / file for file in self.source.ending(".txt", ".csv"))
        return {p.stem.lower(): p for p in paths if p.stem.lower() in (ATTRIBUTES, PARTITION, IDENTITIES)}

    @cached_property
    def _pictures(self) -> dict[str, str]:
        """By their number. The aligned faces win over the original photographs, which share their names."""
        files = self.source.pictures
        if not files and (archives := self.source.ending("img_align_celeba.zip")):
            folder = unpacked(self.source.folder / archives[0])
            files = [str(folder / file) for file in Source(str(folder)).pictures]
        files = sorted(files, key=lambda file: "align" in file)
        return {file.rpartition("/")[2].partition(".")[0]: file for file in files}

    def recognises(self) -> bool:
        return ATTRIBUTES in self._lists and self.source.path.is_dir()

    def inputs(self) -> list[str]:
        return list(self._pictures.values())

    def label_inputs(self) -> list[str]:
        return list(map(str, self._lists.values()))

    def read(self) -> Listing:
        listed = _read_list(self._lists[ATTRIBUTES], has_header=True)
        labels = listed[listed.index.isin(list(self._pictures))]
        if labels.empty:
            raise CrlkitError(
                f"{self.source.path} has none of CelebA's pictures. Add img_align_celeba to it."
            )
        known = pd.DataFrame({"file": labels.index.map(self._pictures)})
        if PARTITION in self._lists:
            parts = self._column(PARTITION, labels.index)
            if not np.isin(parts, range(3)).all():
                raise CrlkitError(f"{self._lists[PARTITION]} holds splits other than 0, 1 and 2. Restore it.")
            known["split"] = np.take(SPLITS, parts)
        if IDENTITIES in self._lists:
            known["group"] = known["label/identity"] = self._column(IDENTITIES, labels.index).astype(str)
        listing = published_listing(labels, known, self.options, dict.fromkeys(labels, ()))
        absent = len(listed) - len(labels)
        note = f"{absent:,} of the {len(listed):,} listed pictures are not here, and will not be used."
        return replace(listing, notes=listing.notes + (note,) * bool(absent))

    def _column(self, name: str, pictures: pd.Index) -> np.ndarray:
        column = _read_list(self._lists[name], has_header=False).iloc[:, 0]
        if len(absent := pictures.difference(column.index)):
            raise CrlkitError(
                f"{self._lists[name]} has no line for the picture {absent[0]}. Download it again."
            )
        return np.asarray(column[pictures])


def _read_list(path: Path, *, has_header: bool) -> pd.DataFrame:
    """Whole numbers by picture. In the text form, a count precedes a header that lacks the first column."""
    try:
        if path.suffix.lower() == ".csv":
            table = pd.read_csv(path, index_col=0)
        elif has_header:
            table = pd.read_csv(path, sep=r"\s+", skiprows=1)
        else:
            table = pd.read_csv(path, sep=r"\s+", header=None, index_col=0)
        table = table.astype(np.int32).set_axis([str(name).partition(".")[0] for name in table.index])
        if not table.index.is_unique:
            raise ValueError("a picture is listed twice")
    except ValueError as error:
        raise CrlkitError(f"{path} is damaged ({str(error).strip()}). Download it again.") from None
    return table
