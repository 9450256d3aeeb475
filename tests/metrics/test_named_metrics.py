"""Known answers for the metrics that are computed when named."""

from itertools import product

import numpy as np
import pytest
from sklearn.metrics import mutual_info_score

from crlkit import CrlkitError, score
from crlkit.metrics.grid_information import characteristic_matrix


@pytest.fixture
def grid():
    """Three exactly independent factors of four values each."""
    return np.array(list(product(range(4), repeat=3)) * 8, float)


def bare(factors, codes, metrics, **options):
    return score(factors, codes, metrics=metrics, context=False, **options)


def test_they_are_computed_only_when_named(pair):
    assert {key.partition("_")[0] for key in bare(*pair, None)} == {"mcc", "r2", "dci", "irs"}


def test_gaps_are_one_for_single_codes_and_zero_for_copies(grid):
    names = "mig,sap,modularity,factor_vae"
    assert dict(bare(grid, grid, names)) == pytest.approx(dict.fromkeys(names.split(","), 1))
    copied = bare(grid, np.c_[grid, grid], names)
    assert dict(copied) == pytest.approx({"mig": 0, "sap": 0, "modularity": 1, "factor_vae": 1})


def test_mig_is_the_share_of_the_entropy_that_only_the_best_code_holds(grid):
    halved = np.c_[grid, grid[:, 0] // 2]
    assert bare(grid, halved, "mig").metrics["mig"]["per_factor"]["factor.0"] == pytest.approx(0.5)


def test_a_code_of_two_factors_is_half_modular_among_three(grid):
    assert bare(grid, 4 * grid[:, 0] + grid[:, 1], "modularity")["modularity"] == pytest.approx(0.5)
    with pytest.raises(CrlkitError, match="at least two"):
        bare(grid[:, 0], grid, "modularity")


def test_one_code_names_one_factor_in_three(grid):
    assert bare(grid, grid[:, 0], "factor_vae")["factor_vae"] == pytest.approx(1 / 3)


def test_continuous_factors_are_binned_and_an_outlier_does_not_empty_the_bins(random):
    factors = random.uniform(size=(2000, 2))
    codes = factors + 0.05 * random.normal(size=(2000, 2))
    a, b, c = (np.digitize(x, np.histogram_bin_edges(x, 20)[1:-1]) for x in (factors[:, 0], *codes.T))
    expected = (mutual_info_score(a, b) - mutual_info_score(a, c)) / mutual_info_score(a, a)
    clean = bare(factors, codes, "mig")
    assert clean.metrics["mig"]["per_factor"]["factor.0"] == pytest.approx(expected)
    codes[0] = 1e6
    assert bare(factors, codes, "mig")["mig"] == pytest.approx(clean["mig"], abs=0.04)


def test_mic_follows_a_curve_that_mcc_misses(random):
    factors = random.uniform(-1, 1, (400, 2))
    scores = bare(factors, np.c_[random.normal(size=400), factors[:, ::-1] ** 2], "mcc,mic,tic")
    assert scores["mcc"] < 0.2 and scores["mic"] > 0.99 and 0.6 < scores["tic"] < 0.9
    assert scores.metrics["mic"]["matching"] == {"factor.0": "code.2", "factor.1": "code.1"}


def test_the_characteristic_matrix_is_minepys():
    """The values are those of minepy's C library, with alpha 0.6, c 15 and a normalised TIC."""
    random = np.random.RandomState(0)
    x, noise = random.uniform(size=500), random.normal(size=500)
    for first, second, expected in (
        (x, np.sin(9 * x) + 0.3 * noise, (0.812636, 0.477004)),
        ((6 * x).round(), (5 * x + noise).round(), (0.467460, 0.405747)),
    ):
        found = characteristic_matrix(first, second)
        assert (found.max(), found.mean()) == pytest.approx(expected, abs=1e-5)


def test_r2_diag_reads_whole_blocks_and_r2_sep_sees_a_leak(random):
    factors, noise = random.normal(size=(2, 600, 2))
    blocks = np.stack([factors + noise, factors - noise], 2)
    clean = score(factors, blocks[:, ::-1], metrics="r2_diag,r2_sep")
    assert clean["r2_diag"] > 0.99 and clean["r2_sep"] < 0.02 and clean.metrics["r2_diag"]["chance"] < 0.02
    assert clean.metrics["r2_diag"]["matching"] == {"factor.0": "block1", "factor.1": "block0"}
    blocks[:, 0] = np.c_[factors[:, 0], factors[:, 1] + noise[:, 0]]
    leaking = bare(factors, blocks, "r2_diag,r2_sep")
    assert leaking["r2_diag"] > 0.99 and leaking["r2_sep"] == pytest.approx(0.25, abs=0.04)
