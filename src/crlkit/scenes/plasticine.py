"""A ball that sinks into a block, with the variables of CausalVerse's Ball Meets Plasticine."""

import numpy as np

from crlkit.scenes.solid.scene import Sample, SolidScene
from crlkit.scenes.solid.stage import Material, Stage, ball, blend, block, ground, orbit
from crlkit.scm.model import SCM, cause, effect

RESISTANCES = (1, 1.7)
HALF_WIDTH, HALF_THICKNESS, HEIGHT = 0.65, 0.14, 0.8
CAMERAS = orbit((0, 0, 0.95), 4.35, (0, 8), (-30, 16), (28, 24), (165, 12))
BALL = Material((0.15, 0.35, 0.9), gloss=0.5)


class Plasticine(SolidScene):
    """A ball of radius r, dropped from height h1, sinks h2 into plasticine of resistance u.

    A translucent ball marks the start. Firmer plasticine is a deeper red.
    """

    name = "plasticine"

    def scm(self) -> SCM:
        return SCM(
            [
                cause("h1", 0.35, 0.8, "m"),
                cause("r", 0.15, 0.21, "m"),
                cause("u", *RESISTANCES),
                effect("h2", lambda h1, r, u: 88 * np.sqrt(h1) * r**3 / u, "m", (0.02, 0.74)),
            ]
        )

    def describe(self, sample: Sample) -> Stage:
        radius, bottom = sample["r"], HEIGHT - sample["h2"]
        clay = Material(blend(sample["u"], RESISTANCES, (1, 0.76, 0.78), (0.8, 0.2, 0.32)))
        pieces = ((-HALF_WIDTH, -radius, HEIGHT), (-radius, radius, bottom), (radius, HALF_WIDTH, HEIGHT))
        solids = [
            *(
                block((left, -HALF_THICKNESS, 0), (right, HALF_THICKNESS, top), clay)
                for left, right, top in pieces
            ),
            ball((0, 0, bottom + radius), radius, BALL),
            ball((0, 0, HEIGHT + sample["h1"] + radius), radius, BALL._replace(opacity=0.6)),
            ground(Material((0.9, 0.9, 0.88), "tiles"), reach=4),
        ]
        return Stage(solids, CAMERAS, sun=(-0.4, -0.7, 0.9), centre=(0, 0, 0.55), radius=1)
