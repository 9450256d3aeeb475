"""A cylinder on a spring, with the variables of CausalVerse's Cylinder Spring."""

import math

import numpy as np

from crlkit.scenes.solid.scene import Sample, SolidScene
from crlkit.scenes.solid.stage import Material, Solid, Stage, blend, ground, orbit, rod, solid, turn
from crlkit.scm.model import SCM, cause, effect

DENSITY = 500
MASSES, STIFFNESSES = (8, 95), (1800, 3600)
REST_LENGTH, HALF_TURNS, PLATE = 0.8, 8, 0.04
CAMERAS = orbit((0, 0, 0.6), 2.95, (0, 10), (70, 24), (160, 4), (-100, 17))


class Spring(SolidScene):
    """A wooden cylinder of height h, radius r and mass m compresses a spring of stiffness k by l.

    A heavier cylinder is darker. A stiffer spring is wider, and goes from blue to red.
    """

    name = "spring"

    def scm(self) -> SCM:
        return SCM(
            [
                cause("h", 0.2, 0.55, "m"),
                cause("r", 0.17, 0.33, "m"),
                effect("m", lambda h, r: DENSITY * np.pi * r**2 * h, "kg", MASSES),
                cause("k", *STIFFNESSES, "N/m"),
                effect("l", lambda m, k: 9.81 * m / k, "m", (0, 0.55)),
            ]
        )

    def describe(self, sample: Sample) -> Stage:
        top = PLATE + REST_LENGTH - sample["l"]
        wood = blend(sample["m"], MASSES, (1, 0.86, 0.64), (0.75, 0.45, 0.22), (0.35, 0.17, 0.09))
        solids = [
            rod((0, 0, top), (0, 0, top + sample["h"]), sample["r"], Material(wood, "wood")),
            *self._coil(top, sample["k"]),
            rod((0, 0, 0), (0, 0, PLATE), 0.3, Material((0.25, 0.26, 0.29), gloss=0.3)),
            ground(Material((0.86, 0.88, 0.9), "tiles"), reach=3),
        ]
        return Stage(solids, CAMERAS, sun=(-0.5, -0.5, 0.9), centre=(0, 0, 0.65), radius=0.9)

    def _coil(self, top: float, stiffness: float) -> list[Solid]:
        """A helix of half rings, each tilted to climb its share of the length."""
        radius = float(np.interp(stiffness, STIFFNESSES, (0.13, 0.17)))
        steel = Material(blend(stiffness, STIFFNESSES, (0.1, 0.35, 0.95), (0.95, 0.15, 0.1)), gloss=0.5)
        rise = (top - PLATE) / HALF_TURNS
        tilt, half = (
            math.degrees(math.atan2(rise, 2 * radius)),
            (math.hypot(rise / 2, radius), radius, 1.3 * radius),
        )
        return [
            solid("arc", (0, 0, PLATE + (step + 0.5) * rise), half, steel, turn(y=tilt, z=180 * step))
            for step in range(HALF_TURNS)
        ]
