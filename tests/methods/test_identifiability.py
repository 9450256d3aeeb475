"""Each method is right under its assumptions, and only then: benchmarks/identifiability.py in small."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import crlkit
from crlkit.data.simulation import simulator_for
from crlkit.methods.base import Batch

SMALL = {"report": False, "threads": 1, "width": 64, "steps": 600, "batch_size": 64}
SHIFTING = {"graph": "none", "design": "environments", "changes": "all", "intervention": "shift,noise"}


def synthetic(**settings):
    return crlkit.generate("synthetic", **{"variables": 3, "samples": 8000} | settings)


def scored(run, data, metric="mcc", variables=slice(3), style=False):
    rows = data.split("validation")
    codes = run.encode(rows)[:, [name.startswith("style.") == style for name in run.code_names]]
    return crlkit.score(rows.factors[:, variables], codes, metrics=[metric], context=False)[metric]


def trained_score(method, data, metric="mcc", **settings):
    return scored(crlkit.train(method, data, **SMALL | settings), data, metric)


@pytest.mark.parametrize("beta", [1, 4])
def test_beta_vae_reaches_the_rate_and_distortion_of_a_gaussian_source(beta):
    data = synthetic(mechanisms="linear", mixing="linear", dependence=0.9)
    run = crlkit.train("beta-vae", data, beta=beta, signal_to_noise=30, **SMALL)
    observations = data.observations()
    torch.manual_seed(0)
    terms = run.method.loss(Batch(torch.from_numpy(observations)), torch.ones(()))

    # Reverse water-filling: each principal direction is coded down to a variance of β·σ², or not at all.
    variances, noise = np.linalg.eigvalsh(np.corrcoef(observations.T)), 3 / 30
    distortions = np.minimum(variances, beta * noise)
    reconstruction, divergence = (
        distortions.sum() / (2 * noise),
        beta / 2 * np.log(variances / distortions).sum(),
    )
    assert float(terms["reconstruction"]) == pytest.approx(reconstruction, rel=0.1)
    assert float(terms["divergence"]) == pytest.approx(divergence, rel=0.1)
    assert float(sum(terms.values())) == pytest.approx(reconstruction + divergence, rel=0.03)


@pytest.mark.parametrize("method", ["supervised", "causal-vae", "scm-vae"])
def test_labels_identify_what_the_observations_determine(method):
    assert trained_score(method, synthetic(), label_fraction=0.1) > 0.95
    assert trained_score(method, synthetic(observation_noise=1.5), steps=200) < 0.75


def test_causal_vae_finds_which_variables_are_linked():
    run = crlkit.train("causal-vae", synthetic(graph="z1->z2", dependence=0.8), **SMALL | {"steps": 1})
    # Its search can end with the edge reversed.
    assert [set(edge) for edge in run.method.graph.to_list()] == [{"z1", "z2"}]


def test_scm_vae_counterfactuals_follow_the_true_mechanism():
    data = synthetic(graph="z1->z2", dependence=0.8)
    run, rows = crlkit.train("scm-vae", data, **SMALL), data.split("validation")
    truth = simulator_for(rows).counterfactual(np.arange(len(rows)), {"z1": 1.0})[1]
    found = run.read_variables(rows, {"z1": 1.0}).to_numpy()
    assert np.abs(found - truth).mean(0).max() < 0.15
    assert np.abs(rows.factors - truth)[:, 1].mean() > 0.5


def test_ivae_needs_enough_environments():
    assert trained_score("ivae", synthetic(**SHIFTING)) > 0.9
    assert trained_score("ivae", synthetic(**SHIFTING | {"targets": "z1", "environments": 2})) < 0.87


def test_ivae_takes_time_as_its_auxiliary_variable(tmp_path):
    data = synthetic(**SHIFTING)
    clip = np.arange(len(data)) // 7
    table = data.table.rename(columns={"environment": "time"})
    clips = replace(
        data, table=table.assign(instance=clip, split=np.array(["validation", *["train"] * 4])[clip % 5])
    )
    run = crlkit.train("ivae", clips, out=tmp_path / "run", **SMALL)
    assert run.method.task.signals == {"order"}
    assert scored(run, clips) > 0.9


def test_sufficient_change_finds_each_changing_variable_and_the_rest_as_a_block():
    def scores(targets):
        data = synthetic(**SHIFTING, variables=4, targets=targets, environments=9)
        run = crlkit.train("sufficient-change", data, codes=2, style_dim=2, **SMALL)
        return scored(run, data, "mcc", slice(2)), scored(run, data, "r2", slice(2, 4), style=True)

    changing, unchanging = scores("z1,z2")
    assert changing > 0.9
    assert unchanging > 0.9
    assert scores("z1")[0] < changing - 0.04


def test_mechanism_sparsity_needs_a_sparse_mixing():
    def score(mixing):
        # A shorter run does not always find the axes.
        data = crlkit.generate("synthetic", graph="none", mixing=mixing, features=10)
        run = crlkit.train("mechanism-sparsity", data, report=False, threads=1)
        return scored(run, data, variables=slice(5))

    assert score("sparse") > 0.9
    assert score("network") < 0.87


@pytest.mark.parametrize("method", ["multiview", "contrastive"])
def test_views_identify_the_shared_block_if_the_codes_can_hold_it(method):
    settings = {"codes": 3, "batch_size": 32, "steps": 1000}
    assert trained_score(method, synthetic(design="views"), "r2", **settings) > 0.95
    assert (
        trained_score(method, synthetic(design="views", variables=8), "r2", **settings | {"steps": 400})
        < 0.75
    )


def test_environments_identify_each_variable_in_pictures():
    data = crlkit.generate("refraction", size=32, design="environments", changes="all", environments=41)
    run = crlkit.train("sufficient-change", data, steps=1200, refit_steps=500, threads=1, report=False)
    assert scored(run, data) > 0.95
