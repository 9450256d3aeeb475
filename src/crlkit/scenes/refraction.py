"""A ray that enters a liquid, with the variables of CausalVerse's Light Refraction."""

import numpy as np

from crlkit.scenes.solid.scene import Sample, SolidScene
from crlkit.scenes.solid.stage import Material, Stage, blend, block, ground, orbit, rod, turn
from crlkit.scm.model import SCM, Array, cause, effect

INDICES = (1.2, 1.9)
DEPTH, RADIUS = 0.85, 0.78
ENTRY = np.array([-0.3, 0, DEPTH])
CAMERAS = orbit((-0.15, 0, 0.72), 5.1, (0, 10), (-32, 16), (30, 24), (172, 13))
BEAM = Material((1, 0.98, 0.8), glows=True)


def snell(theta1: Array, n1: Array) -> Array:
    return np.degrees(np.arcsin(np.sin(np.radians(theta1)) / n1))


class Refraction(SolidScene):
    """A ray meets a liquid of refractive index n1 at theta1 from the vertical, and goes on at theta2.

    A liquid with a higher index goes from turquoise to deep blue.
    """

    name = "refraction"

    def scm(self) -> SCM:
        return SCM(
            [
                cause("theta1", 15, 65, "degrees"),
                cause("n1", *INDICES),
                effect("theta2", snell, "degrees", (0, 50)),
            ]
        )

    def describe(self, sample: Sample) -> Stage:
        back = turn(y=-sample["theta1"])[:, 2]
        landing = ENTRY + DEPTH * np.array([np.tan(np.radians(sample["theta2"])), 0, -1])
        liquid = blend(sample["n1"], INDICES, (0.05, 0.75, 0.8), (0.05, 0.1, 0.75))
        legs = Material((0.7, 0.55, 0.35), "wood")
        solids = [
            rod(ENTRY, ENTRY + 0.8 * back, 0.035, BEAM),
            rod(ENTRY + 0.8 * back, ENTRY + 1.1 * back, 0.085, Material((0.85, 0.15, 0.1), gloss=0.5)),
            rod(ENTRY, landing, 0.045, BEAM),
            rod((0, 0, 0), (0, 0, 0.02), RADIUS + 0.02, Material(np.multiply(liquid, 0.6), gloss=0.4)),
            rod((0, 0, 0.01), (0, 0, DEPTH), RADIUS, Material(liquid, gloss=0.5, opacity=0.6)),
            block((-1.35, -0.95, -0.08), (1.15, 0.95, 0), Material((0.97, 0.96, 0.93), "speckle")),
            *(rod((x, y, -1.2), (x, y, -0.08), 0.06, legs, "box") for x in (-1.2, 1) for y in (-0.8, 0.8)),
            ground(Material((0.42, 0.42, 0.45), "tiles"), height=-1.2),
        ]
        return Stage(solids, CAMERAS, sky=(0.33, 0.34, 0.38), centre=(-0.1, 0, 0.3), radius=2.1)
