"""The Flow data set of Yang et al. 2021 (CausalVAE), with exact labels."""

from collections.abc import Mapping

import numpy as np

from crlkit.core.variables import Variable
from crlkit.scenes.flat import Canvas, FlatScene
from crlkit.scm.model import SCM, Array, Mechanism, Values, cause, effect, normal, uniform

MIDDLE_LEVEL = 24.5
JET_DROP = np.linspace(0, 1, 50)
"""The share of its fall that the jet has made at each of its points."""


def water_height(noise: Array, ball_size: Array) -> Array:
    return (ball_size / 30) ** 3 + (MIDDLE_LEVEL + noise) / 10


def water_flow(water_height: Array, hole: Array) -> Array:
    return 10 * np.sqrt(1.96 * water_height * (hole / 3 - 0.5))


class Flow(FlatScene):
    """A ball in a leaking cup: it raises the water, whose height and the hole set the reach of the jet."""

    name = "flow"

    def scm(self) -> SCM:
        return SCM(
            [
                cause("ball_size", 5, 34, bounds=(2, 50)),
                Mechanism(
                    Variable("water_height"),
                    ("ball_size",),
                    water_height,
                    uniform(-14.5, 14.5),
                    bounds=(0, 10),
                ),
                cause("hole", 6, 14, bounds=(3, 18)),
                effect("water_flow", water_flow, bounds=(0, 115)),
                Mechanism(
                    Variable("turbulence"),
                    function=lambda noise: 0.01 * np.maximum(np.abs(noise), 1),
                    noise=normal(),
                    labelled=False,
                ),
            ]
        )

    def draw(self, canvas: Canvas, sample: Mapping[str, float]) -> None:
        radius, surface, hole = sample["ball_size"] / 30, 5 + sample["water_height"], sample["hole"] / 3
        canvas.polygon([(3, 0), (8, 0), (8, surface), (3, surface)], "lightskyblue")
        for x, bottom, top in ((3, 0, 19), (8, 0, hole), (8, hole + 0.4, 19)):
            canvas.polygon([(x, bottom), (x, top)], "black", width=2)
        canvas.disc((5.5, radius + 0.5), radius, "firebrick")
        reach = sample["water_flow"] / 10 * np.sqrt((1 + sample["turbulence"] / 0.98) * JET_DROP)
        canvas.line(8 + reach, hole - (hole - 0.5) * JET_DROP, "lightskyblue", width=2)
        canvas.line([0, 20], [0.2, 0.2], "black", width=2)

    @property
    def file_name_order(self) -> tuple[str, ...]:
        return ("ball_size", "water_height", "water_flow", "hole")

    def published_grid(self) -> Values:
        """The turbulence of the public pictures was not recorded, so it takes its commonest value."""
        ball_size, level, hole = (axis.ravel() for axis in np.mgrid[5:35, 10:40, 6:15].astype(float))
        none = np.zeros(len(hole))
        centred = {"ball_size": ball_size - 19.5, "water_height": level - MIDDLE_LEVEL, "hole": hole - 10}
        return centred | {"water_flow": none, "turbulence": none}
