"""Each scene's equations, against values worked out from their published form."""

import numpy as np
import pytest

from crlkit import Intervention
from crlkit.scenes.base import SCENES


def intervened(scene, rows=1, **do):
    scm = SCENES.get(scene)().scm()
    noise = scm.sample_noise(np.random.default_rng(0), rows)
    return scm.evaluate(noise, {name: Intervention(value) for name, value in do.items()})


@pytest.mark.parametrize(
    ("scene", "causes", "effects"),
    [
        ("pendulum", {"angle": 0, "light": 100}, {"shadow_length": 3, "shadow_position": 10}),
        ("pendulum", {"angle": 0, "light": 50}, {"shadow_length": 9.5, "shadow_position": 3.75}),
        ("flow", {"water_height": 4, "hole": 13.5}, {"water_flow": 56}),
        ("spring", {"h": 0.4, "r": 0.2, "k": 2000}, {"m": 25.1327, "l": 0.123276}),
        (
            "slope",
            {"roughness": 0.2, "v0": 8, "theta": 30},
            {"mu_1": 0.28, "mu_2": 0.2, "v1": 5.2532, "l": 2.08930},
        ),
        ("refraction", {"theta1": 45, "n1": 2**0.5}, {"theta2": 30}),
        ("plasticine", {"h1": 0.64, "r": 0.2, "u": 1.6}, {"h2": 0.352}),
    ],
)
def test_known_values(scene, causes, effects):
    values = intervened(scene, **causes)
    assert {name: values[name][0] for name in effects} == pytest.approx(effects, rel=1e-4)


@pytest.mark.parametrize(
    ("arm", "means"),
    [
        (0.2, {"green": 0.8, "blue": 0.2}),
        (0.8, {"green": 0.2, "blue": 0.8}),
        (0.5, {"red": 0.8, "blue": 0.2}),
    ],
)
def test_the_arm_lights_the_lamp_of_the_button_under_it(arm, means):
    values = intervened("circuit", 4000, arm=arm)
    for lamp, mean in means.items():
        assert values[lamp].mean() == pytest.approx(mean, abs=0.01)
        assert values[lamp].var() == pytest.approx(0.8 * 0.2 / 6, abs=0.003)  # Beta(4, 1) or Beta(1, 4)


def test_green_and_blue_light_red():
    assert intervened("circuit", 4000, arm=0, green=0, blue=0)["red"].mean() == pytest.approx(0.2, abs=0.01)
    assert intervened("circuit", 4000, arm=0, green=0.2, blue=0.3)["red"].mean() == pytest.approx(
        0.5, abs=0.01
    )


def test_a_figure_grows_greys_and_gains_weight():
    child, adult = intervened("figure", 4000, age=10), intervened("figure", 4000, age=80)
    assert (child["height"].mean(), adult["height"].mean()) == pytest.approx((1.36, 1.64), abs=0.01)
    assert child["hair_colour"].max() < 0.17 < 0.83 < adult["hair_colour"].min()
    assert intervened("figure", 4000, height=2, muscle=0.5)["weight"].mean() == pytest.approx(100, abs=1)
