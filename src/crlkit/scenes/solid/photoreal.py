"""Path-trace stages with Mitsuba: soft shadows, light that bounces, and lamps that shine."""

from collections.abc import Iterable
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from crlkit.core.errors import import_extra
from crlkit.scenes.solid.shapes import unit_meshes
from crlkit.scenes.solid.stage import Camera, Material, Solid, Stage
from crlkit.scenes.solid.textures import PHOTOGRAPHS, textures

GAMMA = 2.2
SKYLIGHT, SUNLIGHT = 0.5, 0.62
SUN_WIDTH = 0.07
"""The sun's radius over its distance, which sets how soft shadows are."""
BOUNCES = 6


def render(shots: Iterable[tuple[Stage, Camera]], size: int, rays: int) -> NDArray[np.uint8]:
    return np.stack([_trace(stage, camera, size, rays) for stage, camera in shots])


@cache
def _mitsuba() -> Any:
    mitsuba = import_extra("mitsuba", "photoreal")
    mitsuba.set_variant("scalar_rgb")
    mitsuba.set_log_level(mitsuba.LogLevel.Error)  # It would warn of every sphere's poles.
    return mitsuba


def _trace(stage: Stage, camera: Camera, size: int, rays: int) -> NDArray[np.uint8]:
    mi, light = _mitsuba(), _linear(stage.light)
    distance = 30 * stage.radius
    sun = np.divide(stage.sun, np.linalg.norm(stage.sun)) * distance + stage.centre
    # Only the slower integrator lets the sun shine through a translucent solid without sparkles.
    translucent = any(solid.material.opacity < 1 for solid in stage.solids)
    scene = {
        "type": "scene",
        # A fixed block size keeps each pixel's random numbers the same on any number of cores.
        "integrator": {"type": "volpath" if translucent else "path", "max_depth": BOUNCES, "block_size": 16},
        "sensor": {
            "type": "perspective",
            "fov": float(camera.field_of_view),
            "to_world": mi.ScalarTransform4f().look_at(
                *(np.asarray(point, float).tolist() for point in (*camera[:2], camera.frame()[:, 1]))
            ),
            "sampler": {"type": "multijitter", "sample_count": rays},
            "film": {"type": "hdrfilm", "width": size, "height": size, "rfilter": {"type": "box"}},
        },
        "sky": {"type": "constant", "radiance": _rgb(SKYLIGHT * light)},
        "sun": {
            "type": "sphere",
            "center": sun.tolist(),
            "radius": SUN_WIDTH * distance,
            "emitter": {
                "type": "area",
                "radiance": _rgb(SUNLIGHT * light / SUN_WIDTH**2),
                "sampling_weight": 2.0,
            },
        },
    }
    solids = {
        f"solid{number}": _mesh(solid) for number, solid in enumerate([*stage.solids, stage.backdrop(camera)])
    }
    traced = np.array(mi.render(mi.load_dict(scene | solids, parallel=False), seed=0))
    return np.rint(255 * np.clip(traced, 0, 1) ** (1 / GAMMA)).astype(np.uint8)


def _mesh(solid: Solid) -> Any:
    mi, unit = _mitsuba(), unit_meshes(48)[solid.shape]
    properties = mi.Properties()
    properties["bsdf"] = mi.load_dict(_surface(solid.material))
    if solid.material.glows:
        # Lamps are dim beside the sun and sky, so few rays are aimed at them.
        lamp = {"type": "area", "radiance": _colour(solid.material), "sampling_weight": 0.02}
        properties["emitter"] = mi.load_dict(lamp)
    mesh = mi.Mesh(
        "solid",
        len(unit.vertices),
        len(unit.faces),
        properties,
        has_vertex_normals=True,
        has_vertex_texcoords=True,
    )
    normals = unit.normals @ np.linalg.pinv(solid.axes)
    buffers = mi.traverse(mesh)
    buffers["vertex_positions"] = (unit.vertices @ solid.axes.T + solid.position).astype("f").ravel()
    buffers["faces"] = unit.faces.astype(np.uint32).ravel()
    buffers["vertex_texcoords"] = unit.uv.astype("f").ravel()
    buffers.update()
    # Moving the vertices made Mitsuba compute normals of its own.
    buffers["vertex_normals"] = (normals / np.linalg.norm(normals, axis=1, keepdims=True)).astype("f").ravel()
    buffers.update()
    return mesh


def _surface(material: Material) -> dict[str, Any]:
    base = _rgb(np.zeros(3)) if material.glows else _colour(material)
    surface: dict[str, Any] = {"type": "diffuse", "reflectance": base}
    if material.gloss > 0.15 and not material.glows:
        surface = {"type": "principled", "base_color": base, "roughness": 0.6 - material.gloss / 2}
    if material.opacity < 1:
        both_sides = {"type": "twosided", "surface": surface}
        return {"type": "mask", "opacity": material.surface_opacity, "surface": both_sides}
    return surface


def _colour(material: Material) -> dict[str, Any]:
    colour, texture = _linear(material.colour), material.texture
    if texture is None:
        return _rgb(colour)
    texels = _linear(textures(texture in PHOTOGRAPHS)[texture] / 255).astype("f") * colour.astype("f")
    return {"type": "bitmap", "data": _mitsuba().TensorXf(texels), "raw": True}


def _linear(colour: ArrayLike) -> NDArray[Any]:
    return np.asarray(colour, float) ** GAMMA


def _rgb(colour: NDArray[Any]) -> dict[str, Any]:
    return {"type": "rgb", "value": colour.tolist()}
