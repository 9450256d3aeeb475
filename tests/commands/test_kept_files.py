"""No command loses a finished run, or a file that crlkit did not write."""

from pathlib import Path

import pytest

from crlkit import pipeline
from crlkit.training.loop import Trainer


def content(folder):
    return {path.name: path.read_bytes() for path in Path(folder).glob("[a-z]*") if path.is_file()}


def interrupt(*arguments):
    raise KeyboardInterrupt


@pytest.mark.parametrize("name", ["model.safetensors", "run.json", "history.csv", "report.html"])
def test_force_replaces_no_foreign_file(name, pictures, train):
    pictures()
    Path("run").mkdir()
    Path("run", name).write_text('{"format": 1, "status": "a month of work"}')
    before = content("run")
    assert "did not write it" in train("supervised", "plants", "--force", fails=True).err
    assert content("run") == before


@pytest.mark.parametrize("stage", [(Trainer, "_step"), (pipeline, "write_report")])
def test_a_forced_run_keeps_the_finished_one_until_it_is_whole(stage, pictures, train, monkeypatch):
    pictures()
    train("supervised", "plants")
    before = content("run")
    with monkeypatch.context() as patch:
        patch.setattr(*stage, interrupt)
        train("supervised", "plants", "--seed", 1, "--force", fails=True)
    assert content("run") == before
    printed = train("supervised", "plants", "--seed", 1, "--force")
    assert ("Resuming" in printed.err) if stage[0] is Trainer else ("Training" not in printed.err)
    assert str(Path("run/report.html")) in printed.out and not Path("run/.replacement").exists()
    assert content("run").keys() == before.keys() and b'"seed": 1' in content("run")["run.json"]


def test_results_replace_only_their_own_earlier_selves(pictures, train, cli):
    pictures()
    train("icm-vae", "plants", "--graph", "none")
    Path("new").mkdir()
    Path("new/blüte 1.png").write_bytes(Path("plants/blüte 2.png").read_bytes())
    Path("my codes.csv").write_text("a,b\n1,2\n")
    before = content("plants"), content("run"), content(".")
    edit = "intervene", "run", "new", "--do", "a=0.5", "--insist"
    for out in ("plants/labels.csv", "run/history.csv", "my codes.csv"):
        cli("encode", "run", "new", "--out", out, fails=True)
        cli(*edit, "--out", "edits", "--table", out, fails=True)
    cli(*edit, "--out", "plants", fails=True)
    assert (content("plants"), content("run"), content(".")) == before and not Path("edits").exists()
    for _ in range(2):
        cli("encode", "run", "new", "--out", "table.csv")
        cli(*edit, "--out", "edits", "--table", "values.csv")
