import pytest
import torch

from crlkit.methods.idol import sparsest_basis
from crlkit.nn.transitions import TransitionPrior


def random_prior(instantaneous):
    torch.manual_seed(0)
    prior = TransitionPrior(3, 2, 16, instantaneous).double()
    with torch.no_grad():
        prior.networks[-1].weight.mul_(3)
    return prior, torch.randn(4, 3, 3, dtype=torch.double)


@pytest.mark.parametrize("instantaneous", [False, True])
@pytest.mark.parametrize("coordinate", range(3))
def test_each_conditional_is_monotone_and_integrates_to_one(instantaneous, coordinate):
    prior, windows = random_prior(instantaneous)
    grid = torch.linspace(-6, 6, 4001, dtype=torch.double).sinh()
    swept = windows[:1].repeat(len(grid), 1, 1)
    swept[:, -1, coordinate] = grid
    assert (prior(swept)[0][:, coordinate].diff() > 0).all()
    density = prior.log_prob(swept)[:, coordinate].exp()
    assert torch.trapezoid(density, grid).item() == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize("instantaneous", [False, True])
def test_the_slope_and_the_jacobian_agree_with_autograd(instantaneous):
    prior, windows = random_prior(instantaneous)
    expected = torch.autograd.functional.jacobian(lambda w: prior(w)[0].sum(0), windows)
    torch.testing.assert_close(prior.jacobian(windows), expected)
    present = expected[:, :, -1].transpose(0, 1)
    torch.testing.assert_close(prior(windows)[1].exp(), present.diagonal(dim1=1, dim2=2))
    assert not present.triu(1).any()
    assert present.tril(-1).any() == instantaneous


def test_the_sparsest_basis_undoes_a_mixing_of_a_sparse_jacobian():
    torch.manual_seed(0)
    sparse = torch.stack([torch.randn(3, 50, 3), torch.ones(3, 50, 3)], 2) * torch.eye(3)[:, None, None]
    basis = torch.tensor([[1, 0, 0.5], [-0.8, 1, 0], [0, 0, 1]])
    found = sparsest_basis(sparse @ basis.inverse(), torch.ones(3, 1, 2, 3))
    torch.testing.assert_close(found.float(), basis, atol=0.01, rtol=0)
