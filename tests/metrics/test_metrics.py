"""Known answers and invariances."""

import json

import numpy as np
import pytest
from scipy.stats import wasserstein_distance
from sklearn.ensemble import GradientBoostingClassifier, GradientBoostingRegressor

from crlkit import score
from crlkit.metrics.base import Estimate, Metric
from crlkit.metrics.boosting import Booster
from crlkit.metrics.mechanism import mechanism_error
from crlkit.metrics.regression import ModelSelection
from crlkit.metrics.results import Scores


@pytest.mark.parametrize("metric", ["mcc", "r2", "dci", "irs"])
def test_each_default_metric_tells_perfect_codes_from_noise_and_survives_dead_ones(metric, random):
    factors = random.uniform(size=(400, 3))
    perfect = score(factors, -3 * factors[:, ::-1], metrics=metric)
    noise = score(factors, random.uniform(size=(400, 3)), metrics=metric, context=False)
    dead = score(factors, np.ones((400, 2)), metrics=metric)
    for key, entry in perfect.metrics.items():
        assert entry["value"] > 0.9 and noise[key] < 0.2 and entry["chance"] < 0.2
        assert entry["ceiling"] == pytest.approx(entry["value"], abs=1e-3)
        assert entry["interval"][0] <= entry["value"] <= entry["interval"][1]
        assert len(entry["per_factor"]) == 3
        assert dead[key] == pytest.approx(0, abs=0.02)
    for scores in (perfect, dead):
        assert Scores.from_dict(json.loads(json.dumps(scores.to_dict(), allow_nan=False))) == scores


def test_mcc_matches_one_to_one_and_names_the_chosen_codes(random):
    a, b, c, d = random.normal(size=(4, 2000))
    scores = score(np.c_[a, b], np.c_[c, a + b, d, -a], metrics="mcc", variables=["a", "b"])
    assert scores.matching == {"a": "code.3", "b": "code.1"}
    assert scores.metrics["mcc"]["overcomplete"]
    assert scores["mcc"] == pytest.approx((1 + np.corrcoef(b, a + b)[0, 1]) / 2)
    assert score(np.c_[a, b], a, metrics="mcc")["mcc"] == pytest.approx(0.5)


def test_spearman_forgives_a_warp_and_cross_fitting_removes_luck(random):
    factors = random.normal(size=(300, 5))
    warped = score(factors, np.exp(2 * factors), metrics="mcc").metrics["mcc"]
    assert warped["value"] < 0.7 and warped["spearman"] == pytest.approx(1)
    noise = score(factors, random.normal(size=(300, 200)), metrics="mcc").metrics["mcc"]
    assert noise["value"] > 0.14 and abs(noise["cross_fitted"]) < 0.06


def test_r2_is_the_explained_share_of_variance(random):
    codes = random.uniform(-1, 1, (3000, 2))
    signal = np.cos(6 * codes[:, 0]) * np.cos(3 * codes[:, 1])
    factor = signal / signal.std() + 0.5 * random.normal(size=3000)
    result = score(factor, codes, metrics="r2", context=False).metrics["r2"]
    assert result["value"] == pytest.approx(1 / 1.25, abs=0.02) and abs(result["linear"]) < 0.02


def test_r2_reads_codes_with_heavy_tails(random):
    factors = random.normal(size=(600, 3))
    assert score(factors, np.exp(2 * factors), metrics="r2", context=False)["r2"] > 0.98


def test_a_fold_has_no_say_in_its_own_predictions(random):
    codes, folds = random.uniform(-2, 2, (500, 2)), np.arange(500) // 100
    truth = np.sin(3 * codes[:, :1]) + 0.3 * random.normal(size=(500, 1))
    spoiled = np.r_[50 * random.normal(size=(100, 1)), truth[100:]]
    first, second = (
        ModelSelection(codes, [y], [False], folds).run(np.random.default_rng(1))[1][0]
        for y in (truth, spoiled)
    )
    np.testing.assert_allclose(first[:100], second[:100], atol=1e-5)


def test_blocks_credit_a_factor_that_is_spread_over_several_codes(random):
    factors, noise = random.normal(size=(2, 500, 2))
    blocks = np.stack([factors + noise, factors - noise], 2)
    results = score(factors, blocks[:, ::-1], context=False).metrics
    assert results["mcc"]["value"] < 0.8 and results["mcc"]["blocks"]["value"] == pytest.approx(1)
    np.testing.assert_allclose(results["r2"]["blocks"]["matrix"]["values"], [[0, 1], [1, 0]], atol=0.05)
    assert results["dci_completeness"]["value"] < 0.6 < 0.9 < results["dci_completeness"]["blocks"]["value"]


def test_names_form_blocks_and_style_is_left_out(pair):
    factors, codes = pair
    scores = score(
        factors, codes, code_names=["a.0", "code.0", "a.1", "style.0"], metrics="mcc", context=False
    )
    assert scores.codes == ["a.0", "code.0", "a.1"]
    assert scores.metrics["mcc"]["blocks"]["matrix"]["columns"] == ["a", "code.0"]


def test_categories_have_no_order(random):
    labels, other = random.integers(12, size=600), random.normal(size=600)
    codes = np.c_[random.permutation(12)[labels] + 0.01 * random.normal(size=600), other]
    scores = score(np.c_[10 * labels, other], codes, categorical=[0], context=False)
    assert min(scores.values()) > 0.9 and scores["r2"] > 0.999 and scores["mcc"] > 0.999


def test_always_guessing_the_commonest_class_scores_zero(random):
    scores = score(random.uniform(size=600) < 0.1, random.normal(size=600), categorical=[0], context=False)
    assert scores["r2"] == pytest.approx(0, abs=0.05)


