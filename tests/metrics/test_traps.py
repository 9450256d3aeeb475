"""Inputs on which scorers are commonly wrong in silence."""

import numpy as np
import pandas as pd
import pytest

from crlkit import CrlkitError, Variable, score
from crlkit.metrics.diagnostics import factor_warnings


def warned(scores, text):
    return any(text in warning for warning in scores.warnings)


def test_unbinned_irs_calls_noise_perfect(random):
    factors, noise = random.normal(size=(2, 2000, 4))
    binned = score(factors, noise, metrics="irs").metrics["irs"]
    assert binned["value"] < 0.5 and binned["chance"] == pytest.approx(binned["value"], abs=0.05)
    published = score(factors, noise, metrics="irs", protocol="icm-vae", context=False)
    assert published["irs"] == pytest.approx(1) and warned(published, "one row")


def test_mcc_shows_what_noise_and_mixtures_would_score(random):
    factors = random.normal(size=(500, 5))
    few, many = (score(factors, random.normal(size=(500, m)), metrics="mcc").metrics["mcc"] for m in (5, 64))
    assert many["chance"] == pytest.approx(np.sqrt(2 * np.log(64) / 500), abs=0.02)
    assert many["value"] == pytest.approx(many["chance"], abs=0.03)
    assert 0.5 < few["mixed"] < 0.7 and many["mixed"] > 0.85


def test_chance_and_intervals_move_whole_episodes(random):
    factors, codes = random.normal(size=(2, 20, 64, 4)).cumsum(2)
    episodes = score(factors, codes, metrics="mcc,r2")
    frames = score(factors.reshape(-1, 4), codes.reshape(-1, 4), metrics="mcc,r2")
    grouped, loose = episodes.metrics["mcc"], frames.metrics["mcc"]
    assert loose["chance"] < 0.06 and warned(frames, "--groups")
    assert grouped["chance"] == pytest.approx(grouped["value"], abs=0.1) and grouped["chance"] > 0.2
    assert np.ptp(grouped["interval"]) > 3 * np.ptp(loose["interval"])
    assert episodes["r2"] < 0.1 < 0.4 < frames["r2"]


def test_constant_duplicated_and_determined_factors_are_named(random):
    a, b, free = random.uniform(-1, 1, (3, 400))
    table = pd.DataFrame(
        {"a": a, "b": b, "free": free, "fixed": 3.0, "copy": 2 - 3 * a, "shadow": a**2 + b**2}
    )
    scores = score(table, np.c_[a, b, free, np.zeros(400)], metrics="mcc")
    assert [factor["name"] for factor in scores.factors] == ["a", "b", "free", "copy", "shadow"]
    for text in ("left out: fixed", "copy duplicates a", "shadow can be computed", "Dead codes"):
        assert warned(scores, text), text


def test_diagnostics_see_relabelled_categories_and_spare_merely_related_factors(random):
    labels, cause = random.integers(4, size=300), random.normal(size=300)
    variables = [Variable(name, "categorical", tuple("wxyz")) for name in "ab"] + [
        Variable("c"),
        Variable("d"),
    ]
    factors = np.c_[labels, np.array([2, 0, 3, 1])[labels], cause, cause + 0.5 * random.normal(size=300)]
    assert [warning.split(".")[0] for warning in factor_warnings(factors, variables)] == ["b duplicates a"]


@pytest.mark.parametrize("declared", [True, False])
def test_views_of_an_instance_stay_on_one_side(random, declared):
    factors, codes = (random.normal(size=(60, width)).repeat(4, 0) for width in (2, 6))
    groups = np.arange(240) // 4 if declared else None
    scores = score(factors, codes + 0.01 * random.normal(size=(240, 6)), groups=groups, context=False)
    assert scores.groups == 60 and scores["r2"] < 0.1 and scores["dci_informativeness"] < 0.2


def test_sorted_files_score_like_shuffled_ones(pair):
    ordered = [side[np.argsort(pair[0][:, 0])] for side in pair]
    assert dict(score(*ordered, context=False)) == pytest.approx(dict(score(*pair, context=False)))
    assert warned(score(*ordered, protocol="causalverse", context=False), "sorted or grouped by factor.0")
    assert not score(*pair, protocol="causalverse", context=False).warnings


