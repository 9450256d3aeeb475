import json
import subprocess
import sys
import time

import numpy as np
import pytest
import torch
from torch import nn

import crlkit
from crlkit import CrlkitError, Method, MethodSettings
from crlkit.training import batches, loop
from crlkit.training.schedule import Schedule
from crlkit.training.signals import with_fewer_labels

TINY = {"size": 24, "samples": 300, "width": 32, "report": False}


class Fragile(Method):
    name = "fragile"

    def __init__(self, task, settings):
        super().__init__(task, settings)
        self.weight = nn.Parameter(torch.ones(1))

    def loss(self, batch, progress):
        return {
            "fine": self.weight.square().sum(),
            "root": (0.5 - progress * self.training).sqrt() * self.weight.sum(),
        }

    def encode(self, observations):
        return observations.flatten(1)[:, :2] * self.weight


def weights(folder):
    return (folder / "model.safetensors").read_bytes()


def test_a_non_finite_term_is_named_and_the_checkpoint_kept(tmp_path):
    with pytest.raises(CrlkitError, match="term 'root' was not finite at step 21"):
        crlkit.train(Fragile, "pendulum", out=tmp_path, steps=40, **TINY)
    assert (tmp_path / "checkpoint.safetensors").exists() and not (tmp_path / "model.safetensors").exists()


@pytest.mark.parametrize("stop", [1, 4, 8])
def test_an_interrupted_run_ends_with_the_same_weights(stop, tmp_path, monkeypatch):
    """The length is left to the loss, and the stops fall before and after it is decided."""
    settings = TINY | {"min_steps": 120, "max_steps": 260, "batch_size": 8, "learning_rate": 0.01}
    whole = crlkit.train("icm-vae", "pendulum", **settings)
    assert whole.method.model.autoencoder.decoder.parts > 1
    save, saves = loop.save_checkpoint, []

    def save_then_stop(*arguments):
        saves.append(save(*arguments))
        if len(saves) == stop:
            raise KeyboardInterrupt

    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(loop, "save_checkpoint", save_then_stop)
    with pytest.raises(KeyboardInterrupt):
        crlkit.train("icm-vae", "pendulum", out=tmp_path, **settings)
    assert crlkit.train("icm-vae", "pendulum", out=tmp_path, **settings).history.equals(whole.history)
    assert weights(tmp_path) == weights(whole.folder)


def test_a_killed_command_resumes(tmp_path, cli):
    arguments = [
        "train",
        "supervised",
        "pendulum",
        "--size",
        "24",
        "--samples",
        "300",
        "--steps",
        "300",
        "--threads",
        "1",
    ]
    process = subprocess.Popen([sys.executable, "-m", "crlkit", *arguments, "--out", tmp_path / "killed"])
    while process.poll() is None and not (tmp_path / "killed/checkpoint.safetensors").exists():
        time.sleep(0.01)
    process.kill()
    process.wait()
    assert "is unfinished" in cli("evaluate", tmp_path / "killed", fails=True).err
    assert "Resuming" in cli(*arguments, "--out", tmp_path / "killed").err
    cli(*arguments, "--out", tmp_path / "whole")
    assert weights(tmp_path / "killed") == weights(tmp_path / "whole")


def test_the_seed_decides_the_weights_and_the_callers_generator_is_left_alone(tmp_path):
    state = torch.get_rng_state()
    runs = [
        crlkit.train("icm-vae", "pendulum", out=tmp_path / str(i), seed=s, steps=3, **TINY)
        for i, s in enumerate([1, 1, 2])
    ]
    assert weights(runs[0].folder) == weights(runs[1].folder) != weights(runs[2].folder)
    assert torch.equal(torch.get_rng_state(), state)


def test_a_store_too_large_for_memory_gives_the_same_weights(tmp_path, monkeypatch):
    small = crlkit.train("icm-vae", "pendulum", out=tmp_path / "small", steps=9, **TINY)
    monkeypatch.setattr(batches, "IN_MEMORY_BYTES", 0)
    assert weights(
        crlkit.train("icm-vae", "pendulum", out=tmp_path / "large", steps=9, **TINY).folder
    ) == weights(small.folder)


def test_two_processes_share_a_run(tmp_path):
    data = crlkit.generate("synthetic", samples=400)
    one, two = (
        crlkit.train("supervised", data, out=tmp_path / str(n), devices=n, steps=30, report=False)
        for n in (1, 2)
    )
    assert json.loads((two.folder / "run.json").read_text())["devices"] == 2
    np.testing.assert_allclose(two.encode(data), one.encode(data), atol=0.02)


@pytest.mark.parametrize(("half_life", "end"), [(50, 1600), (500, 9600), (1e9, 20_000)])
def test_slower_learning_trains_longer(half_life, end):
    schedule, history, step = Schedule(MethodSettings(tolerance=0.035), None), [], 0
    while step != schedule.end:
        history.append({"step": step, "validation/total": 0.5 ** (step / half_life)})
        schedule.consider_ending(history, {"total": 1})
        step = schedule.next_check(step)
    assert step == pytest.approx(end, rel=0.1)
    assert schedule.rate_factor(step // 2) == 1 and schedule.rate_factor(step - 1) < 0.01


def test_a_label_fraction_hides_whole_instances():
    data = crlkit.generate("synthetic", samples=2000, design="views")
    hidden = with_fewer_labels(data, 0.1, seed=0)
    known = hidden.table.assign(known=np.isfinite(hidden.factors).all(1))
    assert known.groupby("instance")["known"].nunique().max() == 1
    assert known.groupby("split")["known"].mean().to_dict() == pytest.approx(
        {"train": 0.1, "validation": 0.1, "test": 1}, abs=0.01
    )


def test_scales_and_ranges_come_from_the_labels_that_remain():
    data = crlkit.load_data("pendulum", size=24, samples=300)
    run = crlkit.train("icm-vae", data, label_fraction=0.05, steps=2, report=False)
    left = with_fewer_labels(data, 0.05, seed=0).split("train").factors
    assert run.method.model.codec.mean.tolist() == pytest.approx(np.nanmean(left, 0))
    assert run.specification.label_ranges["angle"] == (np.nanmin(left[:, 0]), np.nanmax(left[:, 0]))
