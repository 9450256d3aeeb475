"""A thrown object, with the variables of CausalVerse's Projectile scenes."""

from crlkit.scenes.bodies import Flight
from crlkit.scenes.solid.scene import Sample
from crlkit.scenes.solid.stage import Stage
from crlkit.scm.model import SCM, Array, cause
from crlkit.scm.temporal import TemporalSCM

DRAG = 0.3
"""In kg/s."""


class Projectile(Flight):
    """An object is thrown across a room. A heavier one is larger, and yields less to drag and gusts."""

    name = "projectile"
    unseen = ("gravity", *(f"{name}_speed" for name in ("x", "y", "z", "pitch", "yaw")))

    def scm(self) -> SCM:
        def fly(jolt: Array, speed: Array, _: Array, mass: Array, gravity: Array | float = 0) -> Array:
            return speed + (jolt - DRAG * speed * self.step) / mass - gravity * self.step

        return TemporalSCM(
            [
                *self.surroundings(),
                cause("mass", 0.5, 2, "kg"),
                *self.coordinate("x", "m", (-1.1, 1.1), ((-1.1, -0.7), (0.8, 2)), 0.2, fly, ["mass"], True),
                *self.coordinate("y", "m", (-0.7, 0.7), ((-0.6, 0.6), (-0.6, 0.6)), 0.2, fly, ["mass"], True),
                *self.coordinate(
                    "z", "m", (0.4, 2), ((0.5, 0.9), (1.5, 3)), 0.2, fly, ["mass", "gravity"], True
                ),
                *self.tumbling(speed_labelled=True),
            ]
        )

    def describe(self, sample: Sample) -> Stage:
        return self.stage(sample, distance=6.4, scale=0.85 * sample["mass"] ** (1 / 3))
