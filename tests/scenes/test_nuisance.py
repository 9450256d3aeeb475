"""Nuisance changes everything but the variables, and counterfactuals keep it."""

import numpy as np
import pytest

import crlkit
from crlkit.core.errors import CrlkitError
from crlkit.data.simulation import simulator_for
from crlkit.scenes.base import SCENES
from crlkit.scenes.solid import fast
from crlkit.scenes.solid.nuisance import _clutter, _identity
from crlkit.scenes.solid.scene import NUISANCE_SEED, SolidScene, _subject
from crlkit.scenes.solid.stage import Material

SOLID = [name for name, scene in SCENES.all().items() if issubclass(scene, SolidScene)]


def changed_share(first, second):
    return (np.abs(first.astype(int) - second).max(axis=-1) > 8).mean()


@pytest.mark.parametrize("name", SOLID)
def test_the_seed_alone_changes_much_of_the_picture(name):
    scene = SCENES.get(name)(nuisance=True, size=32)
    values = scene.causal_model().sample(np.random.default_rng(0), 1)
    values = {key: column.repeat(3) for key, column in values.items()} | {
        NUISANCE_SEED: np.array([1.0, 1, 2])
    }
    first, again, other = scene.observe(values, np.zeros(3, np.int64))
    assert np.array_equal(first, again)
    assert changed_share(first, other) > 1 / 3


@pytest.mark.parametrize("name", ["circuit", "spring", "slope", "collision"])
def test_clutter_hides_nothing_that_shows_a_variable(name):
    scene, rng = SCENES.get(name)(nuisance=True), np.random.default_rng(0)
    subject, marker = _subject(scene), Material((1, 0, 1), glows=True)
    for number, stage in enumerate(scene._stages(scene.causal_model().sample(rng, 8))):
        camera = stage.cameras[number % 4]
        shown = [part._replace(material=marker) for part in stage.solids if part.shape != "floor"]
        solids = [part for part in stage.solids if part.shape != "floor"]
        shown = [a for a, b in zip(shown, solids, strict=True) if _identity(b) not in subject.props]
        stages = (
            type(stage)(parts, [camera], centre=stage.centre, radius=stage.radius)
            for parts in (shown, [*shown, *_clutter(stage, camera, subject, rng)])
        )
        alone, cluttered = (fast.render([(one, camera) for one in stages], 32, True) == (255, 0, 255)).all(
            axis=-1
        )
        assert cluttered.sum() >= 0.97 * alone.sum() > 0


def test_a_true_counterfactual_keeps_the_nuisance(tmp_path):
    crlkit.generate("circuit", out=tmp_path, samples=12, size=32, nuisance=True)
    data = crlkit.load_data(tmp_path)
    simulator, rows = simulator_for(data), np.arange(12)
    assert np.array_equal(simulator.counterfactual(rows)[0], data.observations())
    assert 0.005 < changed_share(simulator.counterfactual(rows, {"red": 1.0})[0], data.observations()) < 0.05
    assert np.array_equal(data.factors, crlkit.generate("circuit", samples=12, size=8).factors)


def test_a_clip_has_one_nuisance():
    table = crlkit.generate("falling", samples=12, frames=3, size=8, nuisance=True).table
    assert table.groupby("instance")[f"noise/{NUISANCE_SEED}"].nunique().tolist() == [1] * 4


@pytest.mark.parametrize("design", ["iid", "pairs"])
def test_individuals_stay_within_one_split(tmp_path, design):
    crlkit.generate("spring", out=tmp_path, samples=60, size=8, design=design, nuisance=True, individuals=10)
    groups = crlkit.load_data(tmp_path).table.groupby("group")
    assert groups.size().tolist() == [6] * 10
    assert (groups[["split", f"noise/{NUISANCE_SEED}"]].nunique() == 1).all(axis=None)
    assert groups["split"].first().value_counts().to_dict() == {"train": 6, "test": 3, "validation": 1}


def test_individuals_need_nuisance():
    with pytest.raises(CrlkitError, match="nuisance=true"):
        crlkit.generate("spring", individuals=5)


def test_both_renderers_draw_the_same_nuisance():
    pictures = [
        crlkit.generate(
            "spring", samples=3, size=24, nuisance=True, renderer=renderer, rays=16
        ).observations()
        for renderer in ("fast", "photoreal")
    ]
    distances = np.abs(pictures[0][:, None].astype(int) - pictures[1]).mean(axis=(2, 3, 4))
    assert distances.argmin(axis=1).tolist() == [0, 1, 2]
