"""An arm over a table, with the kinds of variable of CausalVerse's robot scenes."""

from dataclasses import replace
from functools import partial

import numpy as np

from crlkit.scenes.bodies import BLUE, DARK, RED, VideoScene
from crlkit.scenes.solid.scene import Sample
from crlkit.scenes.solid.stage import (
    Material,
    Shape,
    Solid,
    Stage,
    ball,
    box,
    ground,
    moved,
    orbit,
    rod,
    solid,
    turn,
)
from crlkit.scm.model import SCM, Array, Mechanism, category, cause, effect
from crlkit.scm.temporal import TemporalSCM, laplace, start, state

SHOULDER, UPPER_ARM, FOREARM = np.array([-0.75, 0, 0.4]), 0.7, 0.65
FINGER, OBJECT_RADIUS, TOUCH = 0.3, 0.17, 0.3
TABLES = {
    "oak": Material((0.9, 0.8, 0.66), "planks"),
    "tiled": Material((0.88, 0.88, 0.9), "tiles"),
    "slate": Material((0.74, 0.8, 0.82), "speckle"),
}
SHAPES: dict[str, Shape] = {"cube": "box", "ball": "sphere", "cup": "taper"}
SHELL, GREEN = Material((0.98, 0.55, 0.05), gloss=0.4), Material((0.05, 0.6, 0.2), gloss=0.3)
CAMERAS = orbit((-0.05, 0, 0.55), 4.0, (20, 30), (90, 25), (160, 25), (0, 85))


def reach(shoulder: Array, elbow: Array) -> Array:
    """The hand's distance from the upright axis. `elbow` bends the forearm down from the upper arm's line."""
    return UPPER_ARM * np.cos(np.radians(shoulder)) + FOREARM * np.cos(np.radians(shoulder - elbow))


def height(shoulder: Array, elbow: Array) -> Array:
    return (
        SHOULDER[2]
        + UPPER_ARM * np.sin(np.radians(shoulder))
        + FOREARM * np.sin(np.radians(shoulder - elbow))
    )


class Robot(VideoScene):
    """An unsteady arm turns to an object on a shaking table, closes its gripper when near, and pushes it."""

    name = "robot"

    def scm(self) -> SCM:
        def servo(jolt: Array, speed: Array, angle: Array, goal: Array | float) -> Array:
            return 0.8 * speed + 2 * self.step * (goal - angle) + jolt

        def aim(jolt: Array, speed: Array, angle: Array, x: Array, y: Array) -> Array:
            return servo(jolt, speed, angle, np.degrees(np.arctan2(y, x - SHOULDER[0])))

        def grip(noise: Array, opening: Array, *places: Array) -> Array:
            return opening + 0.08 * (np.clip(np.abs(_offset(*places)) / 0.6, 0, 1) - opening) + noise

        def joint(name: str, low: float, high: float) -> list[Mechanism]:
            return self.coordinate(
                name,
                "°",
                (low, high),
                ((low, high), (-30, 30)),
                20,
                partial(servo, goal=(low + high) / 2),
            )

        kinematics = [
            effect(
                "hand_x",
                lambda base, shoulder, elbow: SHOULDER[0] + reach(shoulder, elbow) * np.cos(np.radians(base)),
                "m",
                (-0.7, 0.6),
            ),
            effect(
                "hand_y",
                lambda base, shoulder, elbow: reach(shoulder, elbow) * np.sin(np.radians(base)),
                "m",
                (-1, 1),
            ),
            effect("hand_z", lambda shoulder, elbow: height(shoulder, elbow), "m", (0.2, 1.5)),
        ]
        places = [f"{name}[t-1]" for name in ("object_x", "object_y", "hand_x", "hand_y")]
        return TemporalSCM(
            [
                category("table", *TABLES),
                cause("lighting", 0.85, 1.05, bounds=(0.3, 1.3)),
                category("object", *SHAPES),
                *self.coordinate("base", "°", (-45, 45), ((-45, 45), (-30, 30)), 25, aim, places[:2]),
                *joint("shoulder", 35, 80),
                *joint("elbow", 45, 90),
                state(
                    "gripper",
                    ["gripper[t-1]", *places],
                    grip,
                    laplace(0.12 * self.process_noise),
                    bounds=(0, 1),
                ),
                start("gripper", 0, 1),
                *(replace(part, variable=replace(part.variable, per_frame=True)) for part in kinematics),
                start("hand_z", 1, 1),
                *self._object("x", "y", (-0.2, 0.65)),
                *self._object("y", "x", (-0.6, 0.6)),
            ]
        )

    def _object(self, along: str, across: str, bounds: tuple[float, float]) -> list[Mechanism]:
        def slide(noise: Array, hand_height: Array, *places: Array) -> Array:
            """A hand that is low enough moves the object out of its way."""
            away = _offset(*places)
            overlap = np.maximum(TOUCH - np.abs(away), 0) * (hand_height < FINGER + 2 * OBJECT_RADIUS)
            return places[0] + 0.5 * overlap * np.cos(np.angle(away)) + noise

        name = f"object_{along}"
        parents = [
            f"{part}[t-1]" for part in ("hand_z", name, f"object_{across}", f"hand_{along}", f"hand_{across}")
        ]
        return [
            state(name, parents, slide, laplace(0.05 * self.process_noise), "m", bounds),
            start(name, *bounds),
        ]

    def describe(self, sample: Sample) -> Stage:
        heading = turn(z=sample["base"])
        elbow = SHOULDER + turn(y=-sample["shoulder"], z=sample["base"]) @ (UPPER_ARM, 0, 0)
        # The forearm is drawn to the hand's own position, so that an intervention on the hand shows.
        hand = np.array([sample[f"hand_{axis}"] for axis in "xyz"])
        wrist = elbow + turn(y=sample["elbow"] - sample["shoulder"], z=sample["base"]) @ (0.7 * FOREARM, 0, 0)
        shape = list(SHAPES.values())[int(sample["object"])]
        solids = [
            rod(SHOULDER * (1, 1, 0), SHOULDER, 0.2, DARK, "taper"),
            rod(SHOULDER, elbow, 0.12, SHELL),
            ball(elbow, 0.15, DARK),
            rod(elbow, wrist, 0.11, BLUE),
            rod(wrist, hand, 0.09, BLUE),
            *moved(_gripper(sample["gripper"]), hand, heading),
            solid(shape, (sample["object_x"], sample["object_y"], OBJECT_RADIUS), [OBJECT_RADIUS] * 3, GREEN),
            ground(list(TABLES.values())[int(sample["table"])], reach=4),
        ]
        light = [sample["lighting"]] * 3
        return Stage(solids, CAMERAS, sun=(-0.1, -0.2, 1), light=light, centre=(0, 0, 0.6), radius=1.4)


def _offset(along: Array, across: Array, hand_along: Array, hand_across: Array) -> Array:
    """From the hand to the object, over the table, as a complex number."""
    return (along - hand_along) + 1j * (across - hand_across)


def _gripper(opening: float) -> list[Solid]:
    spread = 0.06 + 0.15 * opening
    fingers = (box((side * spread, 0, -FINGER / 2), (0.055, 0.08, FINGER / 2), RED) for side in (-1, 1))
    return [box((0, 0, 0), (spread + 0.055, 0.09, 0.06), RED), *fingers]
