"""Pictures a second from `crlkit.generate`, against the plain loops that people write.

    python benchmarks/rendering.py [SCENE ...]

crlkit's time covers the whole call, in a new process: sampling, starting workers and writing the dataset. The
plain loops are timed after their set-up, and write nothing to disk.
"""

import io
import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from crlkit.data.simulation.generation import generate
from crlkit.scenes.base import SCENES
from crlkit.scenes.solid.scene import SolidScene

STILL = ("pendulum", "flow", "circuit", "spring", "slope", "refraction", "plasticine", "figure")


def in_new_process(function, *arguments, **settings):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments, **settings).result()


def rate(draw, seconds=1.0):
    draw()
    started, count = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - started) < seconds:
        draw()
        count += 1
    return count / elapsed


def generated(name, **settings):
    """Pictures a second, and the peak memory in MB of the process that leads."""
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        rows = len(generate(name, out=folder, **settings))
        seconds = time.perf_counter() - started
    return rows / seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def pyplot_loop():
    """A new plot and a `savefig` for every pendulum, as in the public generator."""
    import matplotlib.pyplot as plt

    figure = plt.figure(figsize=(1, 1))

    def draw():
        axes = figure.add_subplot(xlim=(0, 20), ylim=(-1, 21))
        for stroke in ([(10, 10.5), (12, 3)], [(8, -0.5), (13, -0.5)]):
            axes.add_artist(plt.Polygon(stroke, color="black", linewidth=3))
        axes.add_artist(plt.Circle((12, 3), 1.5, color="firebrick"))
        axes.add_artist(plt.Circle((7, 20.5), 3, color="orange"))
        axes.axis("off")
        figure.savefig(io.BytesIO(), dpi=96)
        figure.clear()

    return [rate(draw)]


def mujoco_loops(name):
    """`mujoco.Renderer` on one sample's solids as built-in geoms, without textures.

    Once with MuJoCo's default quality, and once with a shadow map and meshes as small as crlkit's.
    """
    import os

    os.environ.setdefault("MUJOCO_GL", "egl")
    import mujoco

    scene = SCENES.get(name)()
    sample = scene.scm().sample(np.random.default_rng(0), 1)
    stage = scene.describe({variable: float(column[0]) for variable, column in sample.items()})

    def quaternion(rotation):
        mujoco.mju_mat2Quat(result := np.empty(4), np.ravel(rotation))
        return result

    spec, kinds = mujoco.MjSpec(), mujoco.mjtGeom
    for solid in stage.solids:
        half = np.linalg.norm(solid.axes, axis=0)
        kind, size = {
            "floor": (kinds.mjGEOM_PLANE, half),
            "box": (kinds.mjGEOM_BOX, half),
            "wedge": (kinds.mjGEOM_BOX, half),
            "sphere": (kinds.mjGEOM_ELLIPSOID, half),
        }.get(solid.shape, (kinds.mjGEOM_CYLINDER, (half[0], half[2], 0)))
        rgba = (*solid.material.colour, solid.material.opacity)
        place = {"pos": solid.position, "quat": quaternion(solid.axes / half)}
        spec.worldbody.add_geom(type=kind, size=size, rgba=rgba, contype=0, conaffinity=0, **place)
    spec.worldbody.add_light(pos=np.multiply(stage.sun, 4 * stage.radius), dir=np.negative(stage.sun))
    camera = stage.cameras[0]
    spec.worldbody.add_camera(pos=camera.position, quat=quaternion(camera.frame()), fovy=camera.field_of_view)

    def loop():
        model = spec.compile()
        data = mujoco.MjData(model)
        with mujoco.Renderer(model, 64, 64) as renderer:

            def draw():
                mujoco.mj_forward(model, data)
                renderer.update_scene(data, camera=0)
                renderer.render()

            return rate(draw)

    plain = loop()
    quality = spec.visual.quality
    quality.shadowsize, quality.numslices, quality.numstacks, quality.numquads = 256, 16, 8, 1
    return [plain, loop()]


if __name__ == "__main__":
    print("| Scene | crlkit | Plain loop | Tuned loop |\n|---|---|---|---|")
    for name in sys.argv[1:] or STILL:
        ours, _ = in_new_process(generated, name)
        if issubclass(SCENES.get(name), SolidScene):
            peers = in_new_process(mujoco_loops, name)
        else:
            peers = in_new_process(pyplot_loop) if name == "pendulum" else []
        cells = [f"{peer:,.0f} ({ours / peer:.1f}×)" for peer in peers] + [""] * (2 - len(peers))
        print(f"| `{name}` | {ours:,.0f} | {' | '.join(cells)} |", flush=True)
    if not sys.argv[1:]:
        traced, _ = in_new_process(generated, "spring", samples=100, renderer="photoreal")
        print(f"photoreal spring: {traced:.0f} a second")
        for samples in (4000, 40000):
            _, memory = in_new_process(generated, "pendulum", samples=samples, workers=1)
            print(f"{samples:,} pendulums, {samples * 96 * 96 * 3 / 1e6:,.0f} MB: peak {memory:.0f} MB")