def test_angles_have_no_origin(random):
    degrees = random.uniform(-180, 180, 600)
    turned, wave = (100 - degrees) % 360, np.radians(degrees + 30)
    for codes in (turned, np.c_[np.sin(wave), np.cos(wave)]):
        scores = score(degrees, codes, circular=["0:360"], metrics="mcc,r2")
        assert scores["mcc"] == pytest.approx(1) and scores["r2"] > 0.999
        assert min(scores.metrics["mcc"][key] for key in ("cross_fitted", "spearman")) > 0.95


def test_intervals_cover_the_true_value():
    covered = []
    for random in map(np.random.default_rng, range(40)):
        factors = random.normal(size=(60, 1)).repeat(3, 0)
        codes = factors + random.normal(size=(60, 1)).repeat(3, 0)
        low, high = score(factors, codes, groups=np.arange(180) // 3, metrics="mcc").metrics["mcc"][
            "interval"
        ]
        covered.append(low < 0.5**0.5 < high)
        assert high - low < 0.55
    assert np.mean(covered) >= 0.85


def test_a_users_metric_gets_context_too(pair):
    class FirstColumns(Metric):
        name, summary = "first", "Correlation of the first columns."

        def measure(self, problem):
            return {"first": Estimate(np.corrcoef(problem.factors[:, 0], problem.codes[:, 0])[0, 1])}

    entry = score(*pair, metrics=[FirstColumns]).metrics["first"]
    assert abs(entry["chance"]) < 0.2 < entry["interval"][0] and entry["ceiling"] == pytest.approx(1)


def test_long_inputs_are_subsampled_openly(random):
    factors = random.normal(size=(60_000, 1))
    scores = score(factors, factors, metrics="mcc,irs", context=False)
    assert (scores.metrics["mcc"]["rows"], scores.metrics["irs"]["rows"]) == (60_000, 50_000)
    assert scores.warnings == ["irs used a seeded subsample of 50,000 of the 60,000 rows."]


@pytest.mark.parametrize("true, other", [([4, 8**0.5], [20**0.5, 2]), ([2, 3], [5**0.5, 8**0.5])])
def test_equal_marginals_hide_different_mechanisms(random, true, other):
    parents = random.normal(size=(1500, 2))
    first, again, second = (
        (parents @ w)[:, None] + random.normal(size=(1500, 600)) for w in (true, true, other)
    )
    assert first.std() == pytest.approx(second.std(), rel=0.02)
    # Normal laws of one variance are as far apart as their means, which differ by a normal variable.
    expected = np.linalg.norm(np.subtract(true, other)) * np.sqrt(2 / np.pi)
    assert mechanism_error(first, second) == pytest.approx(expected, abs=0.03)
    assert mechanism_error(first, again) < 0.08


def test_mechanism_error_for_unequal_draws_points_and_circles(random):
    first, second = random.normal(size=(1, 7)), random.normal(size=(1, 12))
    assert mechanism_error(first, second) == pytest.approx(wasserstein_distance(first[0], second[0]))
    assert mechanism_error([[1], [2]], [[1], [5]]) == pytest.approx(1.5)
    assert mechanism_error([[355]], [[5]], period=360) == pytest.approx(10)


def test_coarse_trees_serve_only_the_interval_of_wide_inputs(pair, monkeypatch):
    exact = score(*pair, metrics="dci").metrics
    monkeypatch.setattr("crlkit.metrics.dci.WIDE", 1)
    for key, coarse in score(*pair, metrics="dci").metrics.items():
        assert coarse | {"interval": None} == exact[key] | {"interval": None}
        assert np.ptp(coarse["interval"]) == pytest.approx(np.ptp(exact[key]["interval"]), rel=0.5)


@pytest.mark.parametrize("classes", [0, 2, 4])
def test_boosting_is_scikit_learns(random, classes):
    codes = random.normal(size=(300, 3))
    truth = np.sin(codes[:, 0]) + 0.5 * codes[:, 1] + 0.2 * random.normal(size=300)
    booster = Booster(codes[:200], codes[200:])
    if classes:
        truth = truth.argsort().argsort() * classes // 300
        found = booster.classify(np.eye(classes)[truth[:200]].T)
        model = GradientBoostingClassifier(random_state=0).fit(codes[:200], truth[:200])
        assert (found.predicted.argmax(0) == model.predict(codes[200:])).mean() > 0.9
    else:
        found = booster.regress(truth[None, :200])
        model = GradientBoostingRegressor(random_state=0).fit(codes[:200], truth[:200])
        assert np.corrcoef(found.predicted[0], model.predict(codes[200:]))[0, 1] > 0.995
    np.testing.assert_allclose(found.gains.sum(0) / found.gains.sum(), model.feature_importances_, atol=0.01)


def test_held_out_intervals_cover_with_eight_groups():
    groups, entries = np.arange(160) // 20, []
    for random in map(np.random.default_rng, range(30)):
        factors = random.normal(size=(160, 1))
        codes = factors + 0.1 * (random.normal(size=(160, 1)) + random.normal(size=(8, 1))[groups])
        entries.append(score(factors, codes, groups=groups, metrics="r2").metrics["r2"])
    low, high = np.transpose([entry["interval"] for entry in entries])
    assert ((low < 1 / 1.02) & (high > 1 / 1.02)).mean() >= 0.85 and low.min() > 0.85


def test_no_module_of_metrics_imports_itself_through_others():
    graph = pytest.importorskip("grimp").build_graph("crlkit", cache_dir=None)
    for module in graph.find_descendants("crlkit.metrics"):
        imported = graph.find_modules_directly_imported_by(module)
        assert not any(graph.chain_exists(other, module) for other in imported), module
