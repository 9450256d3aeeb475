"""The published programs' values, and the same protocols written plainly with scikit-learn."""

import json

import numpy as np
import pytest
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LinearRegression
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.svm import LinearSVC

from crlkit import CrlkitError, score
from crlkit.metrics.protocols.linear_svm import classify

CASES = ["pendulum-entangled", "pendulum-clean", "nonlinear-mixture", "overcomplete", "noise"]


@pytest.mark.parametrize("name", CASES)
def test_published_values(shared, name):
    folder = shared / "metric-cases"
    expected = json.loads((folder / "expected.json").read_text())[name]
    factors, codes = (np.load(folder / f"{name}.{side}.npy") for side in ("factors", "codes"))
    tolerances = {
        "causalverse": {"mcc": 1e-3 if codes.shape[1] > factors.shape[1] else 1e-4, "r2": 0.002},
        "causalverse-video": {"mcc": 1e-6},
        "icm-vae": {"dci_disentanglement": 0.01, "dci_completeness": 0.03, "irs": 1e-6},
    }
    for protocol, allowed in tolerances.items():
        scores = score(factors, codes, protocol=protocol, context=False)
        for key, value in expected[protocol].items():
            assert scores[key] == pytest.approx(value, abs=allowed[key]), (protocol, key)
    default = score(factors, codes, context=False)
    assert default["irs"] == pytest.approx(expected["irs-20-equal-width-bins"]["irs"], abs=1e-6)
    assert default["r2"] > expected["causalverse"]["r2"] - 0.005
    assert default["dci_disentanglement"] == pytest.approx(
        expected["icm-vae"]["dci_disentanglement"], abs=0.02
    )


def test_causalverse_r2_is_the_kernel_ridge_search(pair):
    y, x = (StandardScaler().fit(side[:100]).transform(side) for side in pair)
    grid = {"alpha": [1, 0.1, 0.01, 0.001], "gamma": np.logspace(-2, 2, 4)}
    model = GridSearchCV(KernelRidge(kernel="rbf"), grid, cv=3).fit(x[:100], y[:100])
    scores = score(*pair, protocol="causalverse", context=False)
    assert scores["r2"] == pytest.approx(model.score(x[100:], y[100:]), abs=1e-6)


def test_video_protocol_reuses_codes_and_flattens_r2(pair):
    factors, codes = pair
    best = np.sort(abs(np.corrcoef(factors.T, codes[:, 0])[:3, 3]))
    scores = score(factors, codes[:, 0], protocol="causalverse-video", top=2, context=False)
    assert scores["mcc"] == pytest.approx(best[1:].mean())
    x, new_x, y, new_y = train_test_split(codes[:, :1], factors, test_size=0.2, random_state=42)
    scaler = MinMaxScaler().fit(y)
    predicted = LinearRegression().fit(x, scaler.transform(y)).predict(new_x)
    assert scores["r2"] == pytest.approx(r2_score(scaler.transform(new_y).ravel(), predicted.ravel()))


def test_icm_vae_importances_are_scikit_learns(pair):
    factors, codes = pair
    expected = [
        GradientBoostingRegressor(random_state=0).fit(codes, y).feature_importances_ for y in factors.T
    ]
    result = score(*pair, protocol="icm-vae", context=False).metrics["dci_disentanglement"]
    np.testing.assert_allclose(result["matrix"]["values"], expected, atol=0.01)


@pytest.mark.parametrize(
    "protocol", ["default", "causalverse", "causalverse-video", "icm-vae", "disentanglement-lib"]
)
def test_results_record_protocol_and_seed_and_have_context(pair, protocol):
    stored = score(pair[0][:80, :2], pair[1][:80], protocol=protocol, seed=7).to_dict()
    assert (stored["protocol"], stored["seed"]) == (protocol, 7)
    assert all(entry["protocol"] == protocol and entry["interval"] for entry in stored["metrics"].values())


def test_a_metric_that_the_protocol_lacks_is_marked_as_default(pair):
    scores = score(*pair, protocol="icm-vae", metrics="mcc,irs", context=False)
    assert {key: entry["protocol"] for key, entry in scores.metrics.items()} == {
        "mcc": "default",
        "irs": "icm-vae",
    }


def test_causalverse_refuses_fewer_codes_than_factors(pair):
    with pytest.raises(CrlkitError, match="fewer codes"):
        score(pair[0], pair[1][:, :2], protocol="causalverse", metrics="mcc")


def test_disentanglement_lib_values():
    """The expected values come from that library's code, as benchmarks/library_scores.py calls it."""
    random = np.random.RandomState(0)
    classes = np.stack([random.randint(count, size=600) for count in (2, 3, 5)], 1)
    codes = classes @ (np.eye(3, 4) + 0.5 * random.normal(size=(3, 4))) + 0.3 * random.normal(size=(600, 4))
    codes[:, 3] *= 0.001
    continuous = classes + 0.2 * random.normal(size=classes.shape)
    options = {"protocol": "disentanglement-lib", "context": False}
    for factors, exact, votes in (
        (classes, [0.37514614, 0.93818315, 0.60594459, 0.275], 0.9998),
        (continuous, [0.10852893, 0.81481125, 0.65310978, 0.33340835], 0.9862),
    ):
        *values, accuracy = score(
            factors, codes, metrics="mig,modularity,irs,sap,factor_vae", **options
        ).values()
        assert values == pytest.approx(exact, abs=1e-7) and accuracy == pytest.approx(votes, abs=0.01)
    dci = score(classes, codes, metrics="dci", **options)
    assert list(dci.values()) == pytest.approx([0.4720, 0.4852, 0.9433], abs=0.015)


@pytest.mark.parametrize("classes, scale, offset", [(2, 1, 0), (3, -20, 5), (12, 0.3, -1), (5, 0, 2)])
def test_the_linear_svm_is_scikit_learns(random, classes, scale, offset):
    labels = np.minimum(*random.integers(classes, size=(2, 900)))
    x = scale * (labels + 0.5 * random.normal(size=900)) + offset
    model = LinearSVC(C=0.01, class_weight="balanced", tol=1e-10).fit(x[:, None], labels)
    assert (classify(x, labels[None], x)[0] == model.predict(x[:, None])).mean() > 0.995
