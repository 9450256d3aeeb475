import json
import tarfile
from dataclasses import replace

import numpy as np
import pytest

import crlkit
from crlkit import Graph
from crlkit.scenes.base import SCENES
from crlkit.structure.contradictions import contradictions

STILL_SCENES = sorted(name for name, scene in SCENES.all().items() if scene.default_design != "sequences")


def without(data, edge):
    graph = Graph.of(data.names, (other for other in data.graph.edges if other != edge))
    return replace(data, description=replace(data.description, graph=graph))


@pytest.mark.parametrize("name", STILL_SCENES)
@pytest.mark.parametrize("design", ["iid", "environments", "pairs"])
def test_a_true_graph_raises_no_alarm(scene_labels, name, design):
    for samples in (60, 400, None):
        assert contradictions(scene_labels(name, design, samples=samples, targets=False)) == []


@pytest.mark.parametrize("name", ["circuit", "pendulum", "flow", "spring", "figure", "synthetic"])
def test_each_missing_edge_is_named(scene_labels, name):
    data = scene_labels(name)
    for edge in data.graph.edges:
        assert {edge.parent, edge.child} <= set(
            contradictions(without(data, edge))[0].replace(",", " ").split()
        )


@pytest.mark.parametrize("name", ["pendulum", "flow"])
def test_truncated_labels_raise_no_alarm(scene_labels, name):
    data = scene_labels(name)
    truncated = {f"factor/{name}": np.trunc(data.table[f"factor/{name}"]) for name in data.names}
    assert contradictions(replace(data, table=data.table.assign(**truncated))) == []


@pytest.mark.parametrize("name", ["pendulum", "flow"])
def test_the_public_labels_agree_with_their_graphs(shared, labels, name):
    scene = SCENES.get(name)()
    with tarfile.open(shared / f"{name}.tar.xz") as archive:
        rows = [file[:-4].split("_")[-4:] for file in archive.getnames() if file.endswith(".png")]
    columns = dict(zip(scene.file_name_order, np.array(rows, float).T, strict=True))
    data = labels(str(scene.scm().graph), **columns)
    assert contradictions(data) == []
    assert contradictions(without(data, data.graph.edges[0]))


def test_an_edge_too_many_contradicts_nothing(labels):
    a, b = np.random.default_rng(0).normal(size=(2, 1000))
    assert contradictions(labels("a->b", a=a, b=b)) == []


def test_the_warning_reaches_the_scores_and_the_report(cli, tmp_path):
    data = crlkit.generate("synthetic", out=tmp_path / "data", variables=3, graph="z3->z1", samples=1200)
    outcome = cli("train", "icm-vae", data.folder, "--graph", "none", "--steps", 5, "--out", tmp_path / "run")
    stored = json.loads((tmp_path / "run/scores.json").read_text())["warnings"]
    [warning] = [warning for warning in stored if "contradict" in warning]
    assert "z1" in warning and "z3" in warning
    assert warning in outcome.err
    assert (tmp_path / "run/report.html").read_text().count(warning) == 1
    assert (
        outcome.out.count("labels contradict")
        == cli("evaluate", tmp_path / "run").out.count("labels contradict")
        == 1
    )
    assert warning in cli("inspect", data.folder, "--graph", "none", "--json").json["warnings"]


@pytest.mark.parametrize(("name", "samples"), [("pendulum", 100), ("pendulum", 200), ("figure", 60)])
def test_few_rows_or_pairs_raise_no_alarm(scene_labels, name, samples):
    for design in ("iid", "pairs"):
        assert contradictions(scene_labels(name, design, samples=samples)) == []
