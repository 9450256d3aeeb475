"""A run's pictures as files."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image

from crlkit.core.errors import CrlkitError
from crlkit.core.files import replacing, visible_entries
from crlkit.core.progress import progress
from crlkit.core.tables import write_table
from crlkit.training.inference import row_slices
from crlkit.training.run import Do, Run


def write_picture(picture: NDArray[Any], path: Path) -> None:
    with replacing(path) as temporary:
        options: dict[str, Any] = {"quality": 95} if path.suffix.lower() in (".jpg", ".jpeg") else {}
        Image.fromarray(picture[..., 0] if picture.shape[2] == 1 else picture[..., :3]).save(
            temporary, **options
        )


def write_samples(run: Run, folder: Path, count: int, do: Do, seed: int) -> None:
    """Pictures with `labels.csv`, or `observations.npy` with it."""
    if visible_entries(folder):
        raise CrlkitError(f"{folder} is not empty. Use another --out.")
    codes = run.sample_codes(count, do, seed=seed)
    labels = run.labels_of(codes)
    if len(run.shape) == 1:
        with replacing(folder / "observations.npy") as temporary:
            np.save(temporary, run.decode(codes))
    else:
        names = [f"{row:06d}.png" for row in range(count)]
        labels = pd.concat([pd.DataFrame({"file": names}), labels], axis=1)
        with progress("Drawing", count) as advance:
            for part in row_slices(count, run.shape):
                for name, picture in zip(names[part], run.decode(codes[part]), strict=True):
                    write_picture(picture, folder / name)
                    advance()
    write_table(labels, folder / "labels.csv")
