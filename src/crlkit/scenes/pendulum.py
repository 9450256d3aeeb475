"""The Pendulum data set of Yang et al. 2021 (CausalVAE), with exact labels."""

import math
from collections.abc import Mapping

import numpy as np

from crlkit.scenes.flat import Canvas, FlatScene
from crlkit.scm.model import SCM, Array, Values, cause, effect

GRADIAN = math.pi / 200


def shadow_ends(angle: Array, light: Array) -> tuple[Array, Array]:
    """Where the rays past the pivot and past the tip of the bob meet the ground."""
    theta, slant = angle * GRADIAN, 1 / np.tan(light * GRADIAN)
    return 10 - 11 * slant, 10 + 9.5 * np.sin(theta) - (11 - 9.5 * np.cos(theta)) * slant


def shadow_length(angle: Array, light: Array) -> Array:
    pivot, tip = shadow_ends(angle, light)
    return np.maximum(3, np.abs(pivot - tip))


def shadow_position(angle: Array, light: Array) -> Array:
    pivot, tip = shadow_ends(angle, light)
    return (pivot + tip) / 2


class Pendulum(FlatScene):
    """A pendulum under the sun: its angle and the light set the length and position of its shadow."""

    name = "pendulum"
    y_limits = (-1, 21)

    def scm(self) -> SCM:
        return SCM(
            [
                cause("angle", -40, 43, "gradians", bounds=(-60, 60)),
                cause("light", 60, 147, "gradians", bounds=(50, 150)),
                effect("shadow_length", shadow_length, bounds=(0, 20)),
                effect("shadow_position", shadow_position, bounds=(-3, 23)),
            ]
        )

    def draw(self, canvas: Canvas, sample: Mapping[str, float]) -> None:
        theta, phi = sample["angle"] * GRADIAN, sample["light"] * GRADIAN
        bob = (10 + 8 * math.sin(theta), 10.5 - 8 * math.cos(theta))
        middle, reach = sample["shadow_position"], sample["shadow_length"] / 2
        canvas.polygon([(10, 10.5), bob], "black", width=3)
        canvas.disc(bob, 1.5, "firebrick")
        canvas.disc((10 + 10 / math.tan(phi), 20.5), 3, "orange")
        canvas.polygon([(middle - reach, -0.5), (middle + reach, -0.5)], "black", width=3)

    def published_grid(self) -> Values:
        angle, light = np.meshgrid(np.arange(-40, 44), np.setdiff1d(np.arange(60, 148), 100), indexing="ij")
        none = np.zeros(angle.size)
        centred = {"angle": angle.ravel() - 1.5, "light": light.ravel() - 103.5}
        return centred | {"shadow_length": none, "shadow_position": none}
