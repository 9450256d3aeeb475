import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import crlkit
from crlkit.runs import outputs

HOSTILE = "<script>$x_$ (mm)"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A user's pictures with a table, one of whose columns has an awkward name."""
    folder, data = tmp_path_factory.mktemp("pictures"), crlkit.generate("pendulum", samples=120, size=24)
    names = [f"p{row:03d}.png" for row in range(len(data))]
    for name, picture in zip(names, data.observations(), strict=True):
        Image.fromarray(picture).save(folder / name)
    table = pd.DataFrame(data.factors[:, :3], columns=["angle", "light", HOSTILE]).assign(file=names)
    table.to_csv(folder / "labels.csv", index=False)
    return folder


@pytest.fixture(scope="module")
def run(folder, tmp_path_factory):
    graph = f"angle->{HOSTILE}, light->{HOSTILE}"
    return crlkit.train(
        "icm-vae", folder, graph=graph, out=tmp_path_factory.mktemp("run"), steps=60, width=32
    )


def test_the_report_is_self_contained_and_keeps_names_as_text(run):
    page = run.report.read_text(encoding="utf-8")
    assert "<script" not in page and "do(&lt;script&gt;$x_$ (mm))" in page
    assert "http://" not in page and "https://" not in page
    for title in (
        "Scores",
        "Factors and codes",
        "Each factor against its code",
        "Reconstructions",
        "Training",
    ):
        assert f"<h2>{title}</h2>" in page


def test_evaluate_repeats_the_scores_of_train(run, cli):
    assert cli("evaluate", run.folder, "--json").json == run.scores
    published = cli("evaluate", run.folder, "--split", "train", "--protocol", "icm-vae", "--json").json
    assert (published["split"], published["protocol"]) == ("train", "icm-vae")


def test_encoded_codes_score_as_the_run_did(run, folder, cli, tmp_path):
    cli("encode", run.folder, folder, "--out", tmp_path / "codes.csv")
    codes = pd.read_csv(tmp_path / "codes.csv")
    assert list(codes)[:6] == ["file", "split", "angle", "light", HOSTILE, "style.0"] and len(codes) == 120
    scores = cli("score", folder / "labels.csv", tmp_path / "codes.csv", "--json").json
    assert scores["metrics"]["mcc"]["value"] == pytest.approx(run.scores["metrics"]["mcc"]["value"])


def test_unlabelled_pictures_of_another_size_are_encoded(run, cli, tmp_path):
    Image.new("L", (50, 31)).save(tmp_path / "new.jpg")
    cli("encode", run.folder, tmp_path, "--out", tmp_path / "codes.csv")
    assert pd.read_csv(tmp_path / "codes.csv")["file"].tolist() == ["new.jpg"]


def test_intervene_on_a_folder(run, folder, cli, tmp_path):
    printed = cli(
        "intervene",
        run.folder,
        folder,
        "--do",
        "angle=-20",
        "--out",
        tmp_path / "out",
        "--table",
        tmp_path / "t.csv",
    )
    table = pd.read_csv(tmp_path / "t.csv")
    assert (
        "before" in printed.out
        and sorted(path.name for path in (tmp_path / "out").iterdir()) == table["file"].tolist()
    )
    assert np.allclose(table["angle after"], -20) and table["light after"].equals(table["light before"])
    drawn = np.asarray(Image.open(tmp_path / "out/p007.png"))
    assert np.abs(drawn - run.counterfactual(folder / "p007.png", {"angle": -20}).astype(int)).max() <= 1


def test_a_value_outside_the_training_range_is_flagged(run, folder, cli, tmp_path):
    arguments = "intervene", run.folder, folder / "p000.png", "--out", tmp_path / "one.png", "--do"
    assert "outside the training range" in cli(*arguments, "angle=400").err
    assert "training range" not in cli(*arguments, "angle=4").err


def test_pictures_come_back_in_the_form_given(run):
    stored = np.random.default_rng(0).integers(256, size=(2, 24, 24, 3), dtype=np.uint8)
    floats = torch.tensor(stored).permute(0, 3, 1, 2) / 255
    np.testing.assert_array_equal(run.counterfactual(stored, {}), stored)
    np.testing.assert_array_equal(run.encode(floats), run.encode(stored))
    assert run.counterfactual(floats, {"angle": [1, 2]}).shape == (2, 3, 24, 24)
    assert run.counterfactual(stored[0], {"angle": 1}).shape == (24, 24, 3)
    with pytest.raises(crlkit.CrlkitError, match=r"floats in \[0, 1\]"):
        run.encode(floats * 255)


def test_samples_are_data_again(run, cli, tmp_path):
    cli("sample", run.folder, "--samples", 30, "--do", "light=90", "--out", tmp_path / "new")
    data = crlkit.load_data(tmp_path / "new")
    assert len(data) == 30 and np.allclose(data.factors[:, data.names.index("light")], 90)
    assert "not empty" in cli("sample", run.folder, "--out", tmp_path / "new", fails=True).err
    cli("sample", run.folder, "--samples", 30, "--do", "light=90", "--out", tmp_path / "new")


