"""How often held-out pictures are flagged as unlike the training data, and how often odd ones are missed.

python benchmarks/unfamiliar.py pendulum flow PATH/morphomnist ...

Each data set also serves as the others' foreign data. No model is needed.
"""

import io
import sys
import time
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

import crlkit
from crlkit.core.progress import quiet
from crlkit.runs.familiarity import Familiarity
from crlkit.runs.observations import unlabelled

ROWS = 400


def image(picture):
    return Image.fromarray(picture[..., 0] if picture.shape[2] == 1 else picture)


def as_jpeg(picture):
    image(picture).save(file := io.BytesIO(), "jpeg", quality=85)
    return Image.open(file)


def screenshot(rng):
    dark = rng.random() < 0.5
    page = Image.new("RGB", (480, 320), "#1e1e1e" if dark else "white")
    pen = ImageDraw.Draw(page)
    pen.rectangle((0, 0, 480, 24), fill=tuple(rng.integers(256, size=3).tolist()))
    for top in range(34, 310, 16):
        pen.text(
            (10, top), "".join(rng.choice([*"etaoin shrdlu "], rng.integers(80))), "white" if dark else 0
        )
    return page


def flagged(familiarity, images, like):
    height, width, channels = like.store.shape[1:]
    fitted = (one.convert("L" if channels == 1 else "RGB").resize((width, height)) for one in images)
    stored = np.stack([np.asarray(one).reshape(height, width, channels) for one in fitted])
    texts = [text for text in familiarity.differences(unlabelled(stored)) if text]
    return f"{len(texts) / len(stored):.1%}" + (f" ({max(set(texts), key=texts.count)})" if texts else "")


if __name__ == "__main__":
    with quiet():
        sets = {Path(source).name: crlkit.load_data(source, samples=2000) for source in sys.argv[1:]}
    tests = {name: data.split("test").observations(slice(ROWS)) for name, data in sets.items()}
    rng = np.random.default_rng(0)
    for name, data in sets.items():
        started = time.process_time()
        familiarity = Familiarity.fit(data.subset((data.table["split"] != "test").to_numpy()))
        seconds = time.process_time() - started
        kinds = {
            "held out": map(image, tests[name]),
            "as JPEG": map(as_jpeg, tests[name]),
            "blank": (Image.new("L", (8, 8), level) for level in range(0, 256, 15)),
            "noise": map(image, rng.integers(256, size=(20, *data.store.shape[1:]), dtype=np.uint8)),
            "screenshot": (screenshot(rng) for _ in range(20)),
            **{other: map(image, tests[other][:100]) for other in sets if other != name},
        }
        rates = "\n  ".join(f"{kind} {flagged(familiarity, images, data)}" for kind, images in kinds.items())
        print(f"{name} (fitted in {seconds:.2f} s of CPU)\n  {rates}", flush=True)
