"""Causal3DIdent (von Kügelgen et al. 2021): `trainset/images_0/00000.png` beside `raw_latents_0.npy`."""

import re
from functools import cached_property

import pandas as pd

from crlkit.core.errors import CrlkitError
from crlkit.data.media.arrays import read_array
from crlkit.data.readers.base import Listing, Reader
from crlkit.data.readers.published import published_listing
from crlkit.data.splits import splits_of_folders

LATENTS = re.compile(r"(.*/|)raw_latents_(\d+)\.npy")
NAMES = (
    *("pos-x", "pos-y", "pos-z", "rot-alpha", "rot-beta", "rot-gamma"),
    *("rot-spot", "hue-object", "hue-spot", "hue-back"),
)


class Causal3dident(Reader):
    name = "causal3dident"
    title = "Causal3DIdent"
    uses = frozenset({"variables"})

    @cached_property
    def _classes(self) -> list[re.Match[str]]:
        return [match for match in map(LATENTS.fullmatch, self.source.ending(".npy")) if match]

    def recognises(self) -> bool:
        return bool(self._classes and self.source.pictures)

    def inputs(self) -> list[str]:
        return self.source.pictures

    def label_inputs(self) -> list[str]:
        return [match[0] for match in self._classes]

    def read(self) -> Listing:
        numbered: dict[str, dict[int, str]] = {}
        for file in self.source.pictures:
            folder, _, name = file.rpartition("/")
            if (number := name.partition(".")[0]).isdecimal():
                numbered.setdefault(folder, {})[int(number)] = file
        parts, files = [], []
        for match in self._classes:
            latents, folder = read_array(self.source.folder / match[0]), f"{match[1]}images_{match[2]}"
            pictures = numbered.get(folder, {})
            if latents.shape != (len(pictures), len(NAMES)) or pictures.keys() != set(range(len(latents))):
                raise CrlkitError(
                    f"{match[0]} has shape {latents.shape}, but needs {len(NAMES)} values for each of the "
                    f"{len(pictures):,} pictures in {folder}, numbered from 0. Unpack the data again."
                )
            parts.append(pd.DataFrame(latents, columns=NAMES).assign(**{"obj-shape": int(match[2])}))
            files += [pictures[row] for row in range(len(latents))]
        known, splits = pd.DataFrame({"file": files}), splits_of_folders(files)
        known = known.assign(split=splits) if splits and len(set(splits)) > 1 else known
        return published_listing(pd.concat(parts, ignore_index=True), known, self.options, {"obj-shape": ()})
