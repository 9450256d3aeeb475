"""What must hold for every discovered decoder."""

import pytest
import torch

from crlkit.core.errors import CrlkitError
from crlkit.nn.decoders import DECODERS
from crlkit.nn.seeding import seeded

SHAPES = {1: (5,), 3: (3, 12, 10)}
CASES = [(name, SHAPES[axes]) for name, decoder in DECODERS.all().items() for axes in decoder.axes]


def prepared(name, shape):
    """A decoder as training starts it, with codes and their observations."""
    with seeded(0):
        decoder, codes, observations = (
            DECODERS.get(name)(shape, 3, 16),
            torch.randn(8, 3),
            torch.rand(8, *shape),
        )
        with torch.no_grad():
            for module in decoder.modules():
                if hasattr(module, "fit_observations"):
                    module.fit_observations(observations.mean(0), observations.var(0))
            decoder.fit(codes, observations)
    return decoder, codes, observations


@pytest.mark.parametrize(("name", "shape"), CASES)
def test_its_loss_falls_and_its_weights_restore_it(name, shape):
    decoder, codes, observations = prepared(name, shape)
    optimizer, losses = torch.optim.Adam(decoder.parameters(), 1e-3), []
    for _ in range(4):
        with seeded(1):
            losses.append(decoder.loss(codes, observations))
        optimizer.zero_grad()
        losses[-1].backward()
        optimizer.step()
    assert losses[-1] < losses[0]
    restored, drawn = DECODERS.get(name)(shape, 3, 16), []
    restored.load_state_dict(decoder.state_dict())
    for one in (decoder, restored):
        with seeded(2), torch.no_grad():
            drawn.append(one.eval().decode(codes))
    assert drawn[0].shape == observations.shape
    torch.testing.assert_close(*drawn)


@pytest.mark.parametrize(("name", "shape"), CASES)
def test_an_observation_comes_back_from_its_codes_and_its_noise(name, shape):
    decoder, codes, observations = prepared(name, shape)
    with torch.no_grad():
        again = decoder.eval().decode(codes, decoder.abduct(codes, observations))
    torch.testing.assert_close(again, observations, atol=1 / 255, rtol=0)


@pytest.mark.parametrize("name", DECODERS.all())
def test_it_refuses_what_it_cannot_draw(name):
    for axes in SHAPES.keys() - DECODERS.get(name).axes:
        with pytest.raises(CrlkitError, match="cannot draw"):
            DECODERS.get(name)(SHAPES[axes], 3, 16)
