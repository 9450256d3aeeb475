"""What must hold for every discovered method."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch._inductor import config
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import crlkit
from crlkit.methods.base import METHODS, Batch
from crlkit.training.batches import Batches
from crlkit.training.compiling import compiled_loss
from crlkit.training.signals import GROUPING_COLUMNS, task_for

ALL = METHODS.all()


def quick(name, report=False):
    refits = ALL[name].Settings.model_fields.keys() & {"refit_steps", "graph_steps"}
    restarts = {"restarts": 2} if "restarts" in ALL[name].Settings.model_fields else {}
    return {"steps": 4, "batch_size": 8, "width": 16, "report": report} | dict.fromkeys(refits, 20) | restarts


def data_with_every_signal(shape):
    """Twelve instances of eight rows, which count as views or frames, or are cut into pairs."""
    rng = np.random.default_rng(0)
    observations = (
        rng.integers(256, size=(96, *shape), dtype=np.uint8)
        if len(shape) == 3
        else rng.normal(size=(96, *shape))
    )
    data = crlkit.load_data((observations, rng.normal(size=(96, 3))), variables="a,b,c", graph="c->a, b->a")
    instance = np.arange(96) // 8
    split = np.array(["train"] * 8 + ["validation"] * 2 + ["test"] * 2)[instance]
    targets = {f"target/{name}": rng.random(96) < 0.2 for name in data.names}
    table = data.table.assign(instance=instance, split=split, environment=np.arange(96) // 2 % 4, **targets)
    return replace(data, table=table)


def data_for(name, shape=(12, 10, 3)):
    method, data = ALL[name], data_with_every_signal(shape)
    for signal in method.signals(method.Settings(), frozenset({"labels", "graph", "environment"})):
        if signal == "pairs":
            data = replace(data, table=data.table.assign(instance=np.arange(96) // 2, pair=np.arange(96) % 2))
        elif signal in GROUPING_COLUMNS:
            data = replace(data, table=data.table.assign(**{GROUPING_COLUMNS[signal]: np.arange(96) % 8}))
    return data


def built(name, shape):
    """An untrained method, and a batch for it."""
    data, settings = data_for(name, shape), ALL[name].Settings(width=16)
    method = ALL[name](task_for(ALL[name], settings, data), settings)
    return method, next(
        Batches(data, method.task.signals, method.clip_frames, torch.device("cpu")).batches(4)
    )


class OperationsOnHost(TorchDispatchMode):
    """Notes each operation that reads or makes a CPU tensor, other than a scalar."""

    def __enter__(self):
        self.found = []
        return super().__enter__()

    def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
        result = function(*arguments, **keywords or {})
        tensors = (leaf for leaf in tree_leaves((arguments, keywords, result)) if torch.is_tensor(leaf))
        if any(tensor.is_cpu and tensor.ndim for tensor in tensors):
            self.found.append(function)
        return result


@pytest.mark.parametrize("shape", [(12, 10, 3), (5,)])
@pytest.mark.parametrize("name", ALL)
def test_it_trains_and_a_moved_run_encodes(name, shape, tmp_path):
    data = data_for(name, shape)
    run = crlkit.train(name, data, out=tmp_path / "run", **quick(name, report=True))
    codes = run.encode(data)
    assert np.isfinite(codes).all() and codes.shape == (96, len(run.code_names))
    assert run.report.stat().st_size and 0 <= run.scores["metrics"]["mcc"]["value"] <= 1
    moved = crlkit.load_run(shutil.move(run.folder, tmp_path / "moved"))
    assert moved.graph == run.graph
    if run.graph and not run.method.task.graph:
        assert 0 <= moved.scores["metrics"]["shd"]["value"] <= 9
    np.testing.assert_array_equal(moved.encode(data), codes)
    np.testing.assert_allclose(moved.encode(data.subset(slice(8))), codes[:8], atol=1e-4)


@pytest.mark.parametrize("name", ALL)
def test_undeclared_truth_and_test_rows_cannot_change_the_weights(name, tmp_path):
    data = data_for(name)
    first = crlkit.train(name, data, out=tmp_path / "first", **quick(name))
    signals, rng = first.method.task.signals, np.random.default_rng(1)
    table, store = data.table.copy(), data.observations()
    test = (table["split"] == "test").to_numpy()
    store[test] = 255 - store[test]
    for column in table.filter(like="factor/"):
        table[column] = np.where(test | ("labels" not in signals), rng.normal(size=96), table[column])
    for column in table.filter(like="target/"):
        table[column] = np.where(test | ("targets" not in signals), rng.random(96) < 0.5, table[column])
    if "environment" not in signals:
        table["environment"] = rng.integers(5, size=96)
    graph = data.graph if "graph" in signals else crlkit.Graph.parse("a->b", data.names)
    scrambled = replace(data, table=table, store=store, description=replace(data.description, graph=graph))
    second = crlkit.train(name, scrambled, out=tmp_path / "second", **quick(name))
    torch.testing.assert_close(second.method.state_dict(), first.method.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("shape", [(72, 60, 3), (5,)])
@pytest.mark.parametrize("name", ALL)
def test_a_loss_and_its_gradient_stay_on_the_device(name, shape):
    """The meta device holds no values, so anything that would make the host wait for a GPU fails on it."""
    method, batch = built(name, shape)
    method.to("meta")
    batch = Batch(**{key: value.to("meta") for key, value in vars(batch).items() if value is not None})
    progress = torch.ones((), device="meta")
    with OperationsOnHost() as operations:
        sum(method.loss(batch, progress).values()).backward()
    assert operations.found == []


@pytest.mark.parametrize("name", ["icm-vae", "multiview"])
def test_a_loss_compiles_as_one_graph(name):
    method, batch = built(name, (72, 60, 3))
    losses = []
    for loss in (
        method.loss,
        compiled_loss(method, method.loss, backend=lambda graph, inputs, options: graph, fullgraph=True),
    ):
        torch.manual_seed(0)
        losses.append(loss(batch, torch.ones(())))
    torch.testing.assert_close(*losses)


def test_what_cannot_be_compiled_is_refused(tmp_path):
    with pytest.raises(crlkit.CrlkitError, match="Leave out --compile"):
        crlkit.train("idol", data_for("idol"), compile=True, **quick("idol"))
    no_compiler = {"cpp.cxx": (str(tmp_path / "g++"),), "fx_graph_cache": False}
    with (
        config.patch(no_compiler),
        pytest.raises(crlkit.CrlkitError, match=r"Compiling failed.*C\+\+ compiler"),
    ):
        crlkit.train(
            "supervised", data_for("supervised", (5,)), device="cpu", compile=True, **quick("supervised")
        )


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize(
    ("name", "captured"),
    [(name, flag) for name in ALL for flag in (False, True) if (name, flag) != ("idol", True)],
)
def test_a_gpu_run_gives_the_same_codes_on_the_cpu(name, captured, tmp_path):
    data = data_for(name)
    run = crlkit.train(name, data, out=tmp_path, device="cuda", compile=captured, **quick(name, report=True))
    np.testing.assert_allclose(
        crlkit.load_run(tmp_path, device="cpu").encode(data), run.encode(data), atol=1e-2
    )
