"""What every discovered metric must do. A new one is tested here without being named."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crlkit import score
from crlkit.metrics.base import METRICS
from crlkit.metrics.results import Scores

NAMES = sorted(METRICS.all())


@pytest.mark.parametrize("metric", NAMES)
def test_perfect_codes_beat_noise_mixtures_and_dead_codes(metric, random):
    """Only the order is asked for: on few rows, a sound estimate of information stays well below 1."""
    factors, sign = random.uniform(size=(400, 3)), 1 if METRICS.get(metric).higher_is_better else -1
    perfect = score(factors, -3 * factors[:, ::-1], metrics=metric)
    noise = score(factors, random.uniform(size=(400, 3)), metrics=metric)
    mixed = score(factors, factors @ (np.ones((3, 3)) + 0.2 * np.eye(3)), metrics=metric, context=False)
    dead = score(factors, np.ones((400, 2)), metrics=metric)
    for key, entry in perfect.metrics.items():
        leads = [sign * (entry["value"] - other[key]) for other in (noise, mixed, dead)]
        assert max(leads[:2]) > 0.2 and min(leads) > -0.02
        assert entry["ceiling"] == pytest.approx(entry["value"], abs=0.01)
        assert entry["interval"][0] <= entry["value"] <= entry["interval"][1]
        assert noise.metrics[key]["chance"] == pytest.approx(noise[key], abs=0.15)
    assert not perfect.at_chance
    assert noise.at_chance == dead.at_chance == (list(perfect) if sign > 0 else [])
    for scores in (perfect, dead):
        assert Scores.from_dict(json.loads(json.dumps(scores.to_dict(), allow_nan=False))) == scores


@pytest.mark.parametrize("metric", NAMES)
@settings(max_examples=5, deadline=None, derandomize=True, database=None)
@given(seed=st.integers(0, 10**6), width=st.integers(1, 5))
def test_order_sign_and_scale_of_codes_and_order_of_rows_do_not_matter(metric, seed, width):
    random = np.random.default_rng(seed)
    factors = random.normal(size=(120, 3))
    codes = np.tanh(factors @ random.normal(size=(3, width))) + 0.1 * random.normal(size=(120, width))
    # IRS weighs codes by their spread, so only a common scale leaves it alone.
    scales = random.choice([-1, 1], width) * 10 ** random.uniform(
        -3, 3, width if METRICS.get(metric).ignores_scales else 1
    )
    rows = random.permutation(120)
    changed = (codes * scales + 5)[rows][:, random.permutation(width)]
    before = score(factors, codes, metrics=metric, context=False)
    after = score(factors[rows, ::-1], changed, metrics=metric, context=False)
    assert dict(after) == pytest.approx(dict(before), abs=1e-6)


@pytest.mark.parametrize("metric", NAMES)
def test_categories_angles_and_empty_cells_are_scored(metric, random):
    factors = np.c_[random.integers(4, size=300), random.uniform(0, 360, 300), random.normal(size=300)]
    codes = np.c_[np.array([2, 0, 3, 1])[factors[:, 0].astype(int)], factors[:, 1:]]
    factors[:60, 0] = factors[200:, 2] = np.nan
    options = {"categorical": [0], "circular": ["1:360"], "metrics": metric, "context": False}
    perfect, noise = (score(factors, given, **options) for given in (codes, random.permutation(codes)))
    for key, value in perfect.items():
        assert value > noise[key] + 0.2 if METRICS.get(metric).higher_is_better else value < 0.05


@pytest.mark.parametrize("metric", NAMES)
def test_eight_groups_give_an_interval_near_the_value(metric, random):
    """One factor is a class of the group, so some sets of groups hold only one class."""
    groups = np.arange(320) // 40
    factors = np.c_[groups % 4 == 0, random.uniform(size=(320, 2))]
    codes = factors + 0.01 * random.normal(size=(320, 3))
    for entry in score(factors, codes, groups=groups, categorical=[0], metrics=metric).metrics.values():
        low, high = entry["interval"]
        assert entry["value"] - 0.15 < low <= entry["value"] <= high < entry["value"] + 0.15
