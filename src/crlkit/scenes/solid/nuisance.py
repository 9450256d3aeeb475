"""Nuisance: what differs between pictures of a 3D scene although no variable says so.

One seed decides the camera, light, textures, placement and clutter. None of them depends on the variables, so
a counterfactual keeps them all.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from crlkit.scenes.solid.stage import SKY_DISTANCE, Camera, Material, Shape, Solid, Stage, orbit, solid, turn
from crlkit.scenes.solid.textures import PHOTOGRAPHS

AZIMUTH, ELEVATION = 12, 4
"""How far the camera moves each way, in degrees."""
PULL_BACK = (1.06, 1.18)
SHIFT = 0.06
"""How far the subject moves in the frame, in half-widths. The camera pulls back at least as far."""
CLUTTER, MATS = 16, 3
CLUTTER_SHAPES: tuple[Shape, ...] = ("box", "cylinder", "sphere", "cone", "taper")


@dataclass(frozen=True)
class Subject:
    """The parts of a stage that show a variable. Nuisance neither changes nor hides them."""

    props: frozenset[Any]
    """The solids that are the same in every sample, and so are not part of it."""
    points: NDArray[Any]
    """(points, 3), which fill the space that the other solids may take."""
    light: bool
    sun: bool

    @classmethod
    def of(cls, stages: Sequence[Stage]) -> Self:
        """Whatever differs between these typical stages."""
        props = frozenset.intersection(*(frozenset(map(_identity, stage.solids)) for stage in stages))
        solids = [part for stage in stages for part in stage.solids if part.shape != "floor"]
        rng, cell = np.random.default_rng(0), stages[0].radius / 10
        points = [
            rng.uniform(-1, 1, (6, 3)) @ part.axes.T + part.position
            for part in solids
            if _identity(part) not in props
        ]
        cells = np.unique(np.rint(np.reshape(points, (-1, 3)) / cell), axis=0)
        light, sun = (len({tuple(getattr(stage, name)) for stage in stages}) > 1 for name in ("light", "sun"))
        return cls(props, cell * cells, light, sun)

    def is_hidden(self, camera: Camera, centre: NDArray[Any], radius: float) -> bool:
        """Whether a ball would cover or touch any of it."""
        rays, offset = self.points - camera.position, centre - camera.position
        along = np.clip(rays @ offset / np.square(rays).sum(axis=1), 0, 1)
        return bool((np.square(along[:, None] * rays - offset).sum(axis=1) < radius**2).any())


def disturbed(stage: Stage, camera: Camera, subject: Subject, seed: int) -> tuple[Stage, Camera]:
    """The shot under the nuisance of this seed."""
    # Each part has a stream of its own, so that the number of solids on the stage changes none of them.
    viewing, lighting, dressing, cluttering, behind = np.random.default_rng(seed).spawn(5)
    camera = _moved(camera, viewing)
    solids = [
        _dressed(part, dressing) if part.material.texture and _identity(part) in subject.props else part
        for part in stage.solids
    ]
    solids += [*_clutter(stage, camera, subject, cluttering), _backdrop(stage, camera, behind)]
    light = (
        stage.light if subject.light else lighting.uniform(0.85, 1.12) * _tinted(stage.light, lighting, 0.05)
    )
    sun = stage.sun if subject.sun else turn(z=lighting.uniform(-60, 60)) @ stage.sun
    return replace(stage, solids=solids, light=light, sun=sun), camera


def _identity(part: Solid) -> tuple[Any, ...]:
    return (part.shape, *part.position, part.axes.tobytes(), *part.material.colour, *part.material[1:])


def _tinted(colour: Any, rng: np.random.Generator, strength: float) -> NDArray[Any]:
    return np.multiply(colour, rng.uniform(1 - strength, 1 + strength, 3))


def _photograph(colour: Any, rng: np.random.Generator) -> Material:
    """It keeps near the colour that it replaces, against which the subject was made to stand out."""
    name = PHOTOGRAPHS[rng.integers(len(PHOTOGRAPHS))]
    return Material(np.minimum(_tinted(colour, rng, 0.18), 1), name, gloss=0)


def _moved(camera: Camera, rng: np.random.Generator) -> Camera:
    x, y, z = np.subtract(camera.position, camera.target)
    azimuth = math.degrees(math.atan2(x, -y)) + rng.uniform(-AZIMUTH, AZIMUTH)
    elevation = math.degrees(math.atan2(z, math.hypot(x, y))) + rng.uniform(-ELEVATION, ELEVATION)
    distance = math.hypot(x, y, z)
    target = camera.target + camera.frame()[:, :2] @ rng.uniform(-SHIFT, SHIFT, 2) * _half_width(camera)
    angles = (azimuth, min(elevation, 89.5))
    return orbit(target, distance * rng.uniform(*PULL_BACK), angles, fov=camera.field_of_view)[0]


def _half_width(camera: Camera) -> float:
    """Of what the camera sees at its target."""
    return math.dist(camera.position, camera.target) * math.tan(math.radians(camera.field_of_view / 2))


def _dressed(part: Solid, rng: np.random.Generator) -> Solid:
    """A prop under a photograph. A level floor also turns and slides, which places the subject on it."""
    part = part._replace(material=_photograph(part.material.colour, rng))
    if not _is_ground(part):
        return part
    slide = part.axes @ (*rng.uniform(-0.25, 0.25, 2), 0)
    return part._replace(position=part.position + slide, axes=1.25 * turn(z=rng.uniform(0, 360)) @ part.axes)


def _is_ground(part: Solid) -> bool:
    return part.shape == "floor" and not part.axes[2, :2].any()


def _clutter(stage: Stage, camera: Camera, subject: Subject, rng: np.random.Generator) -> list[Solid]:
    """Mats and things on the ground. Those that would hide the subject from this camera are left out."""
    level = min((part.position[2] for part in stage.solids if _is_ground(part)), default=None)
    if level is None:
        return []
    scale, pieces = _half_width(stage.cameras[0]), []
    for number in range(MATS + CLUTTER):
        place = stage.centre + turn(z=rng.uniform(0, 360)) @ (scale * rng.uniform(0.6, 1.8), 0, 0)
        material, rotation = _photograph(rng.uniform(0.45, 1, 3), rng), turn(z=rng.uniform(0, 360))
        shape, half = CLUTTER_SHAPES[rng.integers(len(CLUTTER_SHAPES))], scale * rng.uniform(0.07, 0.17, 3)
        if number < MATS:
            shape, half = "box", np.array([*2.5 * half[:2], 0.002 * scale * (number + 1)])
        place[2] = level + half[2]
        if number < MATS or not subject.is_hidden(camera, place, math.hypot(*half) + 0.03 * scale):
            # The fast renderer's shadow map ends at the stage's radius.
            inside = math.dist(place, stage.centre) + half.max() < stage.radius
            pieces.append(solid(shape, place, half, material, rotation)._replace(casts_shadow=inside))
    return pieces


def _backdrop(stage: Stage, camera: Camera, rng: np.random.Generator) -> Solid:
    """Some part of a photograph, just in front of the sky and in its colour."""
    sky, zoom = stage.backdrop(camera), rng.uniform(1, 2)
    nearer = camera.frame()[:, 2] * 0.02 * SKY_DISTANCE * stage.radius
    position = sky.position + nearer + sky.axes @ (*rng.uniform(1 - zoom, zoom - 1, 2), 0)
    material = _photograph(stage.sky, rng)._replace(glows=True)
    return Solid("box", position, sky.axes * (zoom, zoom, 1e-3), material, casts_shadow=False)
