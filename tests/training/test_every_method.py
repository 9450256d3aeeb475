"""What must hold for every discovered method."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch

import crlkit
from crlkit.methods.base import METHODS
from crlkit.training.signals import GROUPING_COLUMNS

ALL = METHODS.all()
QUICK = {"steps": 4, "batch_size": 8, "width": 16, "report": False}


def data_with_every_signal(shape):
    """Twelve instances of eight rows, which count as views, pairs or frames as the method needs."""
    rng = np.random.default_rng(0)
    observations = (
        rng.integers(256, size=(96, *shape), dtype=np.uint8)
        if len(shape) == 3
        else rng.normal(size=(96, *shape))
    )
    data = crlkit.load_data((observations, rng.normal(size=(96, 3))), variables="a,b,c", graph="c->a, b->a")
    instance = np.arange(96) // 8
    split = np.array(["train"] * 8 + ["validation"] * 2 + ["test"] * 2)[instance]
    return replace(data, table=data.table.assign(instance=instance, split=split, environment=instance % 3))


def data_for(name, shape=(12, 10, 3)):
    method, data = ALL[name], data_with_every_signal(shape)
    for signal in method.signals(method.Settings(), frozenset({"labels", "graph", "environment"})):
        if signal in GROUPING_COLUMNS:
            data = replace(data, table=data.table.assign(**{GROUPING_COLUMNS[signal]: np.arange(96) % 8}))
    return data


@pytest.mark.parametrize("shape", [(12, 10, 3), (5,)])
@pytest.mark.parametrize("name", ALL)
def test_it_trains_and_a_moved_run_encodes(name, shape, tmp_path):
    data = data_for(name, shape)
    run = crlkit.train(name, data, out=tmp_path / "run", **QUICK | {"report": True})
    codes = run.encode(data)
    assert np.isfinite(codes).all() and codes.shape == (96, len(run.code_names))
    assert run.report.stat().st_size and 0 <= run.scores["metrics"]["mcc"]["value"] <= 1
    moved = crlkit.load_run(shutil.move(run.folder, tmp_path / "moved"))
    np.testing.assert_array_equal(moved.encode(data), codes)
    np.testing.assert_allclose(moved.encode(data.subset(slice(8))), codes[:8], atol=1e-4)


@pytest.mark.parametrize("name", ALL)
def test_undeclared_truth_and_test_rows_cannot_change_the_weights(name, tmp_path):
    data = data_for(name)
    first = crlkit.train(name, data, out=tmp_path / "first", **QUICK)
    signals, rng = first.method.task.signals, np.random.default_rng(1)
    table, store = data.table.copy(), data.observations()
    test = (table["split"] == "test").to_numpy()
    store[test] = 255 - store[test]
    for column in table.filter(like="factor/"):
        table[column] = np.where(test | ("labels" not in signals), rng.normal(size=96), table[column])
    if "environment" not in signals:
        table["environment"] = rng.integers(5, size=96)
    graph = data.graph if "graph" in signals else crlkit.Graph.parse("a->b", data.names)
    scrambled = replace(data, table=table, store=store, description=replace(data.description, graph=graph))
    second = crlkit.train(name, scrambled, out=tmp_path / "second", **QUICK)
    torch.testing.assert_close(second.method.state_dict(), first.method.state_dict(), rtol=0, atol=0)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("name", ALL)
def test_a_gpu_run_gives_the_same_codes_on_the_cpu(name, tmp_path):
    data = data_for(name)
    run = crlkit.train(name, data, out=tmp_path, device="cuda", **QUICK | {"report": True})
    np.testing.assert_allclose(
        crlkit.load_run(tmp_path, device="cpu").encode(data), run.encode(data), atol=1e-2
    )
