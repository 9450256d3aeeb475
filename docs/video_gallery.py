"""Draw the animations of docs/video.md: python docs/video_gallery.py"""

from pathlib import Path

import numpy as np
from PIL import Image

from crlkit.scenes.base import SCENES

FOLDER = Path(__file__).parent / "images" / "scenes"
SIZE, FRAMES = 160, 24

for name in ("falling", "projectile", "collision", "robot", "traffic"):
    scene = SCENES.get(name)(size=SIZE)
    values = scene.causal_model().sample_clips(np.random.default_rng(5), scene.views, FRAMES)
    clips = scene.render(values, np.arange(scene.views).repeat(FRAMES)).reshape(-1, FRAMES, SIZE, SIZE, 3)
    strips = np.concatenate(
        np.pad(clips, ((0, 0), (0, 0), (0, 0), (2, 2), (0, 0)), constant_values=255), axis=2
    )
    first, *rest = map(Image.fromarray, strips)
    first.save(FOLDER / f"{name}.webp", save_all=True, append_images=rest, duration=120, quality=70)
