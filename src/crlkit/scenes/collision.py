"""Two objects that meet on a floor, with the variables of CausalVerse's Collision scenes."""

from functools import partial

import numpy as np

from crlkit.scenes.bodies import BLUE, RED, ROOMS, VideoScene
from crlkit.scenes.solid.scene import Sample
from crlkit.scenes.solid.stage import Material, Shape, Stage, blend, box, ground, orbit, shadowless, solid
from crlkit.scm.model import SCM, Array, category, cause
from crlkit.scm.temporal import TemporalSCM

RADIUS, REACH, RESTITUTION = 0.26, 1.0, 0.9
MASSES, FRICTIONS = (0.5, 2), (0, 0.08)
SHAPES: dict[str, Shape] = {"dome": "sphere", "drum": "cylinder", "cone": "taper"}
CAMERAS = orbit((0, -0.05, 0.1), 5.5, (0, 50), (-70, 35), (70, 35), (0, 88))


class Collision(VideoScene):
    """A red and a blue object slide into each other. A heavier one is taller, and a rougher mat is darker."""

    name = "collision"
    unseen = tuple(f"{axis}{body}_speed" for body in (1, 2) for axis in "xy")

    def scm(self) -> SCM:
        mechanisms = [category("room", *ROOMS), cause("friction", *FRICTIONS)]
        for own, other, side in ((1, 2, -1), (2, 1, 1)):
            mechanisms += [category(f"object{own}", *SHAPES), cause(f"mass{own}", *MASSES, "kg")]
            approach = (0.75 * side - 0.15, 0.75 * side + 0.15), (-1.2 * side - 0.5, -1.2 * side + 0.5)
            for along, across, starts in (("x", "y", approach), ("y", "x", ((-0.3, 0.3), (-0.3, 0.3)))):
                motion = (f"{across}{own}", f"{along}{other}", f"{across}{other}")
                causes = ["friction", f"mass{own}", f"mass{other}"]
                causes += [f"{name}{part}[t-1]" for name in motion for part in ("_speed", "")]
                add = partial(self.coordinate, f"{along}{own}", "m", (-REACH, REACH))
                mechanisms += add(starts, 0.12, self._slide, causes, speed_labelled=True)
        return TemporalSCM(mechanisms)

    def _slide(
        self,
        jolt: Array,
        speed: Array,
        place: Array,
        friction: Array,
        mass: Array,
        other_mass: Array,
        *rest: Array,
    ) -> Array:
        """One component of a velocity. Points are complex numbers, whose real part is along this axis."""
        velocity, position = speed + 1j * rest[0], place + 1j * rest[1]
        relative = velocity - (rest[2] + 1j * rest[4])
        gap = (rest[3] + 1j * rest[5]) - position
        # They touch during this step if |gap − relative·t| falls to two radii at a time t within it.
        closing, rate = (gap * relative.conj()).real, np.abs(relative) ** 2 + 1e-12
        discriminant = closing**2 - rate * (np.abs(gap) ** 2 - (2 * RADIUS) ** 2)
        delay = np.maximum((closing - np.sqrt(np.maximum(discriminant, 0))) / rate, 0)
        normal = np.exp(1j * np.angle(gap - relative * delay))
        impulse = (1 + RESTITUTION) * other_mass / (mass + other_mass) * (relative * normal.conj()).real
        velocity -= ((closing > 0) & (discriminant > 0) & (delay <= self.step)) * impulse * normal
        kept = np.maximum(1 - 9.81 * friction * self.step / (np.abs(velocity) + 1e-12), 0)
        return kept * velocity.real + jolt

    def describe(self, sample: Sample) -> Stage:
        floor, backdrop = list(ROOMS.values())[int(sample["room"])]
        mat = Material(
            blend(sample["friction"], FRICTIONS, (0.97, 0.97, 0.95), (0.62, 0.62, 0.58)), "speckle"
        )
        solids = [*shadowless(box((0, 0, -0.02), (REACH + RADIUS, REACH + RADIUS, 0.02), mat))]
        for body, paint in ((1, RED), (2, BLUE)):
            shape, half = (
                list(SHAPES.values())[int(sample[f"object{body}"])],
                0.08 + 0.11 * sample[f"mass{body}"],
            )
            solids.append(
                solid(shape, (sample[f"x{body}"], sample[f"y{body}"], half), (RADIUS, RADIUS, half), paint)
            )
        return Stage(
            [*solids, ground(floor, height=-0.04)], CAMERAS, backdrop, centre=(0, 0, 0.2), radius=1.9
        )
