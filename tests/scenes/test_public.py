"""Pendulum and Flow against the public files, and against files made the same way."""

import io
import tarfile

import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.patches import Circle, Polygon
from PIL import Image

from crlkit import Intervention, load_data
from crlkit.data.designs.base import take
from crlkit.data.simulation import simulator_for
from crlkit.scenes.base import SCENES
from crlkit.scenes.flat import Canvas


def public_files(shared, name, folder):
    with tarfile.open(shared / f"{name}.tar.xz") as archive:
        pictures = (member for member in archive if member.name.endswith(".png"))
        archive.extractall(
            folder, (m for number, m in enumerate(pictures) if number % 12 == 0), filter="data"
        )
    return load_data(folder, like=name)


def write_like_public_files(name, folder):
    scene = SCENES.get(name)()
    noise = take(scene.published_grid(), slice(5, None, 181))
    values = scene.scm().evaluate(noise)
    pictures = scene.render(values, np.zeros(len(values[scene.file_name_order[0]]), int))
    files = [
        "a_" + "_".join(str(int(values[label][row])) for label in scene.file_name_order) + ".png"
        for row in range(len(pictures))
    ]
    for file, picture in zip(files, pictures, strict=True):
        Image.fromarray(picture).save(folder / file)
    return scene, noise, files


def test_every_public_pendulum_is_drawn_exactly(shared, tmp_path):
    data = public_files(shared, "pendulum", tmp_path)
    drawn, factors = simulator_for(data).counterfactual(np.arange(len(data)))
    np.testing.assert_array_equal(drawn, data.observations())
    np.testing.assert_array_equal(np.trunc(factors), data.factors)


def test_public_flows_differ_only_by_their_unrecorded_turbulence(shared, tmp_path):
    data = public_files(shared, "flow", tmp_path)
    drawn, _ = simulator_for(data).counterfactual(np.arange(len(data)))
    errors = np.abs(drawn.astype(int) - data.observations()).mean(axis=(1, 2, 3))
    assert (errors == 0).mean() == pytest.approx(0.683, abs=0.05)  # how often |N(0, 1)| < 1
    assert errors.max() < 0.05


def test_the_canvas_draws_as_a_matplotlib_figure_does():
    figure, canvas = Figure((1, 1)), Canvas(96, (0, 20), (-1, 21))
    axes = figure.add_subplot(xlim=(0, 20), ylim=(-1, 21))
    axes.axis("off")
    axes.add_artist(Polygon([(10, 10.5), (13.3, 3.2)], color="black", linewidth=3))
    axes.add_artist(Circle((4.4, 20.5), 3, color="orange"))
    axes.plot([1, 7, 19], [2, 9, 0], color="blue", linewidth=2)
    canvas.pixels.fill(255)
    canvas.polygon([(10, 10.5), (13.3, 3.2)], "black", 3)
    canvas.disc((4.4, 20.5), 3, "orange")
    canvas.line([1, 7, 19], [2, 9, 0], "blue", 2)
    figure.savefig(saved := io.BytesIO(), format="png", dpi=96)
    np.testing.assert_array_equal(canvas.pixels, Image.open(saved))


@pytest.mark.parametrize(("name", "target", "value"), [("pendulum", "light", 70), ("flow", "ball_size", 33)])
def test_truncated_labels_still_give_the_true_counterfactual(tmp_path, name, target, value):
    scene, noise, files = write_like_public_files(name, tmp_path)
    data = load_data(tmp_path, like=name).split("train")
    rows = [files.index(file) for file in data.table["file"]]
    truth = scene.scm().evaluate(take(noise, rows), {target: Intervention(value)})
    drawn, factors = simulator_for(data).counterfactual(np.arange(len(data)), {target: value})
    np.testing.assert_array_equal(drawn, scene.render(truth, np.zeros(len(rows), int)))
    np.testing.assert_array_equal(factors, np.column_stack([truth[label] for label in data.names]))


def test_chosen_variables_and_a_smaller_size_keep_the_simulator(tmp_path):
    write_like_public_files("pendulum", tmp_path)
    data = load_data(tmp_path, like="pendulum", variables="light,shadow_length", size=32)
    drawn, factors = simulator_for(data).counterfactual([3, 1])
    np.testing.assert_array_equal(drawn, data.observations([3, 1]))
    np.testing.assert_array_equal(np.trunc(factors), data.factors[[3, 1]])


def test_other_pictures_with_the_same_labels_have_no_simulator(tmp_path):
    write_like_public_files("pendulum", tmp_path)
    for file in tmp_path.iterdir():
        Image.open(file).transpose(Image.Transpose.FLIP_LEFT_RIGHT).save(file)
    assert simulator_for(load_data(tmp_path, like="pendulum")) is None


def test_labels_off_the_grid_have_no_simulator(tmp_path):
    *_, files = write_like_public_files("pendulum", tmp_path)
    (tmp_path / files[7]).rename(tmp_path / "a_400_70_3_5.png")
    assert simulator_for(load_data(tmp_path, like="pendulum")) is None
