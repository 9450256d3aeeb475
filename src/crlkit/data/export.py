"""Write a dataset's pictures as PNG files beside a CSV table, in CausalVerse's folder layout."""

from pathlib import Path

import joblib
import pandas as pd
from PIL import Image

from crlkit.core.errors import CrlkitError
from crlkit.core.files import check_folder, locked, replacing, write_text
from crlkit.core.progress import progress
from crlkit.data.dataset import Dataset, Description
from crlkit.data.store import read_description, write_description

PICTURES = "[0-9]" * 7 + ".png"
MARKER = ".exported-from"
"""Holds the fingerprint of the data that a folder's pictures show."""


def description_path(table: str | Path) -> Path:
    """Where an export keeps what its table of numbers cannot say: kinds, categories, units and the graph."""
    return Path(table).with_suffix(".crlkit.json")


def exported_description(table: str | Path) -> Description | None:
    path = description_path(table)
    return read_description(path) if path.is_file() else None


def check_export(root: Path, name: str, shape: tuple[int, ...], force: bool) -> None:
    """Refuse, before any rendering, an export that could not be finished."""
    if len(shape) != 3 or shape[-1] not in (1, 3):
        raise CrlkitError(
            "--export writes grey or RGB pictures, which this scene does not give. Leave it out."
        )
    folder = root / name.upper()
    if not (folder / MARKER).exists():
        table = folder / f"{folder.name}.csv"
        check_folder(
            folder, [p.name for p in (table, description_path(table), *folder.glob(PICTURES))], force=force
        )


def export_pictures(data: Dataset, root: Path, name: str) -> None:
    """Write `root/NAME/*.png`, then `root/NAME/NAME.csv`, whose `render_path` is relative to `root`."""
    folder, fingerprint = root / name.upper(), data.description.fingerprint
    table_path, marker = folder / f"{folder.name}.csv", folder / MARKER
    paths = [f"{folder.name}/{row:07d}.png" for row in range(len(data))]

    def save(row: int) -> None:
        if not (root / paths[row]).exists():
            picture = data.observations(row)
            with replacing(root / paths[row]) as temporary:
                Image.fromarray(picture[..., 0] if picture.shape[-1] == 1 else picture).save(temporary)

    with locked(folder, wait=True), progress("Exporting", len(data)) as advance:
        if not marker.exists() or marker.read_text() != fingerprint:
            for stale in (table_path, *folder.glob(PICTURES)):
                stale.unlink(missing_ok=True)
            write_text(marker, fingerprint)
        with joblib.parallel_config("threading", n_jobs=-1):
            for _ in joblib.Parallel(return_as="generator")(map(joblib.delayed(save), range(len(data)))):
                advance()
        description = Description(data.variables, data.graph, seed=data.description.seed)
        write_description(description_path(table_path), description)
        with replacing(table_path) as temporary:
            _labels(data).assign(render_path=paths).to_csv(temporary, index=False)


def _labels(data: Dataset) -> pd.DataFrame:
    """Categories are written as their positions, since CausalVerse's loaders take only numbers."""
    factors = {
        variable.name: column.astype(int) if variable.categories else column
        for variable, column in zip(data.variables, data.factors.T, strict=True)
    }
    index = {name: data.table[name] for name in ("view", "time", "environment", "pair") if name in data.table}
    return pd.DataFrame({"id": data.table["instance"]} | factors | {"view": 0} | index)
