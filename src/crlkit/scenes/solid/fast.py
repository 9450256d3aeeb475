"""Rasterise stages with MuJoCo's OpenGL renderer.

Solids are written straight into MuJoCo's drawing list, so no model is compiled or stepped per picture.
Without a graphics card the cost is per pixel and per triangle, so the shadow map and the meshes follow the
picture's size. Each picture has the framebuffer to itself, so it does not depend on its place in a batch.
"""

import importlib
import math
import os
import sys
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from crlkit.core.errors import CrlkitError, import_extra
from crlkit.scenes.solid.shapes import unit_meshes
from crlkit.scenes.solid.stage import SKY_DISTANCE, Camera, Solid, Stage
from crlkit.scenes.solid.textures import SIDE, textures

MAX_SOLIDS = 1000
NEAR, FAR = 0.05, 1.1 * SKY_DISTANCE
"""In units of the stage's radius."""
AMBIENT, FILL, SUN = 0.48, 0.28, 0.36
OVERSAMPLING = 2
"""Cheaper in software than multisampling, and it smooths the edges of shadows too."""


def render(shots: Iterable[tuple[Stage, Camera]], size: int, photographic: bool = False) -> NDArray[np.uint8]:
    return _studio(os.getpid()).render(shots, size, photographic)


class Studio:
    """OpenGL on a thread of its own: a context belongs to one thread, and a web page calls from many."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "crlkit-opengl")
        self._context = self._thread.submit(_opengl).result()
        self._rasteriser = lru_cache(2)(Rasteriser)

    def render(
        self, shots: Iterable[tuple[Stage, Camera]], size: int, photographic: bool = False
    ) -> NDArray[np.uint8]:
        def draw_all() -> NDArray[np.uint8]:
            return np.stack([self._rasteriser(size, photographic).draw(*shot) for shot in shots])

        return self._thread.submit(draw_all).result()


@cache
def _studio(process: int) -> Studio:
    """One per process, because a thread does not survive a fork."""
    return Studio()


def _opengl() -> Any:
    """A current context. Linux gets EGL, which needs no display, unless MUJOCO_GL chooses otherwise."""
    mujoco = import_extra("mujoco", "sim")
    # Mesa's own threads cost more than they give on small pictures, and other processes use the cores.
    os.environ.setdefault("LP_NUM_THREADS", "0")
    try:
        headless = sys.platform == "linux" and not os.environ.get("MUJOCO_GL")
        context = (importlib.import_module("mujoco.egl") if headless else mujoco).GLContext(4, 4)
        context.make_current()
    except Exception as error:  # PyOpenGL reports a missing library in many ways.
        raise CrlkitError(
            f"3D scenes need OpenGL, which did not start ({error}). On Debian or Ubuntu, run: "
            "sudo apt-get install libegl1 libegl-mesa0 libgl1 libgl1-mesa-dri"
        ) from None
    return context


class Rasteriser:
    def __init__(self, size: int, photographic: bool) -> None:
        import mujoco

        self.mujoco, self.side = mujoco, OVERSAMPLING * size
        meshes = unit_meshes(16 if size <= 96 else 32 if size <= 256 else 64)
        self.mesh_ids = {shape: 2 * number for number, shape in enumerate(meshes)}  # odd ids are convex hulls
        self.texture_ids: dict[str | None, int] = {
            name: number for number, name in enumerate(textures(photographic))
        }

        spec = mujoco.MjSpec()
        spec.stat.extent = 1
        spec.visual.global_.offwidth = spec.visual.global_.offheight = self.side
        spec.visual.quality.offsamples, spec.visual.quality.shadowsize = 0, 2 * self.side
        for shape, mesh in meshes.items():
            spec.add_mesh(
                name=shape,
                uservert=mesh.vertices.ravel(),
                usernormal=mesh.normals.ravel(),
                usertexcoord=mesh.uv.ravel(),
                userface=mesh.faces.ravel(),
                inertia=mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL,
            )
        for name, texels in textures(photographic).items():
            texture = spec.add_texture(
                name=name, type=mujoco.mjtTexture.mjTEXTURE_2D, width=SIDE, height=SIDE
            )
            texture.data = texels.tobytes()
            spec.add_material(name=name).textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = name
        model = spec.compile()
        # Compiling turns each mesh to its axes of inertia.
        model.mesh_vert[:] = np.concatenate([mesh.vertices for mesh in meshes.values()])
        model.mesh_normal[:] = np.concatenate([mesh.normals for mesh in meshes.values()])

        self.context = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_50)
        self.scene = mujoco.MjvScene(model, MAX_SOLIDS + 1)
        self.scene.flags[:] = 0
        self.scene.flags[[int(mujoco.mjtRndFlag.mjRND_SHADOW), int(mujoco.mjtRndFlag.mjRND_CULL_FACE)]] = 1
        # Each use of these properties would wrap every element again.
        self.geoms, self.cameras, self.lights = self.scene.geoms, self.scene.camera, self.scene.lights[:2]
        for geom in self.geoms:
            mujoco.mjv_initGeom(
                geom, mujoco.mjtGeom.mjGEOM_MESH, np.ones(3), np.zeros(3), np.eye(3).ravel(), np.ones(4)
            )
            geom.texcoord, geom.texrepeat, geom.shininess = 1, (1, 1), 0.3
            # These are left as whatever was in memory, and a geom of the wrong category casts no shadow.
            geom.category, geom.objtype, geom.objid, geom.segid = (
                int(mujoco.mjtCatBit.mjCAT_DYNAMIC),
                0,
                -1,
                -1,
            )
        self.scene.nlight = len(self.lights)
        self.pixels = np.empty((self.side, self.side, 3), np.uint8)

    def draw(self, stage: Stage, camera: Camera) -> NDArray[np.uint8]:
        if len(stage.solids) > MAX_SOLIDS:
            raise CrlkitError(f"A stage may hold {MAX_SOLIDS} solids, but this one has {len(stage.solids)}.")
        self._place([*stage.solids, stage.backdrop(camera)], stage)
        self._aim(camera, stage)
        viewport = self.mujoco.MjrRect(0, 0, self.side, self.side)
        self.mujoco.mjr_setBuffer(self.mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self.context)
        self.mujoco.mjr_render(viewport, self.scene, self.context)
        self.mujoco.mjr_readPixels(self.pixels, None, viewport, self.context)
        return np.asarray(Image.fromarray(self.pixels).reduce(OVERSAMPLING))[::-1]

    def _place(self, solids: list[Solid], stage: Stage) -> None:
        """The stage is scaled into the unit sphere, which is what the shadow map covers."""
        positions = (np.array([solid.position for solid in solids]) - stage.centre) / stage.radius
        axes = np.array([solid.axes for solid in solids]) / stage.radius
        for geom, solid, position, matrix in zip(self.geoms, solids, positions, axes, strict=False):
            material = solid.material
            geom.dataid, geom.pos, geom.mat = self.mesh_ids[solid.shape], position, matrix
            geom.texid = geom.matid = self.texture_ids.get(material.texture, -1)
            # Emission multiplies the colour. With a faint colour and a strong emission, lights add nothing.
            geom.emission, share = (1000, 0.001) if material.glows else (0, 1)
            geom.rgba = (*(share * channel for channel in material.colour), material.surface_opacity)
            geom.specular = 0 if material.glows else material.gloss
            geom.castshadow = solid.casts_shadow and material.opacity == 1
        self.scene.ngeom = len(solids)

    def _aim(self, camera: Camera, stage: Stage) -> None:
        frame = camera.frame()
        position = np.subtract(camera.position, stage.centre) / stage.radius
        top = NEAR * math.tan(math.radians(camera.field_of_view / 2))
        for eye in self.cameras:
            eye.pos, eye.forward, eye.up = position, -frame[:, 2], frame[:, 1]
            eye.frustum_bottom, eye.frustum_top, eye.frustum_near, eye.frustum_far = -top, top, NEAR, FAR
        towards_sun, tint = np.divide(stage.sun, math.hypot(*stage.sun)), np.asarray(stage.light, float)
        fill, sun = self.lights
        fill.type = sun.type = int(self.mujoco.mjtLightType.mjLIGHT_DIRECTIONAL)
        fill.dir, fill.ambient, fill.diffuse = -frame[:, 2], AMBIENT * tint, FILL * tint
        sun.pos, sun.dir, sun.diffuse, sun.specular = 1.2 * towards_sun, -towards_sun, SUN * tint, tint
        sun.castshadow = True
