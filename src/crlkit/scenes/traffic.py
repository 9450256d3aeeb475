"""Cars and a signal on a ring road, with the kinds of variable of CausalVerse's traffic scenes."""

import math
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from crlkit.core.variables import Variable
from crlkit.scenes.bodies import DARK, VideoScene
from crlkit.scenes.solid.scene import Sample
from crlkit.scenes.solid.stage import Material, Stage, ball, box, ground, moved, orbit, rod, shadowless, turn
from crlkit.scm.model import SCM, Array, Mechanism, category, choice, uniform
from crlkit.scm.temporal import TemporalSCM, laplace, start, state

LAP, CAR_LENGTH, BRAKING, ACCELERATION = 48.0, 3.8, 4.0, 2.5
RADIUS = LAP / math.tau
ROADS = {
    "town": (6.0, (0.8, 0.78, 0.74)),
    "park": (8.0, (0.5, 0.7, 0.42)),
    "desert": (10.0, (0.9, 0.78, 0.55)),
}
"""The speed limit and the colour of the land."""
WEATHERS = {"clear": (1.0, (1, 1, 1)), "rain": (0.8, (0.68, 0.74, 0.86)), "dusk": (0.9, (0.95, 0.72, 0.6))}
"""The share of the limit that drivers aim for, and the light."""
SIGNALS = {"green": (0.1, (0.1, 1, 0.2)), "amber": (0.5, (1, 0.75, 0)), "red": (0.15, (1, 0.1, 0.1))}
"""The chance that a phase ends in a frame, and its colour."""
PAINTS = ((0.95, 0.95, 0.95), (0.15, 0.45, 1), (0.9, 0.2, 0.75))
CAMERAS = orbit((0, -0.5, 0), 41, (0, 62), (-100, 40), (100, 40), (0, 89))


class Traffic(VideoScene):
    """Three cars circle a ring road. Each keeps its distance from the car ahead, and stops for the signal."""

    name = "traffic"
    step = 0.4
    design_defaults: ClassVar[dict[str, dict[str, Any]]] = {"sequences": {"frames": 32}}
    unseen = ("speed1", "speed2", "speed3")

    def scm(self) -> SCM:
        def switch(draw: Array, phase: Array) -> Array:
            chance = np.array([chance for chance, _ in SIGNALS.values()])[phase.astype(int)]
            return (phase + (draw < chance)) % len(SIGNALS)

        signal = Variable("signal", "categorical", tuple(SIGNALS), per_frame=True)
        mechanisms = [
            category("road", *ROADS),
            category("weather", *WEATHERS),
            # Without process noise the signal keeps its phase.
            Mechanism(signal, ("signal[t-1]",), switch, uniform(0 if self.process_noise else 1, 1)),
            Mechanism(Variable("signal.start"), noise=choice(len(SIGNALS)), labelled=False),
        ]
        for car in (1, 2, 3):
            place, speed = f"position{car}", f"speed{car}"
            seen = [f"{name}[t-1]" for name in (speed, place, f"position{car % 3 + 1}", "signal")]
            moving = state(place, (f"{place}[t-1]", speed), lambda _, x, v: x + self.step * v)
            mechanisms += [
                replace(moving, variable=Variable(place, "circular", period=LAP, unit="m", per_frame=True)),
                state(
                    speed,
                    (*seen, "road", "weather"),
                    self._drive,
                    laplace(0.5 * self.process_noise),
                    "m/s",
                    (0, 15),
                ),
                start(place, LAP * (car - 1) / 3, LAP * car / 3 - 2 * CAR_LENGTH),
                start(speed, 1, 6),
            ]
        return TemporalSCM(mechanisms)

    def _drive(
        self,
        jolt: Array,
        speed: Array,
        place: Array,
        ahead: Array,
        signal: Array,
        road: Array,
        weather: Array,
    ) -> Array:
        """Speed up towards the limit, but never past the speed from which the car can stop in time."""
        limit = np.array([limit for limit, _ in ROADS.values()])[road.astype(int)]
        limit = limit * np.array([share for share, _ in WEATHERS.values()])[weather.astype(int)]
        room, to_line = (ahead - place) % LAP - 1.2 * CAR_LENGTH, LAP - CAR_LENGTH / 2 - place
        # At amber, a driver who is too close to stop gently drives on.
        stops = (to_line > -0.5) & ((signal == 2) | ((signal == 1) & (speed**2 < 2 * BRAKING * to_line)))
        room = np.maximum(np.where(stops, np.minimum(room, to_line), room), 0)
        safe = np.minimum(np.sqrt(2 * BRAKING * room), room / self.step)
        return np.clip(np.minimum(speed + ACCELERATION * self.step, limit) + jolt, 0, safe)

    def describe(self, sample: Sample) -> Stage:
        land = Material(list(ROADS.values())[int(sample["road"])][1], "speckle")
        lamp = Material(list(SIGNALS.values())[int(sample["signal"])][1], glows=True)
        solids = [
            *shadowless(
                rod((0, 0, -0.2), (0, 0, 0), RADIUS + 1.8, Material((0.3, 0.3, 0.33))),
                rod((0, 0, 0), (0, 0, 0.2), RADIUS - 1.8, land),
                box((0, -RADIUS, 0), (0.25, 1.7, 0.05), Material((1, 1, 1))),
            ),
            rod((0, 4 - RADIUS, 0), (0, 4 - RADIUS, 2), 0.4, DARK),
            ball((0, 4 - RADIUS, 2.8), 1.3, lamp),
            ground(land, reach=40, height=-0.2),
        ]
        for car, paint in enumerate(PAINTS, 1):
            body = [
                box((0, 0, 0.6), (CAR_LENGTH / 2, 1, 0.5), Material(paint, gloss=0.4)),
                box((-0.3, 0, 1.3), (0.7, 0.8, 0.25), DARK),
            ]
            heading = turn(z=360 * sample[f"position{car}"] / LAP)
            solids += moved(body, heading @ (0, -RADIUS, 0), heading)
        light = list(WEATHERS.values())[int(sample["weather"])][1]
        return Stage(solids, CAMERAS, light=light, centre=(0, 0, 1), radius=RADIUS + 3)
