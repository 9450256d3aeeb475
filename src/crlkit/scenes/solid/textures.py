"""Textures: grey patterns that tile, made from a fixed seed, and photographs for nuisance."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from crlkit.core.errors import import_extra
from crlkit.scenes.solid.stage import Texture

SIDE = 256
SAMPLES = ("brick", "grass", "gravel", "chelsea", "coffee", "rocket", "hubble_deep_field")
"""Photographs that come with scikit-image. Each is CC0 or in the public domain."""
PHOTOGRAPHS = tuple(f"{sample}.{crop}" for sample in SAMPLES for crop in range(5))
BRIGHTNESS, CONTRAST = 0.78, 0.15


@cache
def textures(photographic: bool) -> dict[str, NDArray[np.uint8]]:
    """Each is (SIDE, SIDE, 3)."""
    grey = {str(name): pattern[..., None].repeat(3, axis=2) for name, pattern in patterns().items()}
    return grey | _photographs() if photographic else grey


def _photographs() -> dict[str, NDArray[np.uint8]]:
    """The middle and the four corners of each sample, with a common brightness and contrast."""
    samples, crops = import_extra("skimage.data", "sim"), []
    for sample in SAMPLES:
        picture = Image.fromarray(getattr(samples, sample)()).convert("RGB")
        short = min(picture.size)
        for x, y, side in ((0.5, 0.5, short), *((x, y, 0.55 * short) for x in (0, 1) for y in (0, 1))):
            left, top = x * (picture.width - side), y * (picture.height - side)
            crop = picture.resize((SIDE, SIDE), Image.Resampling.BOX, (left, top, left + side, top + side))
            shades = np.asarray(crop, float)[::-1]
            shades = BRIGHTNESS + CONTRAST * (shades - shades.mean()) / shades.std()
            crops.append(np.rint(255 * np.clip(shades, 0, 1)).astype(np.uint8))
    return dict(zip(PHOTOGRAPHS, crops, strict=True))


@cache
def patterns() -> dict[Texture, NDArray[np.uint8]]:
    """Each is (SIDE, SIDE), indexed [v, u]."""
    rng = np.random.default_rng(0)
    v, u = (np.mgrid[:SIDE, :SIDE] + 0.5) / SIDE

    def smooth_noise(across: float, along: float) -> NDArray[Any]:
        """Unit variance, with about this many blotches along u and along v."""
        spectrum = np.fft.fft2(rng.normal(size=(SIDE, SIDE)))
        cycles = np.fft.fftfreq(SIDE, 1 / SIDE)
        field = np.fft.ifft2(
            spectrum * np.exp(-((cycles / across) ** 2) - (cycles[:, None] / along) ** 2)
        ).real
        return field / field.std()

    def masonry(columns: int, rows: int, stagger: float, joint: float) -> NDArray[Any]:
        row, down = np.divmod(v * rows, 1)
        column, across = np.divmod((u * columns + stagger * row) % columns, 1)
        shade = rng.uniform(0.88, 1, (rows, columns))[row.astype(int), column.astype(int)]
        return np.where((down < joint * rows) | (across < joint * columns), 0.68, shade)

    grain = 0.9 + 0.04 * smooth_noise(70, 2) + 0.035 * smooth_noise(12, 1.5)
    shades: dict[Texture, NDArray[Any]] = {
        "wood": grain,
        "planks": masonry(1, 8, 0.375, 0.008) * (grain.T + 0.06),
        "tiles": masonry(2, 2, 0, 0.016) + 0.008 * smooth_noise(8, 8),
        "bricks": masonry(8, 16, 0.5, 0.008) + 0.02 * smooth_noise(50, 50),
        "speckle": 0.92 + 0.03 * smooth_noise(60, 60) + 0.02 * smooth_noise(10, 10),
        "stripes": np.where(v * 4 % 1 < 0.5, 1, 0.5),
        "checks": np.where((u * 4 // 1 + v * 4 // 1) % 2, 1, 0.5),
    }
    return {name: np.rint(255 * np.clip(shade, 0, 1)).astype(np.uint8) for name, shade in shades.items()}
