"""What every still scene promises."""

from functools import cache

import numpy as np
import pytest

from crlkit import Intervention, generate
from crlkit.data.designs.base import take
from crlkit.data.simulation import simulator_for
from crlkit.scenes.base import SCENES

STILL = [name for name, scene in SCENES.all().items() if scene.default_design != "sequences"]
pytestmark = pytest.mark.parametrize("name", STILL)


@cache
def simulated(name):
    settings = {"size": 64} if "size" in SCENES.get(name).model_fields else {}
    data = generate(name, samples=24, view="random", **settings)
    return data, simulator_for(data)


def sampled(name, rows=2000):
    scm = SCENES.get(name)().scm()
    noise = scm.sample_noise(np.random.default_rng(0), rows)
    return scm, noise, scm.evaluate(noise)


def test_samples_obey_the_equations_and_never_need_reflecting(name):
    scm, noise, values = sampled(name)
    for variable, mechanism in scm.mechanisms.items():
        expected = mechanism.function(noise[variable], *(values[parent] for parent in mechanism.parents))
        np.testing.assert_array_equal(values[variable], expected)
        assert values[variable].std() > 0


def test_an_intervention_changes_each_child_and_no_non_descendant(name):
    scm, noise, values = sampled(name)
    for target in scm.graph.names:
        after = scm.evaluate(noise, {target: Intervention(np.roll(values[target], 1))})
        changed = {other for other in scm.graph.names if (after[other] != values[other]).any()}
        assert {target, *scm.graph.children(target)} <= changed <= {target, *scm.graph.descendants(target)}


def test_the_empty_intervention_gives_the_same_observation_in_any_order(name):
    data, simulator = simulated(name)
    rows = np.random.default_rng(0).permutation(len(data))
    observations, factors = simulator.counterfactual(rows, {})
    np.testing.assert_array_equal(observations, data.observations(rows))
    np.testing.assert_array_equal(factors, data.factors[rows])


@pytest.mark.parametrize(("size", "pixels"), [(64, 8), (24, 1)])
def test_each_variable_is_visible_from_every_camera_or_declared_unseen(name, size, pixels):
    scene = SCENES.get(name)
    scene = scene(size=size) if "size" in scene.model_fields else scene()
    scm, _, values = sampled(name)
    view = np.arange(2 * scene.views) % scene.views
    base = take(values, slice(len(view)))
    for variable in scm.variables:
        if variable.categories:
            levels = np.arange(len(variable.categories), dtype=float)
        else:
            levels = np.quantile(values[variable.name], [0.1, 0.9])
        drawn = [scene.render(base | {variable.name: np.full(len(view), level)}, view) for level in levels]
        change = np.abs(np.diff(np.array(drawn, float), axis=0)).reshape(len(levels) - 1, len(view), -1)
        if variable.name in scene.unseen:
            assert not change.any()
            assert scm.graph.children(variable.name)
        elif drawn[0].dtype == np.uint8:
            assert (change > 16).sum(axis=-1).min() >= pixels, variable.name
        else:
            assert change.max(axis=-1).min() > 0.1, variable.name


def test_the_bounds_can_be_drawn(name):
    data, simulator = simulated(name)
    bounded = {n: m.bounds for n, m in simulator.scm.mechanisms.items() if m.bounds}
    corners = np.random.default_rng(0).integers(2, size=(len(bounded), 8))
    do = {n: np.take(bounds, side) for (n, bounds), side in zip(bounded.items(), corners, strict=True)}
    observations, factors = simulator.counterfactual(np.arange(8), do)
    assert np.isfinite(factors).all()
    assert observations.shape[1:] == data.store.shape[1:]
    assert observations.reshape(8, -1).std(axis=1).min() > 0


@pytest.mark.parametrize(
    "settings",
    [
        {"design": "pairs", "observation_noise": 0.05},
        {"design": "environments", "mechanism_noise": 0.3},
        {"design": "environments", "intervention": "shift,noise", "changes": "all", "environments": 3},
    ],
    ids=["pairs", "do", "shift"],
)
def test_every_design_can_be_drawn_again(name, settings):
    data = generate(name, samples=16, **settings)
    observations, factors = simulator_for(data).counterfactual(np.arange(len(data)))
    np.testing.assert_array_equal(observations, data.observations())
    np.testing.assert_array_equal(factors, data.factors)
