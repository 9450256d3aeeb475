"""A ball that crosses a floor and climbs a ramp, with the variables of CausalVerse's Ball on the Slope."""

import numpy as np

from crlkit.scenes.solid.scene import Sample, SolidScene
from crlkit.scenes.solid.stage import (
    Material,
    Solid,
    Stage,
    ball,
    blend,
    block,
    ground,
    orbit,
    rod,
    solid,
    turn,
)
from crlkit.scm.model import SCM, Array, cause, effect

ROUGHNESS, FLOOR_FRICTION, RAMP_FRICTION = (0, 0.25), (0.1, 0.325), (0.1, 0.225)
FIRST_SPEED, SECOND_SPEED = (6.5, 8.5), (3.3, 7.52)
RAMP_LENGTH, BALL_RADIUS = 6, 0.55
CAMERAS = orbit((0.65, 0, 1.6), 20.5, (0, 14), (-32, 20), (18, 28), (-170, 16))


def climb(v1: Array, theta: Array, mu_2: Array) -> Array:
    return v1**2 / (19.62 * (np.sin(np.radians(theta)) + mu_2 * np.cos(np.radians(theta))))


class Slope(SolidScene):
    """A ball slows from v0 to v1 on a floor of friction mu_1, then climbs l up a ramp of friction mu_2.

    The upper arrow shows v0 and the lower v1. More friction is darker wood, and a rougher ball is greener.
    The roughness and both frictions are perfectly correlated unless `mechanism_noise` is set.
    """

    name = "slope"

    def scm(self) -> SCM:
        return SCM(
            [
                cause("roughness", *ROUGHNESS),
                effect("mu_1", lambda roughness: 0.9 * roughness + 0.1, bounds=FLOOR_FRICTION),
                effect("mu_2", lambda roughness: 0.5 * roughness + 0.1, bounds=RAMP_FRICTION),
                cause("v0", *FIRST_SPEED, "m/s"),
                effect("v1", lambda v0, mu_1: v0 - 9.81 * mu_1, "m/s", SECOND_SPEED),
                cause("theta", 25, 45, "degrees"),
                effect("l", climb, "m", (0, 5.7)),
            ]
        )

    def describe(self, sample: Sample) -> Stage:
        floor = blend(sample["mu_1"], FLOOR_FRICTION, (0.98, 0.76, 0.62), (0.45, 0.2, 0.14))
        ramp = blend(sample["mu_2"], RAMP_FRICTION, (1, 0.9, 0.64), (0.55, 0.38, 0.14))
        rubber = Material(
            blend(sample["roughness"], ROUGHNESS, (0.1, 0.25, 0.95), (0.05, 0.7, 0.3)), gloss=0.4
        )
        uphill = turn(y=-sample["theta"])
        run, _, rise = uphill @ (RAMP_LENGTH / 2, 0, 0)
        solids = [
            block((-4.3, -1.1, -0.45), (5.6, 1.1, 0), Material(floor, "planks")),
            solid("wedge", (run, 0, rise), (run, 0.5, rise), Material(ramp, "wood")),
            ball(uphill @ (sample["l"], 0, BALL_RADIUS), BALL_RADIUS, rubber),
            *(ball((x, 0, BALL_RADIUS), BALL_RADIUS, rubber._replace(opacity=0.5)) for x in (-3.6, -1.2)),
            *_arrow(-3.9, 3.5, sample["v0"], FIRST_SPEED),
            *_arrow(-2.6, 2.1, sample["v1"], SECOND_SPEED),
            ground(Material((0.86, 0.88, 0.9), "tiles"), reach=16, height=-0.45),
        ]
        return Stage(solids, CAMERAS, sun=(-0.3, -0.45, 1), centre=(0.6, 0, 1.5), radius=6)


def _arrow(x: float, z: float, speed: float, limits: tuple[float, float]) -> list[Solid]:
    """Longer, and redder, with the speed."""
    paint, end = Material(blend(speed, limits, (1, 0.8, 0.05), (0.85, 0.05, 0.1))), x + 0.45 * (speed - 2.8)
    return [
        rod((x, 0, z), (end, 0, z), 0.22, paint),
        rod((end, 0, z), (end + 0.8, 0, z), 0.48, paint, "cone"),
    ]
