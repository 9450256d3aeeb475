"""A robot arm, three buttons and three lights, with the graph of CausalCircuit (Brehmer et al. 2022)."""

import math

import numpy as np

from crlkit.core.variables import Variable
from crlkit.scenes.solid.scene import Sample, SolidScene
from crlkit.scenes.solid.stage import (
    Material,
    Solid,
    Stage,
    ball,
    blend,
    box,
    ground,
    orbit,
    rod,
    shadowless,
    solid,
)
from crlkit.scm.model import SCM, Array, Mechanism, cause, normal

BUTTONS = {"green": 0.2, "red": 0.5, "blue": 0.8}
"""The arm's position over each button."""
COLOURS = {"green": (0.1, 1.0, 0.15), "red": (1.0, 0.1, 0.08), "blue": (0.15, 0.4, 1.0)}
BASE, REACH = np.array([0, 0.95, 0]), 1.0
CAMERAS = orbit((0, 0.05, 0.22), 5.0, (0, 42), (-20, 36), (20, 36), (0, 64))
SHELL, JOINT = Material((0.98, 0.62, 0.12), gloss=0.4), Material((0.2, 0.2, 0.23), gloss=0.4)


def pressure(arm: Array | float, button: str) -> Array:
    """1 while the finger is within 0.07 of the button's centre, falling to 0 at 0.15."""
    return np.clip((0.15 - np.abs(arm - BUTTONS[button])) / 0.08, 0, 1)


def brightness(noise: Array, drive: Array) -> Array:
    """Beta(5v, 5(1 - v)) with v = 0.2 + 0.6·drive, at the quantile of the standard normal noise."""
    from scipy.special import betaincinv, ndtr

    mean = 0.2 + 0.6 * np.clip(drive, 0, 1)
    return betaincinv(5 * mean, 5 * (1 - mean), ndtr(noise))


class Circuit(SolidScene):
    """A robot arm presses three buttons in turn. Each lights its lamp, and green and blue also light red."""

    name = "circuit"

    def scm(self) -> SCM:
        def lamp(name: str, *feeds: str) -> Mechanism:
            def equation(noise: Array, arm: Array, *others: Array) -> Array:
                return brightness(noise, pressure(arm, name) + sum(others))

            return Mechanism(Variable(name), ("arm", *feeds), equation, normal(), bounds=(0, 1))

        return SCM([cause("arm", 0, 1), lamp("blue"), lamp("green"), lamp("red", "green", "blue")])

    def describe(self, sample: Sample) -> Stage:
        solids = [*self._arm(sample["arm"])]
        for name, place in BUTTONS.items():
            colour, button = COLOURS[name], _on_arc(place)
            top = 0.16 - 0.08 * float(pressure(sample["arm"], name))
            lamp = np.array([2.2 * (place - 0.5), -0.68, 0])
            glow = blend(sample[name], (0, 1), np.multiply(colour, 0.1), np.multiply(colour, 0.75) + 0.25)
            solids += [
                rod(button, _raised(button, top), 0.16, Material(np.multiply(colour, 0.7), gloss=0.3)),
                solid("sphere", _raised(lamp, 0.08), (0.25, 0.25, 0.2), Material(glow, glows=True)),
                rod(lamp, _raised(lamp, 0.08), 0.3, JOINT),
                rod(_raised(button, 0.01), _raised(lamp, 0.01), 0.025, JOINT, "box"),
            ]
        board = box((0, 0.1, -0.05), (1.15, 1.2, 0.05), Material((0.88, 0.88, 0.86), "speckle"))
        table = ground(Material((0.72, 0.55, 0.38), "planks"), height=-0.1)
        return Stage(
            [*solids, *shadowless(board), table],
            CAMERAS,
            sun=(-0.35, -0.5, 1),
            centre=(0, 0.1, 0.2),
            radius=1.7,
        )

    def _arm(self, position: float) -> list[Solid]:
        pressed = max(float(pressure(position, name)) for name in BUTTONS)
        tip = _raised(_on_arc(position), 0.2 - 0.06 * pressed)
        shoulder, wrist = _raised(BASE, 0.3), _raised(tip, 0.32)
        elbow = _raised(0.65 * BASE + 0.35 * _on_arc(position), 0.85)
        return [
            rod(BASE, shoulder, 0.24, JOINT, "taper"),
            rod(shoulder, elbow, 0.11, SHELL),
            ball(elbow, 0.14, JOINT),
            rod(elbow, wrist, 0.11, SHELL, "taper"),
            ball(wrist, 0.11, JOINT),
            rod(wrist, _raised(tip, -0.06), 0.07, Material((0.95, 0.95, 0.97), gloss=0.5), "taper"),
        ]


def _on_arc(position: float) -> Array:
    angle = math.radians(130 * (position - 0.5))
    return BASE + REACH * np.array([math.sin(angle), -math.cos(angle), 0])


def _raised(point: Array, height: float) -> Array:
    return np.add(point, (0, 0, height))
