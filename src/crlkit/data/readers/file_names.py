"""Labels in the file names, as in the public Pendulum and Flow sets: `train/a_-10_103_3_9.png`."""

import re
from dataclasses import replace
from typing import Any

from crlkit.core.errors import CrlkitError
from crlkit.core.variables import Variable
from crlkit.data.labelling import placeholder_names
from crlkit.data.readers.base import Listing, factor_columns
from crlkit.data.readers.pictures import Pictures
from crlkit.scenes.base import SCENES

NAME = re.compile(r"(?:.*/)?([^\W\d]+)((?:_-?\d+(?:\.\d+)?)+)\.\w+")


class FileNames(Pictures):
    name = "file-names"
    title = "pictures with labels in their file names"
    generality = 8
    uses = frozenset({"like"})

    def recognises(self) -> bool:
        # IMG_20240101_1200.jpg has this form too, so other prefixes count only when the labels are named.
        named = bool(self.options.like or self.options.variables)
        matches = filter(None, map(NAME.fullmatch, self.source.pictures))
        return any(named or (match[1] == "a" and match[2].count("_") > 1) for match in matches)

    def read(self) -> Listing:
        files = self.source.pictures
        labels = [match[2].split("_")[1:] if match else [] for match in map(NAME.fullmatch, files)]
        counts = [len(row) for row in labels]
        count = max(set(counts) - {0}, key=counts.count)
        if file := next((file for file, found in zip(files, counts, strict=True) if found != count), None):
            raise CrlkitError(
                f"{self.source.folder / file} does not hold {count} labels in its name, as "
                f"{files[counts.index(count)]} does. Rename it, or move it out of the folder."
            )
        names = placeholder_names(count)
        scene: dict[str, Any] | None = None
        if self.options.like:
            like = SCENES.get(self.options.like)()
            if len(like.file_name_order) == count:
                names = like.file_name_order
                if like.published_grid() is not None:
                    scene = {
                        "reference": SCENES.reference(type(like)),
                        "settings": like.model_dump(mode="json"),
                    }
                    scene |= {"design": {}, "do": {}}
        listing = super().read()
        table = listing.table.assign(**factor_columns(names, labels))
        return replace(listing, table=table, variables=tuple(map(Variable, names)), scene=scene)
