"""What the video scenes share: stepping a coordinate through time, and a room with things in it."""

from collections.abc import Callable, Sequence
from typing import ClassVar

import numpy as np
from pydantic import Field

from crlkit.scenes.solid.scene import Sample, SolidScene
from crlkit.scenes.solid.stage import Material, Solid, Stage, ball, ground, moved, orbit, rod, turn
from crlkit.scenes.temporal import TemporalScene
from crlkit.scm.model import Array, Mechanism, category, cause
from crlkit.scm.temporal import laplace, start, state

Range = tuple[float, float]
BOUNCE = 0.8
"""The share of its speed that a body keeps when it meets a limit."""

ROOMS = {
    "studio": (Material((0.88, 0.88, 0.9), "tiles"), (0.8, 0.83, 0.87)),
    "loft": (Material((0.9, 0.8, 0.66), "planks"), (0.87, 0.82, 0.75)),
    "yard": (Material((0.74, 0.85, 0.7), "speckle"), (0.72, 0.85, 0.95)),
    "hall": (Material((0.9, 0.79, 0.78), "bricks"), (0.85, 0.78, 0.82)),
}
"""The floor and the colour behind it."""
RED, BLUE, DARK = (
    Material(colour, gloss=0.3) for colour in ((0.9, 0.15, 0.1), (0.1, 0.3, 0.9), (0.2, 0.2, 0.22))
)
OBJECTS = {
    "dumbbell": [
        ball((-0.3, 0, 0), 0.24, RED),
        rod((-0.3, 0, 0), (0.3, 0, 0), 0.12, DARK),
        ball((0.3, 0, 0), 0.24, BLUE),
    ],
    "buoy": [
        rod((0, 0, 0), (-0.48, 0, 0), 0.24, RED, "taper"),
        rod((0, 0, 0), (0.48, 0, 0), 0.24, BLUE, "taper"),
    ],
    "can": [rod((-0.44, 0, 0), (0, 0, 0), 0.22, RED), rod((0, 0, 0), (0.44, 0, 0), 0.22, BLUE)],
}
"""Each is round about its long axis, so pitch and yaw are all of its rotation that can be seen."""


class VideoScene(TemporalScene, SolidScene):
    """A 3D scene that is simulated one frame at a time."""

    default_design = "sequences"
    step: ClassVar[float] = 0.1
    """Seconds between frames."""

    process_noise: float = Field(1, ge=0, le=4)
    """Scales the random forces of every frame. At 0 a clip follows from its start, which hides the variables
    from methods that rely on independent noise."""

    def coordinate(
        self,
        name: str,
        unit: str,
        bounds: Range,
        starts: tuple[Range, Range],
        jolt: float,
        push: Callable[..., Array] = lambda jolt, speed, place: jolt + speed,
        causes: Sequence[str] = (),
        speed_labelled: bool = False,
    ) -> list[Mechanism]:
        """A position and its speed, `name_speed`, which start within `starts` and bounce at the bounds.

        The new speed is `push(jolt, last speed, last position, *causes)`, for a jolt of this deviation.
        """
        speed = f"{name}_speed"

        def new_speed(noise: Array, last_speed: Array, place: Array, *others: Array) -> Array:
            free = push(noise, last_speed, place, *others)
            reached = place + self.step * free
            return np.where((reached < bounds[0]) | (reached > bounds[1]), -BOUNCE * free, free)

        parents, noise = (f"{speed}[t-1]", f"{name}[t-1]", *causes), laplace(jolt * self.process_noise)
        return [
            state(name, (f"{name}[t-1]", speed), lambda _, x, v: x + self.step * v, unit=unit, bounds=bounds),
            state(speed, parents, new_speed, noise, f"{unit}/s", labelled=speed_labelled),
            start(name, *starts[0]),
            start(speed, *starts[1]),
        ]


class Flight(VideoScene):
    """One object in the air of a room."""

    def surroundings(self) -> list[Mechanism]:
        return [
            category("room", *ROOMS),
            cause("gravity", 2, 10, "m/s²", (0, 15)),
            category("object", *OBJECTS),
        ]

    def tumbling(self, speed_labelled: bool = False) -> list[Mechanism]:
        """Pitch and yaw. The air damps the spin and turns the object back towards level."""

        def push(jolt: Array, spin: Array, angle: Array) -> Array:
            return 0.9 * spin - 4 * self.step * angle + jolt

        starts = ((-45, 45), (-80, 80))
        axes = (
            self.coordinate(name, "°", (-65, 65), starts, 35, push, (), speed_labelled)
            for name in ("pitch", "yaw")
        )
        return [mechanism for axis in axes for mechanism in axis]

    def stage(self, sample: Sample, distance: float, scale: float = 1) -> Stage:
        floor, backdrop = list(ROOMS.values())[int(sample["room"])]
        pose = scale * turn(y=-sample["pitch"], z=sample["yaw"])
        body = moved(list(OBJECTS.values())[int(sample["object"])], [sample[axis] for axis in "xyz"], pose)
        solids: list[Solid] = [*body, ground(floor, reach=4)]
        cameras = orbit((0, 0, 0.75), distance, (0, 25), (-70, 20), (70, 20), (0, 70))
        return Stage(solids, cameras, backdrop, sun=(-0.05, -0.1, 1), centre=(0, 0, 0.8), radius=distance / 3)
