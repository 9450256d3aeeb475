import numpy as np
import pytest
import torch
from torch.nn import functional

from crlkit.core.graph import Graph
from crlkit.core.variables import Variable
from crlkit.methods.base import METHODS, Batch, Task
from crlkit.methods.sufficient_change import DomainFlow
from crlkit.nn.contrast import info_nce
from crlkit.nn.unmixing import Unmixing

VARIABLES = (
    Variable("a"),
    Variable("kind", "categorical", ("x", "y", "z")),
    Variable("b"),
    Variable("turn", "circular"),
)
GRAPH = Graph.parse("b->kind, kind->a", [variable.name for variable in VARIABLES])


def disturbed(module, size=0.2):
    torch.manual_seed(0)
    for parameter in module.parameters():
        parameter.data += size * torch.randn_like(parameter)
    return module.requires_grad_(False)


def labelled(name):
    method = METHODS.get(name)
    task = Task((6,), len(VARIABLES), frozenset({"labels"}), VARIABLES, GRAPH)
    return disturbed(method(task, method.Settings()))


@pytest.mark.parametrize("size", [1, 2, 5])
def test_unmixing_inverts_and_knows_its_volume(size):
    unmixing, values = disturbed(Unmixing(size, 4)).double(), torch.randn(3, size).double()
    codes, log_det = unmixing(values)
    assert torch.allclose(unmixing.inverse(codes), values)
    jacobian = torch.autograd.functional.jacobian(lambda row: unmixing(row[None])[0][0], values[0])
    assert torch.allclose(jacobian.slogdet().logabsdet, log_det[0])


def test_the_domain_prior_is_a_density():
    prior, axis = disturbed(DomainFlow(2, 2, slice(1, 2)), 0.4), torch.linspace(-12, 12, 400)
    grid = torch.cartesian_prod(axis, axis)
    mass = prior(grid, torch.ones(len(grid), dtype=torch.long)).exp().sum() * (axis[1] - axis[0]) ** 2
    assert float(mass) == pytest.approx(1, abs=0.01)


def test_info_nce_of_two_views_is_the_cross_entropy_of_simclr():
    similarity = torch.randn(8, 8, generator=torch.Generator().manual_seed(0))
    expected = functional.cross_entropy(similarity.clone().fill_diagonal_(-torch.inf), torch.arange(8) ^ 1)
    assert torch.allclose(info_nce(similarity, 2), expected)


@pytest.mark.parametrize("name", ["supervised", "ivae", "causal-vae", "scm-vae"])
def test_an_unknown_label_has_no_effect(name):
    method, observations = labelled(name), torch.randn(8, 6)
    known = torch.rand(8, 4) < 0.5

    def loss(filler):
        torch.manual_seed(0)
        labels = torch.where(known, 1.0, filler).double()
        return sum(method.loss(Batch(observations, labels, known), torch.ones(())).values())

    assert loss(0.0) == loss(2.0)


def test_an_intervention_sets_its_target_and_moves_descendants_only():
    method, codes = labelled("scm-vae").model, torch.randn(64, 11)
    values = torch.full((64, 4), torch.nan, dtype=torch.float64)
    assert torch.equal(method.intervene(codes, values), codes)

    values[:, 2] = 3
    after = method.intervene(codes, values)
    assert np.allclose(method.read_variables(after)[:, 2], 3, atol=1e-5)
    assert (after != codes).any(0).tolist() == [True] * 5 + [False] * 6
    assert torch.equal(after[:, 1:4].sort().values, torch.tensor([0.0, 0, 1]).expand(64, 3))
    traversed = method.intervene(codes, values, propagate=False)
    assert (traversed != codes).any(0).nonzero().tolist() == [[4]]


@pytest.mark.parametrize(
    ("name", "settings", "available", "expected"),
    [
        ("ivae", {}, {"labels", "order", "environment"}, "environment"),
        ("ivae", {}, {"labels", "order"}, "order"),
        ("ivae", {}, {"labels", "views"}, "labels"),
        ("ivae", {"auxiliary": "time"}, {"environment"}, "order"),
        ("sufficient-change", {}, {"labels", "views"}, "views"),
        ("sufficient-change", {}, {"labels"}, "environment"),
    ],
)
def test_the_choice_of_signal(name, settings, available, expected):
    method = METHODS.get(name)
    assert method.signals(method.Settings.parse(settings), frozenset(available)) == {expected}
