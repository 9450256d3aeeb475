"""Collapsed models, and where a user's module runs."""

import numpy as np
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
    decode = run.decode
    monkeypatch.setattr(run, "decode", lambda codes: decode(1e-3 * codes))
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


def test_copies_of_training_rows_are_left_out_and_counted(tmp_path):
    rng = np.random.default_rng(0)
    pictures, risk = rng.integers(256, size=(300, 8, 8), dtype=np.uint8), rng.normal(size=(300, 1))
    pictures[200:240], risk[200:240] = pictures[:40], risk[:40]
    np.savez(
        tmp_path / "d.npz", images=pictures, factors=risk, split=np.repeat(["train", "test"], [200, 100])
    )
    result = crlkit.evaluate(lambda x: x.mean((1, 2)), tmp_path / "d.npz", metrics="mcc", context=False)
    assert result.rows == 60 and any(warning.startswith("40 of 100") for warning in result.warnings)


def test_a_contact_sheet_replaces_only_an_earlier_one(tmp_path):
    scene, sheet = crlkit.generate("pendulum", samples=20, size=8), tmp_path / "sheet.png"
    for _ in range(2):
        crlkit.inspect(scene, sheet=sheet)
    sheet.write_bytes(b"my own picture")
    with pytest.raises(crlkit.CrlkitError, match="exists"):
        crlkit.inspect(scene, sheet=sheet)
    assert sheet.read_bytes() == b"my own picture"
