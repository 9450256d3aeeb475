"""Collapsed models, and where a user's module runs."""

import pytest
import torch
from torch import nn

import crlkit
from crlkit.evaluation import encoders


@pytest.fixture(scope="module")
def data():
    return crlkit.generate("synthetic", samples=600, mixing="none")


@pytest.mark.parametrize(
    ("encoder", "words"),
    [
        (torch.zeros_like, "the same code"),
        (lambda x: x[:, :1] * torch.arange(1.0, 6), "follow one number"),
        (lambda x: torch.sin(1e4 * x), "tell nothing"),
    ],
)
def test_a_collapse_is_said_first(data, encoder, words):
    result = crlkit.evaluate(encoder, data, metrics="mcc,r2", context=False)
    assert words in result.to_dict()["collapse"] and result.collapse.startswith(repr(result)[:40])


def test_small_codes_are_no_collapse(data):
    assert crlkit.evaluate(lambda x: 1e-3 * x, data, metrics="mcc,r2", context=False).collapse is None


def test_a_decoder_that_ignores_its_codes_has_collapsed(data, monkeypatch):
    run = crlkit.train("beta-vae", data, steps=150, width=16, report=False)
    assert crlkit.evaluate(run, data, metrics="mcc", context=False).collapse is None
    decode = run.method.decode
    monkeypatch.setattr(run.method, "decode", lambda codes: decode(1e-3 * codes))
    assert "decoder draws the same" in crlkit.evaluate(run, data, metrics="mcc", context=False).collapse


class Net(nn.Linear):
    def __init__(self):
        super().__init__(5, 5)


def test_a_module_goes_to_the_device_that_was_asked_for(monkeypatch):
    monkeypatch.setattr(encoders, "choose_device", lambda name: torch.device("meta"))
    own = Net()
    assert encoders.resolve(Net).weight.is_meta and encoders.resolve(own, "cuda").weight.is_meta
    assert encoders.resolve(own.forward, "cuda").__self__.weight.is_meta
    assert encoders.resolve(own) is own and not own.weight.is_meta
