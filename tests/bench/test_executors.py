import os
import socket
import subprocess
import sys
import time
from dataclasses import replace

import joblib
import pytest
import torch

import crlkit
from crlkit.bench import executors
from crlkit.bench.executors import worker_environments
from crlkit.bench.runner import duration
from crlkit.core.files import locked

PICTURES = {"pendulum": {"samples": 200, "size": 16}}


def values(results, method):
    return results.runs.query("method == @method")["value"].tolist()


def weights(results, method):
    runs = results.runs.query("method == @method")["run"].unique()
    return [(results.folder / run / "model.safetensors").read_bytes() for run in runs]


@pytest.fixture
def grid(tiny):
    return tiny | {"data": PICTURES, "seeds": [0, 1], "scores": ["mcc", "r2"], "references": ["pca"]}


def test_a_pool_agrees_with_single_runs_and_outlives_its_workers(bench, grid, fragile, tmp_path):
    methods = {"supervised": {}, "once": {"method": fragile, "marker": str(tmp_path / "died")}}
    pooled = bench(grid | {"methods": methods}, workers=2)

    data = crlkit.load_data("pendulum", **PICTURES["pendulum"])
    runs = [
        crlkit.train("supervised", data, seed=seed, threads=1, report=False, **grid["settings"])
        for seed in (0, 1)
    ]
    assert weights(pooled, "supervised") == [(run.folder / "model.safetensors").read_bytes() for run in runs]
    scores = [score for run in runs for score in crlkit.evaluate(run, data, metrics="mcc,r2").values()]
    assert values(pooled, "supervised") == pytest.approx(scores, abs=1e-6)
    assert values(pooled, "PCA") == values(bench(grid, "serial"), "PCA")
    assert int((tmp_path / "died").read_text()) != os.getpid()
    assert values(pooled, "once") == values(pooled, "supervised")


def test_a_run_that_always_kills_its_worker_fails_alone(bench, tiny, fragile):
    results = bench(tiny | {"methods": ["supervised", fragile]}, workers=1)
    assert results.runs["status"].tolist() == ["done", "failed"]
    assert "worker died 2 times" in results.failures[0].record.error


def test_two_ray_nodes_agree_with_single_runs_and_outlive_a_worker(
    bench, grid, fragile, tmp_path, monkeypatch
):
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    # Ray's name for keeping every node on 127.0.0.1. It is read on import, on all systems.
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    cluster = pytest.importorskip("ray.cluster_utils").Cluster()
    assert not sys.modules["ray"]._private.ray_constants.ENABLE_RAY_CLUSTER
    # The head's API server asks cloud metadata addresses where it runs, even with usage reporting off.
    monkeypatch.setattr("ray._private.node.Node.start_api_server", lambda *_, **__: None)
    methods = {"supervised": {}, "once": {"method": fragile, "marker": str(tmp_path / "died")}}
    try:
        node = {"num_cpus": 1, "num_gpus": 0, "node_ip_address": "127.0.0.1", "object_store_memory": 80 << 20}
        cluster.add_node(include_dashboard=False, no_monitor=True, **node)
        cluster.add_node(**node)
        assert cluster.address.startswith("127.0.0.1:")
        remote = bench(grid | {"methods": methods}, ray=cluster.address)
    finally:
        cluster.shutdown()

    serial = bench(grid, "serial")
    assert int((tmp_path / "died").read_text()) != os.getpid()
    assert weights(remote, "supervised") == weights(remote, "once") == weights(serial, "supervised")
    for method in ("supervised", "PCA"):
        assert values(remote, method) == values(serial, method)


def test_a_wrong_ray_address_is_refused(bench, tiny):
    with socket.socket() as closed, pytest.raises(crlkit.CrlkitError, match="Cannot reach Ray"):
        closed.bind(("127.0.0.1", 0))
        bench(tiny, ray=f"127.0.0.1:{closed.getsockname()[1]}")
    with pytest.raises(crlkit.CrlkitError, match="HOST:PORT"):
        bench(tiny, ray="local")


@pytest.mark.parametrize(("field", "message"), [("folder", "cannot see"), ("data_identity", "on this node")])
def test_a_worker_that_sees_other_files_refuses_to_train(bench, tiny, field, message, tmp_path, monkeypatch):
    perform, elsewhere = executors.perform, {field: tmp_path / "elsewhere/runs/run"}
    monkeypatch.setattr(executors, "perform", lambda job: perform(replace(job, **elsewhere)))
    assert message in bench(tiny).failures[0].record.error
    assert not list(tmp_path.glob("*/runs"))


def test_a_killed_command_frees_its_runs(tmp_path):
    grid = tmp_path / "grid.toml"
    grid.write_text("data.synthetic.samples = 300\nmethods.supervised.steps = 1_000_000\nreferences = []")
    command = subprocess.Popen([sys.executable, "-m", "crlkit", "bench", grid, "--out", tmp_path / "out"])
    try:
        while not (started := list(tmp_path.glob("out/runs/*/checkpoint.safetensors"))):
            assert command.poll() is None
            time.sleep(0.1)
    finally:
        command.kill()
        command.wait()
    for _ in range(100):
        try:
            with locked(started[0].parent, wait=False):
                return
        except crlkit.CrlkitError:
            time.sleep(0.1)
    pytest.fail("The worker still holds the run")


def test_workers_share_the_cores_and_the_gpus():
    cores = joblib.cpu_count()
    assert [env["OMP_NUM_THREADS"] for env in worker_environments(None, 1, [])] == ["1"] * cores
    assert len(worker_environments(None, cores, [])) == len(worker_environments(None, 1, ["3"])) == 1
    assert [env["CUDA_VISIBLE_DEVICES"] for env in worker_environments(3, 1, ["2", "5"])] == ["2", "5", "2"]


def test_a_numbered_gpu_is_counted_among_the_visible_ones(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,7")
    found = [executors.visible_gpus(torch.device(name)) for name in ("cuda", "cuda:1", "mps")]
    assert found == [["4", "7"], ["7"], []]


def test_durations():
    assert [duration(seconds) for seconds in (12.2, 600, 9000)] == ["12 s", "10 min", "2.5 h"]
