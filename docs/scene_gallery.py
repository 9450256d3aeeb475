"""Draw the pictures of docs/scenes.md: python docs/scene_gallery.py"""

from pathlib import Path

import numpy as np
from PIL import Image

from crlkit.scenes.base import SCENES
from crlkit.scenes.solid.scene import SolidScene

FOLDER = Path(__file__).parent / "images" / "scenes"
NAMES = ("pendulum", "flow", "circuit", "spring", "slope", "refraction", "plasticine", "figure")
SIZE = 160


def strip_of(pictures):
    return np.hstack(np.pad(pictures, ((0, 0), (0, 0), (2, 2), (0, 0)), constant_values=255))


FOLDER.mkdir(parents=True, exist_ok=True)
for name in NAMES:
    scene = SCENES.get(name)(size=SIZE)
    values = scene.scm().sample(np.random.default_rng(5), 5)
    pictures = scene.render(values, np.arange(5) % scene.views)
    if isinstance(scene, SolidScene):
        traced = type(scene)(size=SIZE, renderer="photoreal", rays=100)
        pictures[4] = traced.render({key: column[:1] for key, column in values.items()}, np.zeros(1, int))[0]
    Image.fromarray(strip_of(pictures)).save(FOLDER / f"{name}.webp", quality=90)

rows = []
for name in ("circuit", "spring"):
    scene = SCENES.get(name)(size=SIZE, nuisance=True)
    values = scene.causal_model().sample(np.random.default_rng(5), 5)
    rows.append(strip_of(scene.render(values, np.zeros(5, int))))
Image.fromarray(np.vstack(rows)).save(FOLDER / "nuisance.webp", quality=85)
