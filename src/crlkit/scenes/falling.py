"""A dropped object, with the variables of CausalVerse's Falling scenes."""

from crlkit.scenes.bodies import Flight
from crlkit.scenes.solid.scene import Sample
from crlkit.scenes.solid.stage import Stage
from crlkit.scm.model import SCM, Array
from crlkit.scm.temporal import TemporalSCM


class Falling(Flight):
    """An object falls, tumbles and bounces in gusts of air. Its shadow shows how far away it is."""

    name = "falling"
    unseen = ("gravity",)

    def scm(self) -> SCM:
        def fall(jolt: Array, speed: Array, _: Array, gravity: Array) -> Array:
            return speed - gravity * self.step + jolt

        drifting = ((-0.6, 0.6), (-0.5, 0.5))
        return TemporalSCM(
            [
                *self.surroundings(),
                *self.coordinate("x", "m", (-0.65, 0.65), drifting, 0.3),
                *self.coordinate("y", "m", (-0.65, 0.65), drifting, 0.3),
                *self.coordinate("z", "m", (0.4, 1.5), ((1.1, 1.5), (0, 0.5)), 0.3, fall, ["gravity"]),
                *self.tumbling(),
            ]
        )

    def describe(self, sample: Sample) -> Stage:
        return self.stage(sample, distance=4.9)
