"""What every video scene promises, and the physics of each."""

from functools import cache

import numpy as np
import pytest

from crlkit import generate
from crlkit.data.designs.base import take
from crlkit.data.simulation import simulator_for
from crlkit.scenes.base import SCENES
from crlkit.scenes.collision import RADIUS
from crlkit.scenes.traffic import CAR_LENGTH, LAP
from crlkit.scm.model import Intervention

VIDEO = [name for name, scene in SCENES.all().items() if scene.default_design == "sequences"]
every_scene = pytest.mark.parametrize("name", VIDEO)
CLIPS, FRAMES = 200, 24
CLIP, TIME = np.divmod(np.arange(CLIPS * FRAMES), FRAMES)


@cache
def simulated(name, **settings):
    scene = SCENES.get(name)(**settings)
    scm = scene.causal_model()
    noise = scm.clip_noise(np.random.default_rng(0), CLIPS, FRAMES)
    return scene, scm, noise, scm.roll_out(noise, CLIP, TIME)


def by_clip(values):
    return {name: column.reshape(CLIPS, FRAMES) for name, column in values.items()}


@every_scene
def test_only_per_frame_variables_change_within_a_clip(name):
    _, scm, _, values = simulated(name)
    for variable in scm.variables:
        assert np.diff(by_clip(values)[variable.name]).any() == variable.per_frame
        assert values[variable.name].std() > 0
        scm.mechanism(variable.name).check(values[variable.name])


@every_scene
def test_an_intervention_reaches_its_children_and_nothing_that_the_graph_rules_out(name):
    _, scm, noise, values = simulated(name)
    for target in scm.graph.names:
        value = np.where(TIME >= 3, np.roll(values[target], FRAMES), np.nan)
        after = scm.roll_out(noise, CLIP, TIME, {target: Intervention(value)})
        changed = {other for other in scm.graph.names if (after[other] != values[other]).any()}
        reachable = {target}
        for _ in scm.graph.names:
            reachable |= {edge.child for edge in scm.graph.edges if edge.parent in reachable}
        assert {edge.child for edge in scm.graph.edges if edge.parent == target} <= changed <= reachable
        assert all((after[other] == values[other])[TIME < 3].all() for other in values)


@every_scene
def test_without_process_noise_a_clip_follows_from_its_start(name):
    _, scm, noise, values = simulated(name, process_noise=0)
    fresh = scm.clip_noise(np.random.default_rng(1), CLIPS, FRAMES)
    redrawn = {key: (fresh if m.variable.per_frame else noise)[key] for key, m in scm.mechanisms.items()}
    np.testing.assert_equal(scm.roll_out(redrawn, CLIP, TIME), values)


@every_scene
def test_each_variable_is_visible_from_every_camera_or_declared_unseen(name):
    scene, scm, _, values = simulated(name)
    view = np.arange(3 * scene.views) % scene.views
    base = take(values, 25 * np.arange(len(view)))
    for variable in scm.variables:
        levels = (
            np.arange(len(variable.categories))
            if variable.categories
            else np.quantile(values[variable.name], [0.1, 0.9])
        )
        drawn = [scene.render(base | {variable.name: np.full(len(view), level)}, view) for level in levels]
        change = np.abs(np.diff(np.array(drawn, float), axis=0)).reshape(len(levels) - 1, 3, scene.views, -1)
        if variable.name in scene.unseen:
            assert not change.any()
        else:
            # One part may hide another in some frames.
            assert np.median((change > 16).sum(axis=-1), axis=1).min() >= 8, variable.name


@every_scene
@pytest.mark.parametrize(
    "settings",
    [
        {"frames": 4, "cameras": 2, "intervention_rate": 0.2, "segments": 2, "observation_noise": 0.05},
        {"frames": 4, "view": "random", "mechanism_noise": 0.1},
        {"design": "pairs"},
    ],
    ids=["history", "noisy", "first frames"],
)
def test_stored_rows_can_be_drawn_again_in_any_order(name, settings):
    data = generate(name, samples=16, size=32, **settings)
    rows = np.random.default_rng(0).permutation(len(data))
    observations, factors = simulator_for(data).counterfactual(rows)
    np.testing.assert_array_equal(observations, data.observations(rows))
    np.testing.assert_array_equal(factors, data.factors[rows])


def test_a_falling_object_accelerates_by_gravity_between_bounces():
    scene, _, _, values = simulated("falling", process_noise=0)
    clips = by_clip(values)
    acceleration = np.diff(clips["z"], 2) / scene.step**2
    np.testing.assert_allclose(np.median(acceleration, axis=1), -clips["gravity"][:, 0])


def test_a_speed_is_the_change_of_position_between_two_frames():
    scene, _, _, values = simulated("projectile", process_noise=0)
    clips = by_clip(values)
    for name in ("x", "y", "z", "pitch", "yaw"):
        np.testing.assert_allclose(
            np.diff(clips[name]) / scene.step, clips[f"{name}_speed"][:, 1:], atol=1e-9
        )


def test_a_collision_keeps_momentum_and_loses_a_little_energy():
    _, scm, noise, _ = simulated("collision", process_noise=0)
    clips = by_clip(scm.roll_out(noise, CLIP, TIME, {"friction": Intervention(0.0)}))
    place, velocity = (
        [clips[f"x{n}{part}"] + 1j * clips[f"y{n}{part}"] for n in (1, 2)] for part in ("", "_speed")
    )
    momentum = clips["mass1"] * velocity[0] + clips["mass2"] * velocity[1]
    energy = clips["mass1"] * np.abs(velocity[0]) ** 2 + clips["mass2"] * np.abs(velocity[1]) ** 2
    far_from_walls = (np.maximum(*np.abs(place)) < 0.7)[:, :-1]
    hits = far_from_walls & (np.abs(np.diff(velocity[0])) > 0.1)
    assert hits.sum() > CLIPS / 3
    np.testing.assert_allclose(np.diff(momentum)[hits], 0, atol=1e-9)
    assert (np.diff(energy)[hits] < 0).all()
    assert np.quantile(np.abs(place[0] - place[1]), 0.01) > 1.9 * RADIUS


def test_cars_keep_their_distance_and_stop_at_red():
    clips = by_clip(simulated("traffic")[3])
    for car in (1, 2, 3):
        place = clips[f"position{car}"]
        assert ((clips[f"position{car % 3 + 1}"] - place) % LAP).min() > CAR_LENGTH
        line = LAP - CAR_LENGTH / 2 + 1e-6
        crosses = (place[:, :-1] <= line) & ((place[:, 1:] > line) | (np.diff(place) < 0))
        assert set(clips["signal"][:, :-1][crosses]) == {0, 1}
