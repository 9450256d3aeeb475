import numpy as np
import pytest
from scipy import stats

from crlkit import generate
from crlkit.scenes.synthetic import Synthetic


def jacobians(scene, rows=200):
    """(rows, features, variables)."""
    values, view = scene.scm().sample(np.random.default_rng(0), rows), np.zeros(rows, int)
    slopes = [
        scene.render(values | {name: values[name] + 0.01}, view)
        - scene.render(values | {name: values[name] - 0.01}, view)
        for name in scene.names
    ]
    return np.stack(slopes, axis=-1) / 0.02


@pytest.mark.parametrize("mixing", ["network", "linear", "sparse"])
@pytest.mark.parametrize("variables", [1, 2, 3, 4, 7])
def test_the_mixing_never_folds(mixing, variables):
    jacobian = jacobians(Synthetic(variables=variables, mixing=mixing, structure_seed=variables))
    assert len(set(np.sign(np.linalg.det(jacobian)))) == 1
    assert np.linalg.svd(jacobian, compute_uv=False).min() > 0.02
    assert (jacobian.std(axis=0).max() < 1e-3) == (mixing == "linear")


@pytest.mark.parametrize("features", [5, 12])
def test_the_sparse_mixing_is_structurally_sparse(features):
    support = np.abs(jacobians(Synthetic(mixing="sparse", features=features))).max(axis=0) > 0
    assert (support.sum(axis=1) == 2).all()
    for source in range(5):
        assert np.flatnonzero(support[support[:, source]].all(axis=0)).tolist() == [source]


@pytest.mark.parametrize(("family", "kurtosis"), [("gaussian", 0), ("uniform", -1.2), ("laplace", 3)])
def test_variables_are_standardised_under_each_noise_family(family, kurtosis):
    data = generate("synthetic", variables=10, noise=family)
    assert len(data.graph.edges) == 12
    np.testing.assert_allclose(data.factors.mean(axis=0), 0, atol=0.05)
    np.testing.assert_allclose(data.factors.std(axis=0), 1, atol=0.05)
    assert stats.kurtosis(data.table.filter(like="noise/"), axis=None) == pytest.approx(kurtosis, abs=0.2)


def test_views_share_content_and_draw_their_own_style():
    data = generate("synthetic", samples=2000, design="views", cameras=2, mixing="none")
    first, second = data.observations().reshape(-1, 2, 8).transpose(1, 0, 2)
    np.testing.assert_array_equal(first[:, :5], second[:, :5])
    assert abs(np.corrcoef(first[:, 5:].ravel(), second[:, 5:].ravel())[0, 1]) < 0.06
    assert len(data.names) == 5


def test_the_seed_changes_the_samples_and_not_the_graph():
    first, second, other = (
        generate("synthetic", samples=9, **s) for s in ({}, {"seed": 1}, {"structure_seed": 1})
    )
    assert first.graph == second.graph != other.graph
    assert (first.factors != second.factors).all()
