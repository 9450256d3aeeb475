"""What a 3D scene shows, in terms that belong to no renderer. z is up, and angles are in degrees."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

Point = Sequence[float] | NDArray[Any]
Matrix = NDArray[np.float64]
Colour = Sequence[float] | NDArray[Any]
"""sRGB, from 0 to 1."""
Shape = Literal["box", "floor", "wedge", "cylinder", "taper", "cone", "sphere", "arc"]
Texture = Literal["wood", "planks", "tiles", "bricks", "speckle", "stripes", "checks"]

UPRIGHT = np.eye(3)
SKY_DISTANCE = 40
"""In radii of the stage. Nothing farther from the camera is seen."""


class Material(NamedTuple):
    colour: Colour
    texture: Texture | str | None = None
    """A grey pattern, or one of `textures.PHOTOGRAPHS`, that multiplies the colour."""
    gloss: float = 0.1
    opacity: float = 1.0
    glows: bool = False
    """Shows its colour as it is, whatever the light."""

    @property
    def surface_opacity(self) -> float:
        """Of each of the two layers in which the renderers draw a translucent solid."""
        return 1 - math.sqrt(1 - self.opacity)


class Solid(NamedTuple):
    """A unit shape, which spans -1 to 1, mapped by `point -> axes @ point + position`."""

    shape: Shape
    position: Point
    axes: Matrix
    material: Material
    casts_shadow: bool = True


class Camera(NamedTuple):
    position: Point
    target: Point
    field_of_view: float = 30

    def frame(self) -> Matrix:
        """Columns: right, up and backwards. A camera that looks straight down has y at the top."""
        back = np.subtract(self.position, self.target, dtype=float)
        back /= math.hypot(*back)
        level = math.hypot(*back[:2])
        x, y = (back[:2] / level).tolist() if level > 1e-9 else (0.0, -1.0)
        return np.array([[-y, -x * back[2], back[0]], [x, -y * back[2], back[1]], [0, level, back[2]]])


@dataclass(frozen=True)
class Stage:
    """One moment of a scene. Any part of it may depend on the variables."""

    solids: Sequence[Solid]
    cameras: Sequence[Camera]
    sky: Colour = (0.78, 0.81, 0.84)
    sun: Point = (-0.5, -0.6, 1.0)
    """The direction towards the sun."""
    light: Colour = (1, 1, 1)
    """The colour and brightness of all lighting."""
    centre: Point = (0, 0, 0.5)
    radius: float = 2
    """The sphere around `centre` holds whatever casts a shadow. A tight one gives sharp shadows."""

    def backdrop(self, camera: Camera) -> Solid:
        """The sky, as a distant glowing screen that just fills the camera's view."""
        frame, distance = camera.frame(), SKY_DISTANCE * self.radius
        half = 1.05 * distance * math.tan(math.radians(camera.field_of_view / 2))
        behind = np.asarray(camera.position) - distance * frame[:, 2]
        return Solid("floor", behind, frame * half, Material(self.sky, glows=True), casts_shadow=False)


def solid(shape: Shape, centre: Point, half: Point, material: Material, rotation: Matrix = UPRIGHT) -> Solid:
    """Any shape, by its half-sizes along its own x, y and z."""
    return Solid(shape, centre, rotation * np.asarray(half), material)


def box(centre: Point, half: Point, material: Material, rotation: Matrix = UPRIGHT) -> Solid:
    return solid("box", centre, half, material, rotation)


def block(low: Point, high: Point, material: Material) -> Solid:
    """An upright box between two opposite corners."""
    return box(np.add(low, high) / 2, np.abs(np.subtract(high, low)) / 2, material)


def ball(centre: Point, radius: float, material: Material, rotation: Matrix = UPRIGHT) -> Solid:
    return Solid("sphere", centre, rotation * radius, material)


def rod(start: Point, end: Point, radius: float, material: Material, shape: Shape = "cylinder") -> Solid:
    """A cylinder, or another shape, whose own z runs from `start` to `end`."""
    x, y, z = ((float(b) - float(a)) / 2 for a, b in zip(start, end, strict=True))
    length = math.hypot(x, y, z)
    if length < 1e-6:
        return solid(shape, start, (radius, radius, 1e-6), material)
    # The shortest rotation from z to the rod, so that its texture never jumps.
    u, v, w = x / length, y / length, z / length
    bend = 1 / (1 + w) if w > -1 + 1e-9 else 0.0
    axes = [
        [radius * (1 - u * u * bend), -radius * u * v * bend, x],
        [-radius * u * v * bend, radius * (1 - v * v * bend if bend else -1), y],
        [-radius * u, -radius * v, z],
    ]
    return Solid(shape, (start[0] + x, start[1] + y, start[2] + z), np.array(axes), material)


def ground(material: Material, reach: float = 6, height: float = 0) -> Solid:
    """A square floor that receives shadows. Its texture repeats four times across."""
    return Solid("floor", (0, 0, height), np.diag([reach, reach, 1.0]), material, casts_shadow=False)


def shadowless(*solids: Solid) -> list[Solid]:
    """For walls and markings, whose shadows would cost time or hide the scene."""
    return [part._replace(casts_shadow=False) for part in solids]


def moved(solids: Iterable[Solid], position: Point, rotation: Matrix = UPRIGHT) -> list[Solid]:
    """A group of solids, rotated or scaled about the origin and then carried to `position`."""
    return [s._replace(position=rotation @ s.position + position, axes=rotation @ s.axes) for s in solids]


def turn(x: float = 0, y: float = 0, z: float = 0) -> Matrix:
    """The rotation about the x axis, then the fixed y axis, then the fixed z axis."""
    (ca, sa), (cb, sb), (cc, sc) = ((math.cos(a), math.sin(a)) for a in map(math.radians, (x, y, z)))
    return np.array(
        [
            [cb * cc, sa * sb * cc - ca * sc, ca * sb * cc + sa * sc],
            [cb * sc, sa * sb * sc + ca * cc, ca * sb * sc - sa * cc],
            [-sb, sa * cb, ca * cb],
        ]
    )


def orbit(target: Point, distance: float, *angles: tuple[float, float], fov: float = 30) -> list[Camera]:
    """Cameras at (azimuth, elevation) around a target. Azimuth 0 looks along y, and 90 stands at +x."""
    return [Camera(target + turn(x=-up, z=around) @ (0, -distance, 0), target, fov) for around, up in angles]


def blend(value: float, limits: tuple[float, float], *colours: Colour) -> Colour:
    """The colour of a value on a scale that runs evenly through the colours between two limits."""
    place = min(max((value - limits[0]) / (limits[1] - limits[0]), 0), 1) * (len(colours) - 1)
    index = min(int(place), len(colours) - 2)
    return [a + (b - a) * (place - index) for a, b in zip(colours[index], colours[index + 1], strict=True)]
