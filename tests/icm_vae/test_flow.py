import math

import pytest
import torch

from crlkit import Graph, Variable
from crlkit.nn.labels import LabelScale
from crlkit.nn.patch_inputs import choose_parts
from crlkit.nn.scm import LatentScm

GRAPH = Graph.parse("b->c, c->a, d->a", "abcd")


def random_flow(variables, variable_dim=1, spline=False):
    torch.manual_seed(0)
    codec = LabelScale(variables, variable_dim)
    flow = LatentScm(codec.blocks, GRAPH, "spline" if spline else "affine").double().requires_grad_(False)
    for parameter in flow.parameters():
        parameter.normal_(std=0.15)
    return flow, codec


@pytest.mark.parametrize("spline", [False, True])
@pytest.mark.parametrize("variable_dim", [1, 3])
def test_inverse_and_log_determinant_agree_with_autograd(variable_dim, spline):
    flow, codec = random_flow([Variable(name) for name in "abcd"], variable_dim, spline)
    noise = torch.randn(5, codec.size, dtype=torch.float64)
    recovered, log_slope = flow.inverse(flow(noise))
    torch.testing.assert_close(recovered, noise)
    jacobian = torch.autograd.functional.jacobian(lambda row: flow(row[None])[0], noise[0])
    torch.testing.assert_close(jacobian.slogdet()[1], -log_slope[0].sum())
    for cause, cause_block in zip("abcd", codec.blocks.slices, strict=True):
        for effect, block in zip("abcd", codec.blocks.slices, strict=True):
            assert bool(jacobian[block, cause_block].any()) == (effect in {cause, *GRAPH.descendants(cause)})


def test_recovered_noise_gives_the_same_categories():
    flow, codec = random_flow(
        [Variable("a"), Variable("b"), Variable("c", "categorical", tuple("xyz")), Variable("d")]
    )
    labels = torch.randn(50, 4, dtype=torch.float64)
    labels[:, 2] = torch.arange(50) % 3
    codes = codec(labels).double()
    torch.testing.assert_close(flow(flow.inverse(codes)[0]), codes)


def test_labels_come_back_in_their_own_units():
    variables = [
        Variable("time"),
        Variable("hue", "circular", period=360),
        Variable("hat", "categorical", ("no", "yes")),
    ]
    labels = torch.tensor([[1e9 + 1, 350, 1], [1e9 + 3, 10, 0], [0, 180, 1]], dtype=torch.float64)
    codec = LabelScale(variables, 2)
    codec.fit(labels, labels != 0)
    assert codec(labels)[0].tolist() == pytest.approx(
        [-1, -1, math.cos(math.radians(10)), -math.sin(math.radians(10)), 0, 1]
    )
    torch.testing.assert_close(codec.read(codec(labels))[:2], labels[:2], atol=1e-3, rtol=0)
    assert codec.code_names(7) == ["time.0", "time.1", "hue.0", "hue.1", "hat.0", "hat.1", "style.0"]


def test_each_patch_is_given_the_variables_that_it_shows():
    torch.manual_seed(0)
    a, b = torch.rand(2, 1500) * 2 - 1
    total = a + b
    shown = [a, b, total, torch.stack([a, total], 1), torch.zeros(1500)]
    patches = torch.stack([(4 * values.view(1500, -1)).sin().expand(-1, 2) for values in shown], 1)
    graph = Graph.parse("a->total, b->total", ["a", "b", "total"])
    codes = torch.stack([a, b, total, torch.zeros(1500)], 1)
    visible, part = choose_parts(graph, LabelScale([*map(Variable, graph.names)]), codes, patches, 16)
    causes, with_effect = [True, True, False, True], [True, False, True, True]
    assert visible[part].tolist() == [causes, causes, with_effect, with_effect, causes]
