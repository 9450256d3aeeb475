import torch
from torch.nn import functional

from crlkit.nn.discriminants import discriminants


def test_the_direction_that_tells_the_groups_beats_stronger_ones():
    torch.manual_seed(0)
    group = torch.arange(3000) % 3
    features = 7 + torch.randn(3000, 4) * torch.tensor([3, 1, 0.3, 0.1])
    features[:, 2] += 2 * group
    weight, bias = discriminants(features, group, 2)
    codes = features @ weight.T + bias
    torch.testing.assert_close(codes.mean(0), torch.zeros(2), atol=1e-3, rtol=0)
    torch.testing.assert_close(codes.std(0), torch.ones(2), atol=1e-3, rtol=0)
    # The groups differ in one way only, so the second code is the strongest direction that is left.
    assert functional.normalize(weight).abs()[[0, 1], [2, 0]].min() > 0.99
