"""Edits of unseen individuals, after training on about 1,000 pictures of 30 others.

    python benchmarks/few_photographs.py [--no-groups]

Each individual is a crop of a real photograph, draped over its own relief and lit from 36 directions, with
sensor noise. The photographs are scikit-image's samples. An edit is scored against the individual's picture
under the new light: by its error (1 is doing nothing), and by whose picture under that light is nearest.
"""

import argparse
import tempfile
from dataclasses import replace

import numpy as np
from scipy import ndimage
from skimage import color, data, transform

import crlkit

SIDE, INDIVIDUALS, TRAINED = 48, 42, 34
LIGHTS = np.mgrid[-80:81:20, -30:46:25].reshape(2, -1).T.astype(float)


def individual(rng, photographs):
    photograph = photographs[rng.integers(len(photographs))]
    top, left = (rng.integers(side - 160) for side in photograph.shape)
    crop = transform.resize(photograph[top : top + 160, left : left + 160], (SIDE, SIDE))
    albedo = rng.uniform(0.6, 0.8) + 0.08 * (crop - crop.mean()) / (crop.std() + 0.02)
    down, across = np.mgrid[-1 : 1 : SIDE * 1j, -1 : 1 : SIDE * 1j] + rng.normal(0, 0.03, (2, 1, 1))
    bumps = ndimage.gaussian_filter(rng.normal(size=(SIDE, SIDE)), 3.5)
    height = -9 * across**2 - 5 * down**2 + 7 * np.exp(-30 * across**2 - 8 * down**2) + 8 * bumps
    normals = np.stack([*(-slope for slope in np.gradient(height)), np.ones_like(height)])
    azimuth, elevation = np.radians(LIGHTS.T)
    lights = [-np.sin(elevation), np.sin(azimuth) * np.cos(elevation), np.cos(azimuth) * np.cos(elevation)]
    shading = np.einsum("cl,chw->lhw", lights, normals / np.linalg.norm(normals, axis=0)).clip(0)
    pictures = albedo * (0.05 + shading) + rng.normal(0, 0.01, shading.shape)
    return (255 * pictures.clip(0, 1)).astype(np.uint8)[..., None]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no-groups", action="store_true", help="hide which pictures show one individual")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    rng = np.random.default_rng(arguments.seed)
    photographs = [
        color.rgb2gray(photo()) for photo in (data.astronaut, data.coffee, data.chelsea, data.rocket)
    ]
    pictures = np.stack([individual(rng, photographs) for _ in range(INDIVIDUALS)])
    who = np.repeat(np.arange(INDIVIDUALS), len(LIGHTS))
    rows = crlkit.load_data(
        (np.concatenate(pictures), np.tile(LIGHTS, (INDIVIDUALS, 1))), variables="azimuth,elevation"
    )
    table = rows.table.assign(
        split=np.select([who < 30, who < TRAINED], ["train", "validation"], "test"), group=who.astype(str)
    )
    rows = replace(rows, table=table.drop(columns=["group"] * arguments.no_groups))
    with tempfile.TemporaryDirectory() as out:
        run = crlkit.train("icm-vae", rows, graph="none", out=out, seed=arguments.seed, report=False)
        person, (old, new) = rng.integers(TRAINED, INDIVIDUALS, 240), rng.integers(len(LIGHTS), size=(2, 240))
        given, mean = pictures[person, old], pictures[:30].mean(0)
        edits = {
            "doing nothing": given,
            "mean picture": mean[new],
            "input plus difference of means": (given + mean[new] - mean[old]).clip(0, 255),
            "icm-vae": run.counterfactual(given, {"azimuth": LIGHTS[new, 0], "elevation": LIGHTS[new, 1]}),
        }
    for name, edited in edits.items():
        distances = np.stack([np.square(one[new] - edited.astype(float)).sum((1, 2, 3)) for one in pictures])
        error = (
            distances[person, np.arange(len(person))].sum()
            / np.square(pictures[person, new] - given.astype(float)).sum()
        )
        print(f"{name}: error {error:.3f}, identity {np.mean(distances.argmin(0) == person):.0%}")
