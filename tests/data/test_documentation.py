"""Run the commands of docs/your-own-data.md on the data that it describes."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd

import crlkit

PAGE = (Path(__file__).parents[2] / "docs" / "your-own-data.md").read_text(encoding="utf-8")


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


def test_your_own_data(tmp_path, monkeypatch, cli, make):
    monkeypatch.chdir(tmp_path)
    plant_columns, drop_columns = (block.splitlines()[0].split(",") for block in blocks("csv"))
    factors = np.random.default_rng(0).uniform(0, 255, (60, 3))
    pictures = [make.flat(level) for level in factors[:, 2]]
    Path("plants/images").mkdir(parents=True)
    for row, picture in enumerate(pictures):
        picture.save(f"plants/images/p{row:03d}.png")
    rows = [
        [f"p{row:03d}.png", *factors[row], ("basil", "mint")[row % 2], "ABCDEF"[row // 10]]
        for row in range(60)
    ]
    rows[1][3] = None
    pd.DataFrame(rows, columns=plant_columns).to_csv("plants/labels.csv", index=False)
    np.savez("plants.npz", images=pictures, factors=factors)
    Path("drops").mkdir()
    for clip in range(3):
        Path(f"drops/drop{clip}.mp4").write_bytes(make.video(range(6)))
    rows = [[f"drop{clip}.mp4", frame, clip, 2 - frame / 20] for clip in range(3) for frame in range(6)]
    pd.DataFrame(rows, columns=drop_columns).to_csv("drops/labels.csv", index=False)

    for line in "".join(blocks("sh")).splitlines():
        arguments = shlex.split(line)[1:]
        cli(*arguments, *(["--steps", 2] if arguments[0] == "train" else []))
    codes = pd.read_csv("codes.csv")
    assert codes["file"].tolist() == [f"images/p{row:03d}.png" for row in range(60)]
    assert (codes.groupby(codes.index // 10)["split"].nunique() == 1).all()

    names = {"crlkit": crlkit, "images": np.stack(pictures), "factors": factors}
    exec(blocks("python")[0], names)
    assert names["data"].graph.to_list() == [["water", "height"]]
