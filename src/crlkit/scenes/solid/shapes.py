"""The unit shapes as triangle meshes, which both renderers draw."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from crlkit.scenes.solid.stage import Shape

ARC_THICKNESS = 0.11
TAPER_TOP = 0.7


class Mesh(NamedTuple):
    vertices: NDArray[Any]
    normals: NDArray[Any]
    uv: NDArray[Any]
    faces: NDArray[Any]
    """Anticlockwise seen from outside."""


@cache
def unit_meshes(segments: int) -> dict[Shape, Mesh]:
    """`segments` is the number of facets around a full circle."""
    cube = [
        _face(np.roll([(side, a, b * side) for a, b in ((-1, -1), (1, -1), (1, 1), (-1, 1))], axis, axis=1))
        for axis in range(3)
        for side in (1, -1)
    ]
    floor = _face([(-1, -1, 0), (1, -1, 0), (1, 1, 0), (-1, 1, 0)])
    ramp = [  # rises along x
        _face([(-1, -1, -1), (1, -1, 1), (1, 1, 1), (-1, 1, -1)]),
        _face([(-1, -1, -1), (1, -1, -1), (1, -1, 1)]),
        _face([(-1, 1, -1), (1, 1, 1), (1, 1, -1)]),
    ]
    around = np.linspace(0, 2 * np.pi, segments + 1)
    latitude = np.linspace(-np.pi / 2, np.pi / 2, segments // 2 + 1)
    meridian = np.column_stack([np.cos(latitude), np.sin(latitude)])
    tube = np.linspace(0, 2 * np.pi, segments // 4 + 2)
    section = np.column_stack([np.cos(tube), np.sin(tube)])
    return {
        "box": _joined(*cube),
        "floor": floor._replace(uv=4 * floor.uv),
        "wedge": _joined(*ramp, cube[0], cube[5]),
        "cylinder": _capped(1, around),
        "taper": _capped(TAPER_TOP, around),
        "cone": _capped(0.01, around),
        "sphere": _lathe(meridian, meridian, around),
        # Half a ring of radius 1, from +x through +y to -x.
        "arc": _lathe(ARC_THICKNESS * section + (1, 0), section, around[: segments // 2 + 1]),
    }


def _face(corners: ArrayLike) -> Mesh:
    """A flat convex polygon. Its texture is projected along its main axis, with z running up the texture."""
    points = np.asarray(corners, float)
    normal = np.cross(points[1] - points[0], points[2] - points[0])
    uv = np.delete(points, 2 - np.abs(normal)[::-1].argmax(), axis=1) / 2 + 0.5
    fan = [(0, corner, corner + 1) for corner in range(1, len(points) - 1)]
    return Mesh(points, np.tile(normal / np.linalg.norm(normal), (len(points), 1)), uv, np.array(fan))


def _lathe(profile: ArrayLike, normals: ArrayLike, angles: NDArray[Any]) -> Mesh:
    """Sweep a profile of (radius, z) around the z axis."""

    def swept(outline: ArrayLike) -> NDArray[Any]:
        radius, z = np.asarray(outline, float).T[..., None]
        return np.stack(np.broadcast_arrays(radius * np.cos(angles), radius * np.sin(angles), z), axis=-1)

    vertices = swept(profile)
    rings, width = vertices.shape[:2]
    uv = np.stack(np.meshgrid(np.linspace(0, 1, width), np.linspace(0, 1, rings)), axis=-1)
    corner = np.arange(rings * width).reshape(rings, width)[:-1, :-1].reshape(-1, 1, 1)
    faces = (corner + np.array([[0, 1, width + 1], [0, width + 1, width]])).reshape(-1, 3)
    return Mesh(vertices.reshape(-1, 3), swept(normals).reshape(-1, 3), uv.reshape(-1, 2), faces)


def _capped(top: float, angles: NDArray[Any]) -> Mesh:
    normal = np.array([2, 1 - top]) / np.hypot(2, 1 - top)
    rim = np.column_stack([np.cos(angles), np.sin(angles), np.ones_like(angles)])[:-1]
    side = _lathe([(1, -1), (top, 1)], [normal, normal], angles)
    return _joined(side, _face(rim * (top, top, 1)), _face(rim[::-1] * (1, 1, -1)))


def _joined(*meshes: Mesh) -> Mesh:
    starts = np.cumsum([0, *(len(mesh.vertices) for mesh in meshes)])
    renumbered = (
        mesh._replace(faces=mesh.faces + start) for mesh, start in zip(meshes, starts, strict=False)
    )
    return Mesh(*map(np.concatenate, zip(*renumbered, strict=True)))