@pytest.mark.parametrize(
    "change, message",
    [
        (lambda f, c: (f, c.T), "codes look transposed"),
        (lambda f, c: (f.T, c), "factors look transposed"),
        (lambda f, c: (f.T, c.T), "look transposed"),
        (lambda f, c: (f.T, f.T), "look transposed"),
        (lambda f, c: (f, c[:-1]), r"\(200, 3\) and the codes \(199, 4\)"),
        (lambda f, c: (f, np.where(c > 0.9, np.nan, c)), "NaN or infinite"),
        (lambda f, c: (f, np.where(c > 0.9, np.inf, c)), "NaN or infinite"),
        (lambda f, c: (np.where(f > 2, np.inf, f), c), "infinite"),
        (lambda f, c: (f[:4], c[:4]), "at least 5 rows"),
        (lambda f, c: (f[:0], c[:0]), "shape"),
        (lambda f, c: (f * 0, c), "constant"),
        (lambda f, c: (f, c * 1j), "real numbers"),
    ],
)
def test_bad_arrays_are_refused_by_name(pair, change, message):
    with pytest.raises(CrlkitError, match=message):
        score(*change(*pair))


@pytest.mark.parametrize(
    "change, tolerance",
    [
        (lambda x: x + 10, 1e-6),
        (lambda x: x + 1e9, 5e-3),
        (lambda x: x * 1e-7, 1e-6),
        (lambda x: x * 1e-200, 1e-6),
        (lambda x: x * 1e200, 1e-6),
    ],
)
def test_offsets_and_scales_change_nothing(pair, change, tolerance):
    expected = dict(score(*pair, context=False))
    assert dict(score(*map(change, pair), context=False)) == pytest.approx(expected, abs=tolerance)


def test_half_precision_is_computed_in_full(pair):
    halves = [(300 * side).astype(np.float16) for side in pair]
    assert score(*halves, context=False) == score(*(side.astype(float) for side in halves), context=False)


@pytest.mark.parametrize("rows", [5, 9, 10, 13, 21])
def test_a_handful_of_rows_gives_finite_values_and_a_warning(pair, rows):
    factors = np.c_[pair[0], np.arange(200) % 3, np.arange(200) == 0][:rows]
    scores = score(factors, pair[1][:rows], categorical=[3, 4], circular=[1])
    assert np.isfinite(list(scores.values())).all() and warned(scores, "too few")
    assert ("r2" in scores) == (rows >= 10) != warned(scores, "r2 was left out")


def test_one_factor_and_one_code(pair):
    scores = score(pair[0][:, 0], pair[1][:, 0])
    assert scores["mcc"] == pytest.approx(np.corrcoef(pair[0][:, 0], pair[1][:, 0])[0, 1])
    assert warned(scores, "With one factor") and warned(scores, "With one code")


def test_integers_are_continuous_unless_declared(random):
    labels = random.integers(1000, size=800)
    assert score(labels, labels / 7, context=False)["dci_informativeness"] > 0.99
    with pytest.raises(CrlkitError, match="limit is 256"):
        score(labels, labels / 7, categorical=[0])


def test_a_factor_with_empty_cells_is_scored_on_its_known_rows(pair):
    factors, codes = pair
    factors[:50, 1] = np.nan
    scores = score(factors, codes)
    assert [factor["rows"] for factor in scores.factors] == [200, 150, 200] and warned(
        scores, "factor.1 (150)"
    )
    expected = np.corrcoef(factors[50:, 1], codes[50:, 1])[0, 1]
    assert scores.metrics["mcc"]["per_factor"]["factor.1"] == pytest.approx(expected)
    assert scores.metrics["r2"]["per_factor"]["factor.1"] > 0.7


def test_informativeness_is_a_held_out_r2_in_every_protocol(pair):
    for protocol in ("default", "icm-vae"):
        assert 0.7 < score(*pair, metrics="dci", protocol=protocol, context=False)["dci_informativeness"] < 1
