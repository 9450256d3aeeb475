"""A run's pictures as files."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from crlkit.core.errors import CrlkitError
from crlkit.core.files import digest, locked, replacing, visible_entries
from crlkit.core.interventions import Do
from crlkit.core.progress import progress
from crlkit.runs.inference import row_slices
from crlkit.runs.run import Run
from crlkit.tables.files import write_table


def write_picture(picture: NDArray[Any], path: Path) -> None:
    with replacing(path) as temporary:
        options: dict[str, Any] = {"quality": 95} if path.suffix.lower() in (".jpg", ".jpeg") else {}
        Image.fromarray(picture[..., 0] if picture.shape[2] == 1 else picture[..., :3]).save(
            temporary, **options
        )


def write_samples(run: Run, folder: Path, count: int, do: Do, seed: int) -> None:
    """Pictures with `labels.csv`, or `observations.npy` with it. Repeating an interrupted call resumes it."""
    codes = run.editor.sample_codes(count, do, seed)
    labels = run.editor.labels(codes)
    # It names what is being drawn, so that only the same call may finish the folder.
    marker = folder / f".unfinished-{digest(run.specification.identity(), count, do, seed)}"
    with locked(folder, wait=False):
        if visible_entries(folder) and not marker.exists():
            raise CrlkitError(f"{folder} is not empty. Use another --out.")
        marker.touch()
        if len(run.shape) == 1:
            with replacing(folder / "observations.npy") as temporary:
                np.save(temporary, run.decode(codes))
        else:
            names = [f"{row:06d}.png" for row in range(count)]
            labels = pd.concat([pd.DataFrame({"file": names}), labels], axis=1)
            _draw(run, codes, [folder / name for name in names])
        write_table(labels, folder / "labels.csv")
        marker.unlink()


def _draw(run: Run, codes: Tensor, paths: list[Path]) -> None:
    with progress("Drawing", len(paths)) as advance:
        for part in row_slices(len(paths), run.shape):
            if not paths[part][-1].exists():
                for path, picture in zip(paths[part], run.decode(codes[part]), strict=True):
                    write_picture(picture, path)
            advance(len(paths[part]))
