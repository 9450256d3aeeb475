"""Self-made data in which a picture's brightness tells which row it belongs to."""

import io
from types import SimpleNamespace

import av
import numpy as np
import pandas as pd
import pytest
from PIL import Image


def flat(level, size=(16, 12), mode="RGB"):
    return Image.new("L", size, int(level)).convert(mode)


def encoded(image, form="PNG"):
    content = io.BytesIO()
    image.save(content, form)
    return content.getvalue()


def video(levels, size=(32, 24), rotation=0):
    content = io.BytesIO()
    with av.open(content, "w", "mp4") as container:
        stream = container.add_stream(
            "libx264", 10, options={"crf": "1", "preset": "veryfast", "threads": "1"}
        )
        stream.codec_context.width, stream.codec_context.height = size
        if rotation:
            stream.set_display_rotation(rotation)
        for level in levels:
            image = level if isinstance(level, Image.Image) else flat(level, size)
            container.mux(stream.encode(av.VideoFrame.from_image(image)))
        container.mux(stream.encode())
    return content.getvalue()


def brightness(data):
    return data.observations().mean((1, 2, 3))


@pytest.fixture(scope="session")
def make():
    return SimpleNamespace(flat=flat, encoded=encoded, video=video, brightness=brightness)


@pytest.fixture
def folder(tmp_path):
    """`folder(**columns)` writes 40 pictures and labels.csv, in which `level` is each one's brightness."""

    def write(rows=40, names=None, **columns):
        root, levels = tmp_path / "data", 5 * np.arange(rows) % 256
        names = names or [f"p{row:03d}.png" for row in range(rows)]
        for name, level in zip(names, levels, strict=True):
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            flat(level).save(root / name)
        dose = np.random.default_rng(0).normal(size=rows).round(3)
        table = pd.DataFrame({"file": names, "level": levels, "dose": dose} | columns)
        table.to_csv(root / "labels.csv", index=False)
        return root

    return write


@pytest.fixture
def works(cli, tmp_path):
    """Score a layout through the command line, and with `train=True` fit ICM-VAE to it too."""

    def check(*data, train=False):
        (tmp_path / "corner_encoder.py").write_text("def encode(x):\n    return x.flatten(1)[:, :5]\n")
        scores = cli(
            "evaluate", f"{tmp_path}/corner_encoder.py:encode", *data, "--split", "all", "--json"
        ).json
        assert 0 <= scores["metrics"]["mcc"]["value"] <= 1
        if train:
            cli("train", "icm-vae", *data, "--out", tmp_path / "run", "--steps", 2)
            assert (tmp_path / "run" / "report.html").exists()
        return scores["metrics"]

    return check
