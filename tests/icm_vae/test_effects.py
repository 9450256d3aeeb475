"""Effects that are small, coarse or categorical, and labels on unusual scales."""

import numpy as np
import pytest
import torch

import crlkit
from crlkit import Graph, Variable
from crlkit.methods.base import Task
from crlkit.methods.icm_vae import IcmVae
from crlkit.nn.blocks import Blocks
from crlkit.nn.determined import find_determined
from crlkit.nn.labels import LabelScale
from crlkit.nn.scm import parent_mask


def fitted(values):
    scale, labels = LabelScale([Variable("x")]), torch.tensor(values, dtype=torch.float64)[:, None]
    scale.fit(labels, labels.isfinite())
    return scale, labels


def test_a_dose_over_four_decades_gets_a_log_scale_and_stays_positive():
    scale, labels = fitted(np.logspace(0, 4, 200))
    torch.testing.assert_close(scale.read(scale(labels)), labels, rtol=1e-4, atol=0)
    low, middle, high = scale(torch.tensor([[10.0], [100], [1000]]).double())[:, 0]
    assert float(middle - low) == pytest.approx(float(high - middle), rel=0.01)
    assert scale.read(torch.tensor([[-50.0]])) > 0


@pytest.mark.parametrize(
    ("values", "lowest", "highest"),
    [(np.linspace(0, 1, 50), 0, 1), (np.linspace(0, 99.5, 50), 0, 100), (-np.linspace(0, 0.5, 50), None, 0)],
)
def test_readings_stay_within_the_support(values, lowest, highest):
    scale = fitted(values)[0]
    low, high = scale.read(torch.tensor([[-9.0], [9]]))[:, 0].tolist()
    assert scale.knee == 0 and high == highest and lowest in (None, low)


def test_counts_are_read_as_whole_numbers():
    scale = fitted(np.arange(7))[0]
    assert scale.read(scale(torch.tensor([[2.3], [4.8]]).double())).tolist() == [[2], [5]]


def test_a_sample_under_an_intervention_has_the_mechanisms_rate():
    variables = tuple(Variable(name, "categorical", ("no", "yes")) for name in "ab")
    task = Task((4,), 2, frozenset({"labels", "graph"}), variables, Graph.parse("a->b", "ab"))
    torch.manual_seed(0)
    model = IcmVae(task, IcmVae.Settings()).model.requires_grad_(False)
    # The last network gives b's logits. Its parent is "no" in nearly every row that is not set.
    model.scm.affine.networks[-1].bias[2:, 0] = torch.tensor([[0.99, 0.01], [0.7, 0.3]]).log()
    drawn = model.read_variables(model.sample_codes(torch.tensor([[1, torch.nan]]).double().expand(4000, 2)))
    assert drawn.mean(0).tolist() == pytest.approx([1, 0.3], abs=0.025)


@pytest.mark.parametrize(("noise", "expected"), [(0, [1]), (1, [])])
def test_an_effect_of_a_coarse_label_counts_as_determined(noise, expected):
    torch.manual_seed(0)
    cause = 3 * torch.rand(1500)
    codes = torch.stack([cause.floor(), cause + noise * torch.randn(1500)], 1)
    assert find_determined(Blocks([1, 1]), parent_mask(Graph.parse("a->b", "ab")), codes)[0] == expected


def test_a_small_effect_with_one_cause_can_be_set():
    place, length = np.random.default_rng(0).random((2, 500))
    pictures = np.zeros((500, 12, 12, 1))
    reach = 1.5 + 2 * length[:, None] - np.abs(np.arange(12) - 4 - 3 * place[:, None])
    pictures[:, 6:], pictures[:, :2, 10:] = reach.clip(0, 1)[:, None, :, None], length[:, None, None, None]
    pictures = np.rint(255 * pictures).astype(np.uint8)
    labels = {"variables": "place,length,glow", "graph": "length->glow"}
    data = crlkit.load_data((pictures, np.c_[place, length, length]), **labels)
    run = crlkit.train("icm-vae", data, steps=400, width=64, report=False)
    dim = pictures[length < 0.2]
    edited = run.counterfactual(dim, {"glow": 0.9})
    assert edited[:, :2, 10:].mean() / 255 == pytest.approx(0.9, abs=0.1)
    assert np.abs(edited[:, 2:] / 255 - dim[:, 2:] / 255).mean() < 0.01
    read = run.read_variables(edited)
    assert read["glow"].mean() > 0.75 and read["length"].mean() < 0.25