def test_interrupted_samples_resume(run, cli, tmp_path, monkeypatch):
    def content(name):
        return {path.name: path.read_bytes() for path in (tmp_path / name).iterdir()}

    def stop_at_the_tenth(picture, path):
        if path.stem == "000009":
            raise KeyboardInterrupt
        write_picture(picture, path)

    arguments, write_picture = ("sample", run.folder, "--samples", 30, "--out"), outputs.write_picture
    cli(*arguments, tmp_path / "whole")
    with monkeypatch.context() as patch:
        patch.setattr(outputs, "write_picture", stop_at_the_tenth)
        cli(*arguments, tmp_path / "resumed", fails=True)
    assert "not empty" in cli(*arguments, tmp_path / "resumed", "--seed", 1, fails=True).err
    cli(*arguments, tmp_path / "resumed")
    assert content("resumed") == content("whole")


def test_the_report_shows_the_graph_that_causal_vae_learned(tmp_path):
    data = crlkit.generate("synthetic", variables=2, graph="z1->z2", samples=200)
    run = crlkit.train("causal-vae", data, out=tmp_path, steps=2, graph_steps=50, edge_cost=100)
    assert run.graph.edges == () and "The method learned this graph" in run.report.read_text(encoding="utf-8")


def test_nothing_is_overwritten_without_force(run, folder, cli, tmp_path):
    arguments = "train", "supervised", folder, "--steps", 2, "--out"
    before = {path.name: path.read_bytes() for path in run.folder.iterdir()}
    assert "differs in: method" in cli(*arguments, run.folder, fails=True).err
    assert {path.name: path.read_bytes() for path in run.folder.iterdir()} == before
    (tmp_path / "thesis.tex").write_text("years")
    assert "holds other files" in cli(*arguments, tmp_path, fails=True).err
    cli(*arguments, tmp_path, "--force")
    assert (tmp_path / "thesis.tex").read_text() == "years"
    assert "already holds this run" in cli(*arguments, tmp_path).err
    assert (
        "replace an input"
        in cli("intervene", run.folder, folder, "--do", "angle=1", "--out", folder, fails=True).err
    )


def test_flags_override_the_config_file(folder, cli, tmp_path):
    (tmp_path / "c.toml").write_text('steps = 9\nvariable-dim = 2\nseed = 3\ngraph = "angle->light"')
    cli("train", "icm-vae", folder, "--config", tmp_path / "c.toml", "--steps", 2, "--out", tmp_path / "run")
    stored = json.loads((tmp_path / "run/run.json").read_text())
    assert (stored["settings"]["steps"], stored["settings"]["variable_dim"], stored["seed"]) == (2, 2, 3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train icm-vea pendulum --out {new}", "Did you mean 'icm-vae'"),
        ("train icm-vae {folder} --out {new}", "needs the signal 'graph'.*--graph"),
        ("train icm-vae {folder} --graph angle->light->angle --out {new}", "cycle"),
        ("train icm-vae pendulum --steps 0 --out {new}", "'steps' cannot be"),
        ("train icm-vae pendulum --preset fast --out {new}", "Unknown preset"),
        ("train icm-vae pendulum", "--out"),
        ("evaluate {folder}", "is not a run"),
        ("evaluate {run} --split val", "Unknown split"),
        ("intervene {run} {folder} --do angel=1 --out {new}", "Did you mean 'angle'"),
        ("intervene {run} {folder} --do angle=nan --out {new}", "finite number"),
        ("intervene {run} {folder} --do angle --out {new}", "NAME=VALUE"),
        ("intervene {run} {folder}/none.png --do angle=1 --out {new}", "none.png"),
    ],
)
def test_a_mistake_gets_one_message(arguments, message, run, folder, cli, tmp_path):
    words = [word.format(run=run.folder, folder=folder, new=tmp_path / "new") for word in arguments.split()]
    assert (
        pd.Series([cli(*words, fails=True).err.splitlines()[-1]]).str.contains(f"^Error: .*{message}").item()
    )
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize("name", ["model.safetensors", "run.json"])
def test_a_truncated_file_is_named(name, run, cli, tmp_path):
    copy = shutil.copytree(run.folder, tmp_path / "copy")
    (copy / name).write_bytes((copy / name).read_bytes()[:300])
    assert f"{name} is damaged" in cli("evaluate", copy, fails=True).err


def test_a_file_cannot_make_crlkit_run_code(run, folder, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "stranger.py").write_text(
        "from crlkit.methods.icm_vae import IcmVae\n"
        "open(__file__ + '.ran', 'w').close()\nclass Mine(IcmVae): pass"
    )
    copy = shutil.copytree(run.folder, tmp_path / "copy")
    (copy / "run.json").write_text(
        json.dumps(json.loads((copy / "run.json").read_text()) | {"method": "stranger:Mine"})
    )
    (tmp_path / "c.toml").write_text('backbone = "stranger:Mine"')
    assert "--plugin stranger" in cli("evaluate", copy, fails=True).err
    assert (
        "--plugin stranger"
        in cli("train", "supervised", folder, "--config", "c.toml", "--out", "new", fails=True).err
    )
    assert not (tmp_path / "stranger.py.ran").exists()
    cli("encode", copy, folder, "--out", "codes.csv", "--plugin", "stranger")
    assert (tmp_path / "stranger.py.ran").exists()


@pytest.mark.parametrize(
    ("kind", "name"), [("methods", "icm-vae"), ("scenes", "flow"), ("metrics", "irs"), ("suites", "icm-vae")]
)
def test_lists(kind, name, cli):
    assert name in [entry["name"] for entry in cli("list", kind, "--json").json[kind]]
    assert name in cli("list", kind).out


def test_help_does_not_import_pytorch():
    code = "import sys; from crlkit.cli.main import main; main(['--help'])\n"
    code += "assert not {'torch', 'numpy'} & set(sys.modules)"
    assert (
        "intervene"
        in subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True).stdout
    )
