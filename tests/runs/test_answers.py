"""What a run says beside its answers, and when it refuses."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import crlkit
from crlkit import CrlkitError

ROWS = 400


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A bar whose length is `dose`, above a band whose brightness follows it. The graph is learned."""
    folder, rng = tmp_path_factory.mktemp("answers"), np.random.default_rng(0)
    dose, other = rng.uniform(2, 8, (2, ROWS))
    level = 2 * dose + rng.normal(size=ROWS)
    pictures = np.zeros((ROWS, 16, 16))
    pictures[:, :8] = (2 * dose[:, None, None] - np.arange(16)).clip(0, 1)
    pictures[:, 10:] = level[:, None, None] / 20
    (folder / "data").mkdir()
    for row, picture in enumerate(pictures):
        Image.fromarray((255 * picture.clip(0, 1)).astype(np.uint8)).save(folder / f"data/p{row}.png")
    columns = {"file": [f"p{row}.png" for row in range(ROWS)], "dose": dose, "level": level, "other": other}
    pd.DataFrame(columns).to_csv(folder / "data/labels.csv", index=False)
    crlkit.train(
        "icm-vae", folder / "data", graph="learn", out=folder / "run", steps=30, width=16, report=False
    )
    (folder / "data").rename(folder / "moved")
    return folder


@pytest.fixture
def run(trained, tmp_path, monkeypatch):
    """A copy in the working directory, whose data has gone, with two of its pictures and given verdicts."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(trained / "run", "run")
    Path("some").mkdir()
    for name in ("p1.png", "p7.png", "labels.csv"):
        shutil.copy(trained / "moved" / name, "some")
    verdicts = {
        "dose": {"verdict": "good", "reason": "It is drawn as asked.", "shown": True},
        "other": {"verdict": "failed", "reason": "Nothing changes.", "shown": False},
    }
    Path("run/scores.json").write_text(json.dumps({"counterfactuals": {"variables": verdicts}}))
    return crlkit.load_run("run")


def test_an_arbitrary_direction_is_refused_until_it_is_given(run, cli):
    edit = "intervene", "run", "some", "--out", "out", "--do", "dose=3"
    effect = "effect", "run", "--of", "dose", "--on", "level"
    for command in (edit, effect, ("sample", "run", "--do", "level=9", "--samples", 2, "--out", "new")):
        assert '--direct "dose -> level"' in cli(*command, fails=True).err
        assert '--graph "level -> dose"' in cli(*command, "--direct", "level->dose", fails=True).err
        cli(*command, "--direct", "dose->level")
    for ask in (run.counterfactual, run.read_variables):
        with pytest.raises(CrlkitError, match="depends on whether dose causes level"):
            ask("some", {"dose": 3})
    assert run.traversal("some", {"dose": 3}).shape == run.counterfactual("some", "other=3").shape


def test_a_failed_edit_is_drawn_only_on_insistence(run, cli, capsys):
    edit = "intervene", "run", "some", "--out", "out", "--do", "other=3"
    assert "failed. Nothing changes." in cli(*edit, fails=True).err and not Path("out").exists()
    printed = cli(*edit, "--insist", "--table", "values.csv")
    assert "failed. Nothing changes." in printed.err and "unknown" in printed.out
    table = pd.read_csv("values.csv")
    assert table["other before"].isna().all() and table["other after"].tolist() == [3, 3]
    run.counterfactual("some", {"other": 3})
    assert "failed. Nothing changes." in capsys.readouterr().err
    assert run.read_variables("some").isna().all().tolist() == [False, False, True]


def test_relative_changes_start_from_readings_or_known_labels(run, cli):
    run.direct("dose->level")
    read, labels = run.read_variables("some"), pd.read_csv("some/labels.csv").iloc[[1, 7]]
    assert run.read_variables("some", "dose*=2")["dose"].tolist() == (2 * read["dose"]).tolist()
    with pytest.raises(CrlkitError, match="do not show other"):
        run.counterfactual("some", "other+=1")
    for given in ("some/labels.csv", labels, labels.iloc[:, 1:].to_numpy(), {"other": labels["other"]}):
        after = run.read_variables("some", {"other": "+=1"}, labels=given)
        assert after["other"].tolist() == pytest.approx(list(labels["other"] + 1))
    edit = "intervene", "run", "some", "--do", "dose-=1", "--direct", "dose->level", "--table", "t.csv"
    assert "good. It is drawn as asked." in cli(*edit, "--labels", "some/labels.csv", "--out", "out").err
    assert pd.read_csv("t.csv")["dose after"].tolist() == pytest.approx(list(labels["dose"] - 1))
    expected = run.counterfactual("some/p7.png", "dose-=1", labels=labels)
    assert np.abs(np.asarray(Image.open("out/p7.png")) - expected[..., 0].astype(int)).max() <= 1
    labels[:1].to_csv("one.csv", index=False)
    assert "no rows for some" in cli(*edit, "--labels", "one.csv", "--out", "out", fails=True).err


def test_an_edit_comes_back_at_the_size_of_its_input(run, cli):
    Image.open("some/p1.png").resize((48, 48)).convert("RGB").save("large.png")
    cli("intervene", "run", "large.png", "--do", "dose=7", "--traversal", "--out", "edit.png")
    assert np.asarray(Image.open("edit.png")).shape == (48, 48, 3)


def test_pictures_unlike_the_training_data_are_flagged(run, cli, trained):
    noise = np.random.default_rng(0).integers(256, size=(16, 16), dtype=np.uint8)
    turned = np.asarray(Image.open("some/p1.png")).T
    for name, picture in {"noise": noise, "white": noise * 0 + 255, "turned": turned}.items():
        Image.fromarray(picture).save(f"some/{name}.png")
    Path("some/labels.csv").unlink()
    assert [bool(text) for text in run.unfamiliar("some")] == [True, False, False, True, True]
    assert sum(map(bool, run.unfamiliar(trained / "moved"))) <= ROWS // 100
    for command in (
        ("encode", "--out", "codes.csv"),
        ("intervene", "--do", "dose=3", "--traversal", "--out", "o"),
    ):
        printed = cli(command[0], "run", "some", *command[1:]).err
        assert "3 of 5 pictures are unlike the training data" in printed and "noise.png is" in printed
    assert "split" not in pd.read_csv("codes.csv")
    assert "no split" in cli("encode", "run", "some", "--out", "codes.csv", "--split", "test", fails=True).err


def test_a_moved_run_gives_effects(run, cli):
    arguments = "effect", "run", "--of", "dose", "--on", "level", "--direct", "dose->level"
    found = cli(*arguments, "--at", 3, "--at", 20, "--json", "--out", "plot.png", "--table", "t.csv").json
    inside, outside = found["table"]
    assert inside["low"] < 6 < inside["high"] < 6.4 and inside["supported"] and not outside["supported"]
    assert Image.open("plot.png").width > 500 and pd.read_csv("t.csv")["value"].tolist() == [3, 20]
    assert "Did you mean 'level'" in cli("effect", "run", "--of", "dose", "--on", "levl", fails=True).err


def test_a_run_shows_itself_in_a_notebook(run):
    page = run._repr_html_()
    assert "dose -&gt; level" in page and "failed. Nothing changes." in page
