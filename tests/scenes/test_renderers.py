import math
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import mujoco
import numpy as np
import pytest

from crlkit import generate
from crlkit.data.simulation import simulator_for
from crlkit.scenes.base import SCENES
from crlkit.scenes.solid import fast, photoreal
from crlkit.scenes.solid.scene import SolidScene
from crlkit.scenes.solid.shapes import unit_meshes
from crlkit.scenes.solid.stage import Camera, Material, Stage, ball, ground, rod

STILL = [n for n, s in SCENES.all().items() if issubclass(s, SolidScene) and s.default_design != "sequences"]
RENDERERS = {
    "fast": lambda stage, size: fast.render([(stage, stage.cameras[0])], size)[0],
    "photoreal": lambda stage, size: photoreal.render([(stage, stage.cameras[0])], size, 16)[0],
}


@pytest.mark.parametrize("renderer", RENDERERS)
def test_a_lamp_appears_where_perspective_puts_it_in_its_own_colour(renderer):
    lamp = ball((1, 0, 0.5), 0.4, Material((0.8, 0.4, 0.2), glows=True))
    camera = Camera((0, -10, 0), (0, 0, 0), 2 * math.degrees(math.atan(0.2)))  # 16 pixels a unit
    picture = RENDERERS[renderer](Stage([lamp], [camera], sky=(0, 0, 0.6)), 64)
    assert np.argwhere(picture[..., 0] > 100).mean(axis=0) == pytest.approx((23.5, 47.5), abs=0.3)
    assert picture[23, 47].tolist() == pytest.approx([204, 102, 51], abs=1)
    assert picture[60, 5].tolist() == pytest.approx([0, 0, 153], abs=1)


@pytest.mark.parametrize("renderer", RENDERERS)
def test_a_shadow_falls_away_from_the_sun(renderer):
    solids = [ball((0, 0, 1), 0.4, Material((1, 0, 0))), ground(Material((1, 1, 1)))]
    picture = RENDERERS[renderer](Stage(solids, [Camera((0, 0, 10), (0, 0, 0), 22.6)], sun=(-1, 0, 1)), 32)
    assert picture[15:17, 23:25].mean() < 0.85 * picture[15:17, 7:9].mean()


@pytest.mark.parametrize("name", STILL)
def test_both_renderers_show_the_same_sample(name):
    quick = generate(name, samples=3, size=32)
    traced = generate(name, samples=3, size=32, renderer="photoreal")
    np.testing.assert_array_equal(quick.factors, traced.factors)
    changes = [np.diff(data.observations().astype(float), axis=0).ravel() for data in (quick, traced)]
    assert np.corrcoef(changes)[0, 1] > 0.75
    np.testing.assert_array_equal(simulator_for(traced).counterfactual([1])[0], traced.observations([1]))


def test_meshes_face_outwards_and_have_their_volumes():
    volumes = {"box": 8, "wedge": 4, "cylinder": 2 * math.pi, "sphere": 4 * math.pi / 3, "cone": 2.115}
    for shape, mesh in unit_meshes(64).items():
        corners = mesh.vertices[mesh.faces]
        areas = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
        assert (areas * mesh.normals[mesh.faces[:, 0]]).sum(axis=1).min() > -1e-12, shape
        if shape in volumes:
            assert np.linalg.det(corners).sum() / 6 == pytest.approx(volumes[shape], rel=0.01)


@pytest.mark.parametrize("end", [(1, 2, 5), (1, 2, -1), (4, -2, 3), (0.3, 2.5, -2)])
def test_a_rod_joins_its_ends_without_mirroring(end):
    part = rod((1, 2, 3), end, 0.1, Material((1, 1, 1)))
    np.testing.assert_allclose(part.axes @ (0, 0, 1) + part.position, end)
    assert np.linalg.det(part.axes) == pytest.approx(0.01 * math.dist((1, 2, 3), end) / 2)


def test_threads_and_sizes_do_not_disturb_each_other():
    def draw(size):
        scene = SCENES.get("circuit")(size=size)
        return scene.render(scene.scm().sample(np.random.default_rng(0), 2), np.arange(2))

    sizes = [4, 33, 64] * 3
    with ThreadPoolExecutor(3) as pool:
        for size, pictures in zip(sizes, pool.map(draw, sizes), strict=True):
            np.testing.assert_array_equal(pictures, draw(size))


def test_what_was_in_memory_before_does_not_change_a_picture(monkeypatch):
    scene = SCENES.get("circuit")()
    stage = scene.describe({"arm": 0.3, "red": 1, "green": 0, "blue": 0})
    expected, allocate = RENDERERS["fast"](stage, 64), mujoco.MjvScene

    def dirty(*arguments):
        drawing_list = allocate(*arguments)
        for geom in drawing_list.geoms:
            geom.category = geom.objtype = geom.texuniform = geom.transparent = geom.reflectance = 4
        return drawing_list

    monkeypatch.setattr(mujoco, "MjvScene", dirty)
    np.testing.assert_array_equal(fast.Studio().render([(stage, stage.cameras[0])], 64)[0], expected)


def test_the_largest_size_shows_the_same_picture():
    small, large = (generate("spring", samples=1, size=size).observations(0) for size in (64, 1024))
    assert np.abs(large.reshape(64, 16, 64, 16, 3).mean(axis=(1, 3)) - small).mean() < 4


@pytest.mark.skipif(sys.platform != "linux", reason="EGL is Linux's")
def test_without_opengl_the_message_names_the_packages(tmp_path):
    no_driver = os.environ | {"__EGL_VENDOR_LIBRARY_FILENAMES": str(tmp_path / "none.json"), "MUJOCO_GL": ""}
    command = [sys.executable, "-m", "crlkit", "generate", "spring", "--out", tmp_path / "data"]
    result = subprocess.run(command, env=no_driver, capture_output=True, text=True)
    assert result.returncode == 1
    assert "apt-get install libegl1" in result.stderr
    assert "Traceback" not in result.stderr
    assert not (tmp_path / "data").exists()
