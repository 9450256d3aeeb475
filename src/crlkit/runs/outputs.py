"""A run's codes and samples as files."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from torch import Tensor

from crlkit.core.errors import CrlkitError
from crlkit.core.files import digest, locked, replacing, visible_entries
from crlkit.core.interventions import Do
from crlkit.core.progress import progress
from crlkit.data.dataset import Dataset
from crlkit.data.media.formats import write_values
from crlkit.runs.inference import drawing_slices, label_table
from crlkit.runs.run import Run, sampled
from crlkit.tables.files import write_table


def write_picture(picture: NDArray[Any], path: Path) -> None:
    write_values(picture[..., :3], path)


def write_samples(run: Run, folder: Path, count: int, do: Do, seed: int) -> None:
    """Pictures with `labels.csv`, or `observations.npy` with it. Repeating an interrupted call resumes it."""
    change = sampled(run, count, do, seed)
    labels = label_table(run.variables, change.new)
    # It names what is being drawn, so that only the same call may finish the folder.
    marker = folder / f".unfinished-{digest(run.specification.identity(), count, do, seed)}"
    finished = marker.with_name(marker.name.replace("unfinished", "finished"))
    with locked(folder, wait=False):
        if finished.exists() and (folder / "labels.csv").exists():
            return
        if visible_entries(folder) and not marker.exists():
            raise CrlkitError(f"{folder} is not empty. Use another --out.")
        marker.touch()
        if len(run.shape) == 1:
            with replacing(folder / "observations.npy") as temporary:
                parts = drawing_slices(count, run.shape)
                np.save(temporary, np.concatenate([run.editor.draw(change.after, p, seed) for p in parts]))
        else:
            names = [f"{row:06d}.png" for row in range(count)]
            labels = pd.concat([pd.DataFrame({"file": names}), labels], axis=1)
            _draw(run, change.after, [folder / name for name in names], seed)
        write_table(labels, folder / "labels.csv")
        marker.replace(finished)


def _draw(run: Run, codes: Tensor, paths: list[Path], seed: int) -> None:
    with progress("Drawing", len(paths)) as advance:
        for part in drawing_slices(len(paths), run.shape):
            if not paths[part][-1].exists():
                for path, picture in zip(paths[part], run.editor.draw(codes, part, seed), strict=True):
                    write_picture(picture, path)
            advance(len(paths[part]))


def codes_table(run: Run, data: Dataset, split: str = "all") -> pd.DataFrame:
    """One row per observation: where it came from, then its codes."""
    # A split that was drawn just now, for data that the run never saw, says nothing.
    source = data.description.source
    is_own = run.specification.was_trained_on(data) or (source and source == run.specification.data["source"])
    has_split = is_own or "given_split" in data.table or data.description.scene
    if split != "all" and not has_split:
        raise CrlkitError("This data has no split of its own, and is not the run's. Leave out --split.")
    rows = data.split(split)
    needless = run.code_names + ["instance"] * rows.table["instance"].is_unique + ["split"] * (not has_split)
    keys = rows.row_keys.drop(columns=needless, errors="ignore")
    table = pd.concat([keys, pd.DataFrame(run.encode(rows), columns=run.code_names)], axis=1)
    if has_split and "group" in rows.table and "group" not in table:
        table["group"] = rows.table["group"].to_numpy()
    return table
