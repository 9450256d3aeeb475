from dataclasses import replace

import numpy as np
import pytest
import torch

import crlkit
from crlkit import SCM, Mechanism, Scene, Variable
from crlkit.methods.base import Batch, Task
from crlkit.methods.icm_vae import IcmVae
from crlkit.nn.decoders import build_decoder
from crlkit.nn.published import DenseDecoder, dense_encoder
from crlkit.scm.model import choice, normal, uniform


class Plants(Scene):
    """Known mechanisms, listed effects first, and observed together with a nuisance."""

    name = "plants"

    def scm(self):
        return SCM(
            [
                Mechanism(
                    Variable("height"),
                    ("water", "soil"),
                    lambda e, w, s: 100 + 2 * w + 10 * s + e,
                    normal(0, 2),
                ),
                Mechanism(Variable("water"), noise=uniform(0, 10)),
                Mechanism(Variable("soil", "categorical", ("sand", "clay", "loam")), noise=choice(3)),
                Mechanism(Variable("pot"), noise=normal(), labelled=False),
            ]
        )

    def render(self, values, view):
        return np.column_stack(list(values.values())).astype(np.float32)


@pytest.fixture(scope="module")
def plants():
    data = crlkit.generate(Plants, samples=3000)
    return crlkit.train("icm-vae", data, steps=700, width=32, batch_size=64), data.split("test")


def test_counterfactuals_follow_the_true_mechanism(plants):
    run, test = plants
    height, water, soil, pot = test.observations().T
    edited = run.counterfactual(test, {"water": 8, "soil": "sand"})
    truth = np.column_stack([height + 2 * (8 - water) - 10 * soil, 0 * water + 8, 0 * soil, pot])
    assert (np.abs(edited - truth).mean(0) / test.observations().std(0) < 0.1).all()


def test_an_intervention_changes_descendants_only_and_a_traversal_not_even_those(plants):
    run, test = plants
    before = run.read_variables(test)
    after, traversed = (run.read_variables(test, {"soil": "loam"}, propagate=flag) for flag in (True, False))
    assert set(after["soil"]) == {"loam"} and after["water"].equals(before["water"])
    assert (after["height"] - before["height"])[before["soil"] == "sand"].mean() == pytest.approx(20, abs=1.5)
    assert np.abs(traversed["height"] - before["height"]).max() < 0.5


def test_samples_follow_the_learned_model(plants):
    height, water, soil = plants[0].sample(4000).factors.T
    assert np.std(height - 2 * water - 10 * soil) == pytest.approx(2, abs=0.5)
    assert np.quantile(water, [0.1, 0.9]) == pytest.approx([1, 9], abs=0.4)
    assert np.bincount(soil.astype(int)) / 4000 == pytest.approx([1 / 3] * 3, abs=0.06)
    assert plants[0].sample(2000, {"water": 10}).factors[:, 0].mean() == pytest.approx(130, abs=1.5)


def test_counterfactual_scores_tell_a_good_model_from_doing_nothing(plants):
    figures = plants[0].scores["counterfactuals"]["variables"]
    assert figures["water"]["error"] < 0.05 < figures["water"]["error_of_mean_image"]
    assert figures["water"]["effectiveness"] < figures["water"]["effectiveness_unchanged"] / 3
    assert figures["height"]["mechanism_error"] < 0.1


def test_a_wrong_graph_shows_in_the_mechanism_error():
    data = crlkit.generate(Plants, samples=1500)
    scores = crlkit.train("icm-vae", data, graph="water->height", steps=200, width=32).scores
    assert scores["metrics"]["mcc"]["value"] > 0.9
    assert scores["counterfactuals"]["variables"]["height"]["mechanism_error"] > 0.5


@pytest.mark.parametrize(("method", "variable_dim"), [("icm-vae", 1), ("icm-vae", 4), ("scm-vae", 1)])
def test_pendulum_shadows_follow_their_own_variables(method, variable_dim):
    run = crlkit.train(method, "pendulum", size=48, samples=3000, steps=900, variable_dim=variable_dim)
    figures = run.scores["counterfactuals"]["variables"]
    assert run.scores["metrics"]["mcc"]["value"] > 0.995
    assert max(figures[name]["error"] for name in ("angle", "light")) < 0.08
    assert max(figures[name]["error"] for name in ("shadow_length", "shadow_position")) < 0.5


def test_shadows_follow_their_own_variables_with_few_labels():
    run = crlkit.train("icm-vae", "pendulum", size=48, samples=3000, label_fraction=0.03)
    figures = run.scores["counterfactuals"]["variables"]
    assert max(figures[name]["error"] for name in ("shadow_length", "shadow_position")) < 0.5


@pytest.mark.parametrize("preset", ["paper", "paper-circuit"])
def test_presets_take_steps(preset):
    run = crlkit.train(
        "icm-vae", "pendulum", size=16, samples=60, preset=preset, steps=3, batch_size=8, report=False
    )
    assert run.code_names[:5] == ["angle.0", "angle.1", "angle.2", "angle.3", "light.0"]
    errors = run.history["validation/reconstruction"]
    assert errors.iloc[-1] < errors.iloc[0]
    assert run.counterfactual(np.zeros((2, 16, 16, 3), np.uint8), {"angle": 5}).shape == (2, 16, 16, 3)


def pendulum_task(shape):
    scm = crlkit.load_data("pendulum", samples=20, size=16)
    return Task(shape, 4, frozenset({"labels", "graph"}), scm.variables, scm.graph)


def test_the_paper_preset_has_the_published_size():
    with torch.device("meta"):
        networks = dense_encoder((4, 96, 96), 32), DenseDecoder((4, 96, 96), [4] * 4)
    assert sum(p.numel() for network in networks for p in network.parameters()) == pytest.approx(
        186e6, rel=0.005
    )


def test_unknown_labels_do_not_reach_the_loss():
    method = IcmVae(pendulum_task((3, 16, 16)), IcmVae.Settings())
    batch = Batch(torch.rand(8, 3, 16, 16), torch.rand(8, 4, dtype=torch.float64), torch.rand(8, 4) < 0.5)
    losses = []
    for labels in (batch.labels, torch.where(batch.known, batch.labels, 99)):
        torch.manual_seed(0)
        losses.append(method.loss(replace(batch, labels=labels), torch.ones(())))
    assert losses[0] == losses[1]


@pytest.mark.parametrize("shape", [(1, 5, 7), (3, 33, 101), (4, 130, 9), (3, 200, 260)])
def test_any_picture_size(shape):
    method = IcmVae(pendulum_task(shape), IcmVae.Settings()).eval().model
    assert method.decode(method.encode(torch.rand(2, *shape))).shape == (2, *shape)


def test_the_sampled_patch_error_is_unbiased():
    torch.manual_seed(0)
    pictures, codes = torch.rand(4, 3, 80, 96) * torch.linspace(0, 1, 96), torch.randn(4, 2)
    decoder = build_decoder((3, 80, 96), 2, 16).requires_grad_(False)
    decoder.fit_observations(pictures.mean(0), pictures.var(0))
    exact = (decoder.eval()(codes) - pictures).square().sum().item() / 4
    assert decoder.error(codes, pictures).item() == pytest.approx(exact, rel=1e-4)
    assert np.mean([decoder.train().error(codes, pictures) for _ in range(200)]) == pytest.approx(
        exact, rel=0.02
    )
