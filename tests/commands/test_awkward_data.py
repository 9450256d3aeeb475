"""Data as people have it, from `train` to `score`."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import crlkit


def mcc(outcome):
    return outcome.json["metrics"]["mcc"]["value"]


def test_every_kind_of_variable_passes_through_every_command(pictures, train, cli):
    rng = np.random.default_rng(1)
    columns = {
        "a.b": rng.normal(size=60),
        "+kind": rng.choice(["<b>x", "-y"], 60),
        "hue": rng.uniform(0, 360, 60),
    }
    columns |= {"flat": 1, "empty": np.nan, "environment": np.arange(60) % 2, "notes": ["ok", "blurred"] * 30}
    pictures(dtype=np.uint16, **columns)
    trained = train("icm-vae", "plants", "--graph", "a->a.b, +kind->hue", "--circular", "hue:360", "--json")
    assert trained.err.startswith("Reading") and "<b>x" not in Path("run/report.html").read_text()
    cli("encode", "run", "plants", "--out", "codes.csv")
    scored = cli("score", "plants/labels.csv", "codes.csv", "--circular", "hue:360", "--json")
    assert scored.json["factors"] == trained.json["factors"]
    assert mcc(scored) == pytest.approx(mcc(trained), abs=1e-4)

    cli("intervene", "run", "plants/blüte 1.png", "--do", "+kind=-y", "--out", "1.png", "--table", "t.csv")
    assert "'+kind after" in Path("t.csv").read_text() and Path("t.csv").read_text().count(",'-y")
    cli("sample", "run", "--samples", 8, "--do", "hue=400", "--out", "new")
    drawn = crlkit.load_data("new")
    assert np.allclose(drawn.factors[:, drawn.names.index("hue")], 40, atol=0.01)


@pytest.mark.parametrize("name", ["file", "split", "style", "style.0"])
def test_a_name_that_tables_of_codes_use_is_refused_at_once(name, train, here):
    np.savez("data.npz", x=np.random.default_rng(0).normal(size=(40, 3)), factors=np.arange(40.0) ** 2)
    assert "Rename" in train("supervised", "data.npz", "--variables", name, fails=True).err
    assert not (here / "run").exists()


@pytest.mark.parametrize("column", ["environment", "patient"])
def test_one_thing_spelled_in_two_ways_is_not_taken_for_two(column, pictures, cli):
    pictures(**{column: ["Ann", *["ann", "bo", "cy", "di"] * 15][:60]})
    assert "row 2" in cli("inspect", "plants", "--groups", column, fails=True).err


def test_an_empty_file_is_not_an_empty_graph(pictures, cli):
    pictures()
    Path("graph.txt").touch()
    assert "holds no edge" in cli("inspect", "plants", "--graph", "graph.txt", fails=True).err


def test_data_that_cannot_be_scored_still_gets_its_report(pictures, train, cli):
    pictures(rows=10)
    assert "at least 5 rows" in train("icm-vae", "plants", "--variables", "a", "--graph", "none").out
    assert "Counterfactuals" in Path("run/report.html").read_text()
    assert "at least 5 rows" in cli("evaluate", "run", fails=True).err
    Path("plants/labels.csv").unlink()
    unlabelled = train("beta-vae", "plants", "--codes", 2, "--force", "--json").json
    assert unlabelled["metrics"] == {} and "no labels" in unlabelled["warnings"][0]


def test_a_training_split_alone_can_be_trained_on():
    rows = crlkit.generate("synthetic", samples=100).split("train")
    assert crlkit.train("supervised", rows, steps=2, width=8).scores["rows"] == 14
    with pytest.raises(crlkit.CrlkitError, match="no validation rows"):
        crlkit.train("supervised", rows.subset([0, 1]), steps=2)


def test_fewer_samples_never_move_a_row_to_another_split(pictures, train, cli):
    pictures()
    train("supervised", "plants", "--samples", 40)
    cli("encode", "run", "plants", "--out", "few.csv")
    more = cli("encode", "run", "plants", "--samples", 60, "--out", "all.csv")
    few, everything = (pd.read_csv(name, index_col="file")["split"] for name in ("few.csv", "all.csv"))
    assert (len(few), len(everything)) == (40, 60) and few.equals(everything[few.index])
    assert "differs from the run's own" in more.err

    pictures("others", rows=50)
    cli("encode", "run", "others", "--out", "others.csv")
    assert len(pd.read_csv("others.csv")) == 50
    assert any("trained on" in text for text in cli("evaluate", "run", "others", "--json").json["warnings"])


def test_a_run_and_its_data_can_both_move(pictures, train, cli, here, monkeypatch):
    pictures(rows=100, tray=np.arange(100) // 4)
    shutil.move("plants/labels.csv", "elsewhere.csv")
    options = "--labels", "elsewhere.csv", "--groups", "tray", "--samples", 90
    trained = train("supervised", "plants", *options, "--json").json
    assert trained["groups"] == 5
    (here / "away").mkdir()
    for name in ("run", "plants"):
        shutil.move(name, "away")
    monkeypatch.chdir("away")
    assert "Give its new place" in cli("evaluate", "run", fails=True).err
    assert cli("evaluate", "run", "plants", "--json").json == trained


@pytest.mark.parametrize("within", ["view", "frame"])
def test_codes_keep_the_users_own_numbering(within, train, cli):
    values = np.random.default_rng(0).normal(size=(120, 2))
    np.save("vectors.npy", values)
    keys = {"instance": np.arange(120) // 4 + 1, within: np.arange(120) % 4 + 1}
    pd.DataFrame(keys | {"a": values[:, 0]}).to_csv("labels.csv", index=False)
    trained = train("supervised", "vectors.npy", "--labels", "labels.csv", "--json")
    cli("encode", "run", "vectors.npy", "--out", "codes.csv")
    assert pd.read_csv("codes.csv")[list(keys)].equals(pd.DataFrame(keys))
    assert mcc(cli("score", "labels.csv", "codes.csv", "--json")) == pytest.approx(mcc(trained), abs=1e-4)


def test_generated_vectors_are_scored_from_their_folder_and_sampled_as_data(here, train, cli):
    cli("generate", "synthetic", "--samples", 120, "--design", "environments", "--out", "data")
    trained = train("icm-vae", "data", "--json")
    cli("encode", "run", "data", "--out", "codes.csv")
    for factors in ("data", "data/factors.parquet"):
        scored = cli("score", factors, "codes.csv", "--json", "--no-context")
        assert scored.json["factors"] == trained.json["factors"]
        assert mcc(scored) == pytest.approx(mcc(trained), abs=1e-4)
    cli("sample", "run", "--samples", 9, "--out", "new")
    assert crlkit.load_data("new").names == crlkit.load_data("data").names


def test_an_export_is_the_same_data(here, cli):
    cli("generate", "pendulum", "--samples", 30, "--size", 16, "--export", "--out", "data")
    shutil.copytree("data/PENDULUM", "copy/PENDULUM")
    stored = crlkit.load_data("data")
    for source in ("copy", "copy/PENDULUM"):
        read = crlkit.load_data(source, like="pendulum")
        np.testing.assert_array_equal(read.observations(), stored.observations())
        np.testing.assert_allclose(read.factors, stored.factors)
        assert read.graph == stored.graph and read.table["split"].tolist() == stored.table["split"].tolist()


def test_labels_are_not_replaced_by_a_table_of_results(pictures, train, cli):
    pictures()
    train("icm-vae", "plants", "--graph", "a->b")
    before = Path("plants/labels.csv").read_bytes()
    cli("encode", "run", "plants", "--out", "plants/labels.csv", fails=True)
    cli(
        "intervene",
        "run",
        "plants",
        "--do",
        "a=0",
        "--out",
        "new",
        "--table",
        "plants/labels.csv",
        fails=True,
    )
    assert Path("plants/labels.csv").read_bytes() == before
    for _ in range(2):
        cli("encode", "run", "plants", "--out", "plants/codes.csv")
