"""Pictures that hold more than their labels say."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import crlkit
from crlkit import Graph
from crlkit.methods.parts.detours import Detours
from crlkit.nn.blocks import Blocks
from crlkit.nn.decoders.flow import FlowDecoder
from crlkit.nn.levels import Levels
from crlkit.nn.refitting import minimise
from crlkit.nn.scm import LatentScm
from crlkit.training import loop
from crlkit.training.averaging import WeightAverage

SMALL = {"width": 32, "batch_size": 16, "report": False, "threads": 1}


def textures(count, rng):
    blocks = rng.random((count, 4, 4, 1)).repeat(3, 1).repeat(3, 2)
    low, high = blocks.min((1, 2, 3), keepdims=True), blocks.max((1, 2, 3), keepdims=True)
    return (blocks - low) / (high - low)


def lit(looks, light):
    return np.rint(255 * looks * light[:, None, None, None]).astype(np.uint8)


def subjects(each=1, count=600):
    rng = np.random.default_rng(0)
    who, light = np.arange(count) // each, rng.uniform(0.3, 1, count)
    data = crlkit.load_data(
        (lit(textures(count, rng)[who], light), light[:, None]), variables="light", graph="none"
    )
    split = np.array(["validation", "test", *["train"] * 4])[who % 6]
    return replace(data, table=data.table.assign(split=split, group=who.astype(str)))


@pytest.fixture(scope="module")
def run():
    return crlkit.train("icm-vae", subjects(), steps=500, decoder_steps=150, **SMALL)


def test_the_default_keeps_an_unseen_texture_under_another_light(run):
    rng = np.random.default_rng(1)
    looks, (old, new) = textures(40, rng), rng.uniform(0.35, 0.95, (2, 40))
    given, truth = lit(looks, old), lit(looks, new).astype(float)
    edited = run.counterfactual(given, {"light": new})
    assert run.method.model.generator.decoder.name == "flow"
    assert np.square(edited - truth).sum() / np.square(given - truth).sum() < 0.05


def test_an_edit_depends_on_its_own_picture_alone_and_no_change_is_exact(run):
    given = subjects().observations(slice(9))
    together = run.counterfactual(given, {"light": 0.5}).astype(int)
    assert np.abs(run.counterfactual(given[4], {"light": 0.5}) - together[4]).max() <= 2
    assert np.abs(run.counterfactual(given, "light+=0").astype(int) - given).max() <= 1


def test_samples_vary_as_the_data_does(run):
    drawn, real = (
        run.sample(200, {"light": 0.8}).observations(),
        lit(textures(200, np.random.default_rng(2)), np.full(200, 0.8)),
    )
    assert drawn.std(0).mean() == pytest.approx(real.std(0).mean(), rel=0.25)


@pytest.mark.parametrize("method", ["icm-vae", "scm-vae"])
def test_a_run_stopped_in_any_stage_ends_with_the_same_weights(method, tmp_path, monkeypatch):
    data = subjects(each=5, count=120)
    settings = SMALL | {"width": 16, "steps": 4, "decoder_steps": 4, "decoder": "flow", "label_fraction": 0.7}
    whole = crlkit.train(method, data, out=tmp_path / "whole", **settings)
    assert "train/pairs" in whole.history
    save, stopped = loop.save_checkpoint, set()

    def stop_once_in_each_stage(*arguments):
        save(*arguments)
        stages = [row.get("stage") for row in arguments[-1]["history"]]
        if stages.count(stages[-1]) == 3 and stages[-1] not in stopped:
            stopped.add(stages[-1])
            raise KeyboardInterrupt

    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(loop, "save_checkpoint", stop_once_in_each_stage)
    for _ in range(1 + whole.history["stage"].nunique()):
        with pytest.raises(KeyboardInterrupt):
            crlkit.train(method, data, out=tmp_path / "cut", **settings)
    resumed = crlkit.train(method, data, out=tmp_path / "cut", **settings)
    torch.testing.assert_close(resumed.method.state_dict(), whole.method.state_dict(), rtol=0, atol=0)


def test_a_generative_decoder_needs_a_method_that_can_intervene():
    with pytest.raises(crlkit.CrlkitError, match="needs a method that can intervene"):
        crlkit.train("beta-vae", subjects(count=60), decoder="flow", steps=2, **SMALL)


@pytest.mark.parametrize("shape", [(1, 5, 7), (3, 33, 101), (3, 150, 130)])
def test_the_flow_gives_back_pictures_of_any_size(shape):
    torch.manual_seed(0)
    decoder, codes, pictures = FlowDecoder(shape, 2, 16), torch.randn(4, 2), torch.rand(4, *shape)
    with torch.no_grad():
        decoder.fit(codes, pictures)
        torch.testing.assert_close(decoder.decode(codes, decoder.abduct(codes, pictures)), pictures)


def test_levels_become_maps_where_the_codes_explain_the_pixels():
    torch.manual_seed(0)
    codes, ramp = torch.rand(400, 1) * 2 - 1, torch.linspace(-1, 1, 12)
    own = 0.03 * torch.randn(400, 1, 12, 12)
    levels = Levels((1, 12, 12), 1)
    pictures = own + 0.5 + 0.4 * codes[:, :, None, None] * ramp
    levels.fit(codes, pictures)
    truth = own + 0.5 - 0.4 * codes[:, :, None, None] * ramp
    assert (levels.inverse(-codes, levels(codes, pictures)) - truth).abs().mean() < 0.01


def test_detours_move_an_effect_and_leave_its_causes():
    torch.manual_seed(0)
    causes = torch.rand(1000, 2) * 2 - 1
    codes, blocks = torch.cat([causes, causes.mean(1, keepdim=True)], 1), Blocks([1, 1, 1])
    scm, detours = LatentScm(blocks, Graph.parse("a->e, b->e", "abe"), "additive"), Detours(blocks)
    minimise(lambda _: scm.inverse(codes)[0][:, 2].square().mean(), scm.parameters(), 150)
    detours.fit(scm, codes, lambda _: None)
    assert detours.routed.tolist() == [False, False, True]

    def paint(codes):
        return torch.stack([codes[:, 0], codes[:, 1], codes[:, :2].mean(1)], 1)[:, None, None]

    before = codes[:50] / 2
    after = torch.cat([before[:, :2], before[:, 2:].flip(0)], 1)
    with torch.no_grad():
        drawn = detours.draw(scm, before, after, paint, lambda _: None)
    torch.testing.assert_close(drawn[:, 0, 0], after, atol=0.08, rtol=0)


def test_the_average_with_the_lowest_loss_is_kept():
    layer = torch.nn.Linear(1, 1, bias=False).requires_grad_(False)
    average = WeightAverage(layer, decay=0.5)
    for step, (weight, loss) in enumerate([(4, 3), (8, 1), (100, 2)]):
        layer.weight.fill_(weight)
        average.update(1000 * step)
        average.record(loss, step)
    average.keep_best()
    assert layer.weight.item() == 6
