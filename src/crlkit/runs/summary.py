"""What a run keeps of its training and validation rows, so that it still answers when the data is gone."""

import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from crlkit.core.errors import CrlkitError
from crlkit.core.files import replacing
from crlkit.core.variables import Variable
from crlkit.data.dataset import Dataset
from crlkit.runs.familiarity import Familiarity
from crlkit.structure.evidence import Evidence
from crlkit.structure.learning import MOST_VARIABLES


def labels_of(data: Dataset) -> Evidence:
    return Evidence.of(data, splits=("train", "validation"))


@dataclass(frozen=True)
class DataSummary:
    labels: Evidence | None = None
    pictures: Familiarity | None = None

    @classmethod
    def of(cls, data: Dataset, *, with_labels: bool) -> Self:
        """`data` has no test rows. Labels are kept only for a method that saw them."""
        has_labels = with_labels and len(data.variables) <= MOST_VARIABLES
        return cls(
            labels_of(data) if has_labels else None,
            Familiarity.fit(data) if len(data.shape) == 3 else None,
        )

    def write(self, path: Path) -> None:
        parts = {
            "labels": self.labels and self.labels.arrays(),
            "pictures": self.pictures and vars(self.pictures),
        }
        arrays: dict[str, Any] = {
            f"{part}.{name}": array for part in parts for name, array in (parts[part] or {}).items()
        }
        with replacing(path) as temporary:
            np.savez_compressed(temporary, **arrays)

    @classmethod
    def read(cls, path: Path, variables: tuple[Variable, ...]) -> Self:
        if not path.exists():
            return cls()
        try:
            with np.load(path) as file:
                labels, pictures = (
                    {key.removeprefix(part): file[key] for key in file if key.startswith(part)}
                    for part in ("labels.", "pictures.")
                )
        except (ValueError, EOFError, zipfile.BadZipFile) as error:
            raise CrlkitError(f"{path} is damaged ({error}). Restore it, or delete it.") from None
        return cls(
            Evidence.from_arrays(variables, labels) if labels else None,
            Familiarity(**pictures) if pictures else None,
        )
