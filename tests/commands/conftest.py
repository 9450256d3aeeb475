import numpy as np
import pandas as pd
import pytest
from PIL import Image


@pytest.fixture
def here(tmp_path, monkeypatch):
    """An empty working directory with an awkward name."""
    (folder := tmp_path / "my données [1]").mkdir()
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def pictures(here):
    """Write flat pictures whose brightness is the label `a`, with `labels.csv` and any further columns."""

    def write(name="plants", rows=60, dtype=np.uint8, **columns):
        (folder := here / name).mkdir()
        a, b = np.random.default_rng(0).uniform(size=(2, rows))
        files = [f"blüte {row}.png" for row in range(rows)]
        for file, level in zip(files, a, strict=True):
            Image.fromarray(np.full((9, 14), level * np.iinfo(dtype).max, dtype)).save(folder / file)
        table = pd.DataFrame({"image": files, "a": a, "b": b} | columns)
        table.to_csv(folder / "labels.csv", index=False)
        return table

    return write


@pytest.fixture
def train(cli, here):
    """A few steps of a small model, into `run`."""

    def run(method, *arguments, **expected):
        return cli("train", method, *arguments, "--steps", 2, "--width", 8, "--out", "run", **expected)

    return run
