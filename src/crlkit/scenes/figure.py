"""A person built from simple solids in one of four rooms, after CausalVerse's human scenes."""

import math

import numpy as np

from crlkit.core.variables import Variable
from crlkit.scenes.solid.rooms import ROOMS
from crlkit.scenes.solid.scene import Sample, SolidScene
from crlkit.scenes.solid.stage import Material, Solid, Stage, ball, blend, moved, orbit, rod, solid, turn
from crlkit.scm.model import SCM, Array, Mechanism, category, cause, uniform

SHIRTS = {
    "purple": Material((0.62, 0.12, 0.6)),
    "red": Material((0.9, 0.15, 0.12)),
    "striped": Material((1, 0.9, 0.25), "stripes"),
    "checked": Material((0.25, 0.85, 0.4), "checks"),
}
LEGWEAR = {
    "jeans": Material((0.14, 0.24, 0.55)),
    "shorts": Material((0.16, 0.16, 0.18)),
    "skirt": Material((0.95, 0.45, 0.1)),
}
HAIRCUTS = ("short", "long", "bun")
EYE = Material((0.05, 0.05, 0.08))
CAMERAS = orbit((0, 0, 1.02), 4.6, (0, 6), (-28, 10), (28, 14), (10, 26))


def height(noise: Array, age: Array) -> Array:
    """Growth until about twenty, and a little loss after forty."""
    return 1.76 - 0.4 * np.exp((10 - age) / 5) - 0.003 * np.maximum(age - 40, 0) + noise


def hair_colour(noise: Array, age: Array) -> Array:
    """From 0, black, to 1, white."""
    return 0.08 + 0.84 * (age - 10) / 70 + noise


def weight(noise: Array, height: Array, muscle: Array) -> Array:
    return (22 + 6 * muscle + noise) * height**2


class Figure(SolidScene):
    """A person in a room. Age sets height and hair colour, and height and muscle set weight."""

    name = "figure"
    unseen = ("age",)

    def scm(self) -> SCM:
        return SCM(
            [
                cause("age", 10, 80, "years"),
                Mechanism(
                    Variable("height", unit="m"), ("age",), height, uniform(-0.17, 0.17), bounds=(1.15, 2)
                ),
                Mechanism(
                    Variable("hair_colour"), ("age",), hair_colour, uniform(-0.08, 0.08), bounds=(0, 1)
                ),
                cause("muscle", 0, 1),
                Mechanism(
                    Variable("weight", unit="kg"),
                    ("height", "muscle"),
                    weight,
                    uniform(-6, 6),
                    bounds=(20, 140),
                ),
                cause("skin", 0, 1),
                cause("arm_pose", 30, 120, "degrees"),
                cause("leg_pose", 2, 22, "degrees"),
                category("shirt", *SHIRTS),
                category("legwear", *LEGWEAR),
                category("haircut", *HAIRCUTS),
                category("room", *ROOMS),
            ]
        )

    def describe(self, sample: Sample) -> Stage:
        skin = Material(blend(sample["skin"], (0, 1), (1, 0.84, 0.72), (0.42, 0.26, 0.17)))
        person = moved([*_body(sample, skin), *_head(sample, skin)], (0, 0, 0), np.eye(3) * sample["height"])
        room = list(ROOMS.values())[int(sample["room"])]
        return Stage([*person, *room], CAMERAS, sun=(-0.45, -0.8, 0.9), centre=(0, 0, 1), radius=1.35)


def _body(sample: Sample, skin: Material) -> list[Solid]:
    """In units of the height. Weight widens the waist and legs, and muscle the shoulders and arms."""
    shirt, legwear = list(SHIRTS.values())[int(sample["shirt"])], list(LEGWEAR)[int(sample["legwear"])]
    cloth, muscle = LEGWEAR[legwear], sample["muscle"]
    girth = 0.105 * (sample["weight"] / 70) ** 0.8 / (sample["height"] / 1.7) ** 1.5
    arm, leg, shoulders = 0.02 + 0.024 * muscle, 0.018 + 0.3 * girth, 0.085 + 0.055 * muscle
    parts = [
        solid("sphere", (0, 0, 0.565), (girth, 0.8 * girth, 0.17), shirt),
        solid("sphere", (0, 0, 0.7), (shoulders + arm, 0.065, 0.06), shirt),
        solid("sphere", (0, 0, 0.45), (0.9 * girth, 0.72 * girth, 0.07), cloth),
    ]
    if legwear == "skirt":
        parts.append(solid("taper", (0, 0, 0.38), (1.3 * girth, 1.05 * girth, 0.09), cloth))
    for side in (-1, 1):
        shoulder, along = (
            np.array([side * shoulders, 0, 0.71]),
            turn(y=-side * sample["arm_pose"]) @ (0, 0, -1),
        )
        hip = np.array([side * 0.45 * girth, 0, 0.44])
        foot = hip + 0.42 * np.array([side * math.tan(math.radians(sample["leg_pose"])), 0, -1])
        parts += [
            rod(shoulder, shoulder + 0.11 * along, 1.15 * arm, shirt),
            rod(shoulder + 0.1 * along, shoulder + 0.3 * along, arm, skin, "taper"),
            ball(shoulder + 0.31 * along, 0.012 + 0.6 * arm, skin),
            rod(hip, foot, leg, cloth if legwear == "jeans" else skin, "taper"),
            solid("box", foot - (0, 0.025, 0), (0.035, 0.06, 0.02), EYE),
        ]
        if legwear == "shorts":
            parts.append(rod(hip, (hip + foot) / 2, 1.08 * leg, cloth))
    return parts


def _head(sample: Sample, skin: Material) -> list[Solid]:
    hair = Material(blend(sample["hair_colour"], (0, 1), (0.08, 0.06, 0.05), (1, 1, 1)))
    extras = {
        "short": [],
        "long": [solid("taper", (0, 0.045, 0.81), (0.14, 0.055, 0.1), hair)],
        "bun": [ball((0, 0.03, 1.02), 0.055, hair)],
    }
    return [
        solid("sphere", (0, -0.01, 0.85), (0.088, 0.088, 0.1), skin),
        solid("sphere", (0, 0.014, 0.9), (0.108, 0.102, 0.095), hair),
        *(solid("box", (x, -0.089, 0.845), (0.009, 0.005, 0.011), EYE) for x in (-0.033, 0.033)),
        *extras[HAIRCUTS[int(sample["haircut"])]],
    ]
