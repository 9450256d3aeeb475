import numpy as np
import pytest

from crlkit import generate
from crlkit.data.designs.environments import Environments
from crlkit.data.designs.pairs import Pairs
from crlkit.data.simulation import simulator_for
from crlkit.scenes.circuit import Circuit
from crlkit.scenes.figure import Figure

CHAIN = {"variables": 3, "graph": "z1->z2, z2->z3", "mechanisms": "linear"}


def targets(data):
    return data.table[[f"target/{name}" for name in data.names]].to_numpy()


def by_environment(data):
    return [data.factors[data.table["environment"] == e] for e in range(data.table["environment"].max() + 1)]


def test_views_share_their_variables_and_their_split_but_not_their_picture():
    data = generate("spring", samples=40, design="views", size=16)
    assert data.table["view"].tolist() == [0, 1, 2, 3] * 10
    assert (data.table.groupby("instance")[["split", "factor/l"]].nunique() == 1).all(axis=None)
    assert len({picture.tobytes() for picture in data.observations()}) == 40


def test_a_pair_differs_in_its_target_and_the_targets_descendants():
    data = generate("synthetic", samples=600, design="pairs", **CHAIN)
    hit = targets(data)
    assert not hit[0::2].any()
    assert (hit[1::2].sum(axis=1) == 1).all()
    np.testing.assert_array_equal(data.factors[0::2] != data.factors[1::2], hit[1::2].cumsum(axis=1))


def test_a_pair_never_sets_a_category_to_itself():
    scm = Figure().scm()
    draw = Pairs(targets=("room",)).draw(Figure(), scm, np.random.default_rng(0), 400)
    room = scm.evaluate(draw.noise, draw.interventions)["room"]
    assert (room[0::2] != room[1::2]).all()


def test_each_environment_cuts_one_variable_from_its_parents():
    data = generate("synthetic", samples=12000, design="environments", **CHAIN)
    np.testing.assert_array_equal(targets(data), np.eye(4, 3, -1)[data.table["environment"]])
    observational, _, second, _ = by_environment(data)
    assert np.corrcoef(observational.T)[0, 1] ** 2 == pytest.approx(0.5, abs=0.04)
    assert abs(np.corrcoef(second.T)[0, 1]) < 0.06
    assert abs(second[:, 0].mean()) < 0.06 < 1 < abs(second[:, 1].mean())
    assert abs(second[:, 2].mean()) > 0.7


def test_do_on_all_variables_leaves_them_independent():
    parts = by_environment(generate("synthetic", design="environments", changes="all", **CHAIN))
    for changed in parts[1:]:
        np.testing.assert_allclose(np.corrcoef(changed.T), np.eye(3), atol=0.08)


def test_shift_and_noise_keep_the_parents():
    shifted = by_environment(generate("synthetic", design="environments", intervention="shift", **CHAIN))
    assert abs(shifted[2][:, 1].mean()) > 1
    np.testing.assert_allclose(np.cov(shifted[2].T), np.cov(shifted[0].T), atol=0.1)
    rescaled = by_environment(generate("synthetic", design="environments", intervention="noise", **CHAIN))
    assert abs(rescaled[1][:, 0].mean()) < 0.05
    assert rescaled[1][:, 0].std() < 0.6


def test_changing_all_gives_the_variability_that_ivae_assumes():
    settings = {"graph": "none", "changes": "all", "intervention": "shift,noise"}
    parts = by_environment(generate("synthetic", design="environments", **settings))
    natural = np.array([[*(z.mean(axis=0) / z.var(axis=0)), *(1 / z.var(axis=0))] for z in parts])
    assert natural.shape == (11, 10)
    assert np.linalg.svd(natural[1:] - natural[0], compute_uv=False).min() > 0.03


def test_bounded_variables_move_and_stay_inside_their_bounds():
    scm = Circuit().scm()
    draw = Environments().draw(Circuit(), scm, np.random.default_rng(0), 10000)
    values, environment = scm.evaluate(draw.noise, draw.interventions), draw.index["environment"]
    for number, (name, column) in enumerate(values.items(), 1):
        usual = column[environment == 0]
        assert abs(column[environment == number].mean() - usual.mean()) > 0.7 * usual.std(), name
        assert 0 <= column.min() <= column.max() <= 1


def test_do_samples_an_intervened_world():
    data = generate("spring", samples=8, size=8, do={"m": "50"})
    np.testing.assert_allclose(data.table["factor/l"], 9.81 * 50 / data.table["factor/k"])
    assert targets(data).tolist() == [[False, False, True, False, False]] * 8


def test_a_counterfactual_keeps_the_rows_own_intervention():
    data = generate("synthetic", samples=40, design="environments", **CHAIN)
    _, factors = simulator_for(data).counterfactual(np.arange(40), {"z1": np.linspace(-1, 1, 40)})
    np.testing.assert_array_equal(factors[:, 0], np.linspace(-1, 1, 40))
    np.testing.assert_array_equal(factors[:, 1] == data.factors[:, 1], targets(data)[:, 1])
