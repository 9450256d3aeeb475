import pytest
import torch
from torch import nn

from crlkit.training.optimizers import Muon


def exact_update(gradient):
    """Newton-Schulz is a polynomial of each singular value."""
    left, values, right = torch.linalg.svd(gradient.double().flatten(1), full_matrices=False)
    values = values / values.norm()
    for _ in range(4):
        values = 3.4445 * values - 4.7750 * values**3 + 2.0315 * values**5
    return (left * values @ right * max(1, len(left) / right.shape[1]) ** 0.5).view(gradient.shape)


@pytest.mark.parametrize("rank", [1, 5, 32])
@pytest.mark.parametrize("scale", [1e-8, 1, 1e8])
def test_muon_moves_each_weight_by_its_own_orthogonalised_gradient(rank, scale):
    torch.manual_seed(rank)
    shapes = [(32, 900), (32, 32), (96, 32), (24, 40), (32, 8, 3, 3), (64, 3, 3, 3)]
    weights = [torch.zeros(shape) for shape in shapes]
    weights[4:] = [weight.to(memory_format=torch.channels_last) for weight in weights[4:]]
    weights, expected = [nn.Parameter(weight) for weight in weights], []
    for weight in weights:
        gradient = scale * torch.randn(len(weight), rank) @ torch.randn(rank, weight[0].numel())
        weight.grad = torch.empty_like(weight).copy_(gradient.view(weight.shape))
        expected.append(-0.1 * exact_update(weight.grad.contiguous()))
    Muon(weights, 0.1).step()
    for weight, change in zip(weights, expected, strict=True):
        assert (weight - change).norm() < 1e-3 * change.norm()


def test_muon_leaves_weights_with_no_gradient():
    idle, unused = nn.Parameter(torch.ones(32, 64)), nn.Parameter(torch.ones(32, 64))
    idle.grad = torch.zeros_like(idle)
    Muon([idle, unused], 0.1).step()
    assert (idle == 1).all() and (unused == 1).all()
