import shutil

import numpy as np
import pytest
import torch
from torch import nn

import crlkit

TINY = {"size": 32, "samples": 80, "steps": 3, "batch_size": 8}


@pytest.fixture
def pretrained(tmp_path):
    from transformers import ResNetConfig, ResNetModel

    torch.manual_seed(0)
    ResNetModel(ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1])).save_pretrained(
        tmp_path / "resnet"
    )
    (tmp_path / "resnet/preprocessor_config.json").write_text(
        '{"image_mean": [0.4, 0.5, 0.6], "image_std": [0.2, 0.2, 0.3]}'
    )
    return tmp_path / "resnet"


@pytest.mark.parametrize("frozen", [False, True])
def test_a_run_keeps_its_backbone(pretrained, frozen, tmp_path):
    run = crlkit.train(
        "icm-vae", "pendulum", out=tmp_path / "run", backbone=str(pretrained), freeze_backbone=frozen, **TINY
    )
    pictures = np.random.default_rng(0).integers(256, size=(3, 32, 32, 3), dtype=np.uint8)
    assert run.method.task.shape == ((16,) if frozen else (3, 32, 32))
    shutil.rmtree(pretrained)
    np.testing.assert_array_equal(crlkit.load_run(tmp_path / "run").encode(pictures), run.encode(pictures))


def test_the_papers_networks_refuse_a_backbone(pretrained):
    with pytest.raises(crlkit.CrlkitError, match="take no backbone"):
        crlkit.train("icm-vae", "pendulum", preset="paper", backbone=str(pretrained), **TINY)


def test_a_pretrained_model_is_scored_by_name(pretrained, cli):
    scores = cli("evaluate", pretrained, "pendulum", "--size", 32, "--samples", 200, "--json").json
    assert len(scores["codes"]) == 16 and scores["metrics"]["mcc"]["value"] > 0


def test_a_users_network_is_copied_and_not_trained_in_place(tmp_path):
    network = nn.Sequential(nn.Flatten(), nn.Linear(3 * 32 * 32, 8))
    before = network[1].weight.clone()
    run = crlkit.train("supervised", "pendulum", out=tmp_path, backbone=network, **TINY)
    assert torch.equal(network[1].weight, before) and not torch.equal(
        run.method.encoder.backbone[1].weight, before
    )
    pictures = torch.rand(2, 3, 32, 32)
    np.testing.assert_array_equal(
        crlkit.load_run(tmp_path, backbone=network).encode(pictures), run.encode(pictures)
    )


def test_any_callable_is_scored_on_floats_with_channels_first():
    data = crlkit.generate("synthetic", samples=500, mixing="none")
    assert crlkit.evaluate(lambda vectors: -3 * vectors.flip(1), data, metrics=["mcc"])[
        "mcc"
    ] == pytest.approx(1)
    seen, network = [], nn.Sequential(nn.Flatten(), nn.Dropout(), nn.Linear(3 * 32 * 32, 4)).double()
    network.register_forward_pre_hook(lambda module, inputs: seen.append((module.training, inputs[0])))
    crlkit.evaluate(network, "pendulum", size=32, samples=80, context=False)
    training, pictures = seen[0]
    assert not training and network.training
    assert pictures.shape[1:] == (3, 32, 32) and pictures.max() == 1 and pictures.min() >= 0
