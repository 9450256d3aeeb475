from contextlib import suppress
from pathlib import Path

import pytest

from crlkit import CrlkitError
from crlkit.core.files import claiming, locked, read_json, replacing, replacing_folder, write_json, write_text


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "scores.json"
    path.write_text("old")
    with pytest.raises(OSError), replacing(path) as temporary:
        temporary.write_text("half")
        raise OSError
    assert [(entry.name, entry.read_text()) for entry in tmp_path.iterdir()] == [("scores.json", "old")]


def test_a_newer_format_is_refused(tmp_path):
    write_json(tmp_path / "run.json", {"format": 2})
    with pytest.raises(CrlkitError, match="has format 2, but this crlkit reads up to 1"):
        read_json(tmp_path / "run.json", 1)


def test_one_writer_at_a_time(tmp_path):
    with (
        locked(tmp_path, wait=False),
        pytest.raises(CrlkitError, match="Another command"),
        locked(tmp_path, wait=False),
    ):
        pass


def write_as(command, path, text):
    with claiming(command, [path]):
        write_text(path, text)


def test_only_a_commands_own_unchanged_output_is_replaced(tmp_path):
    (folder := tmp_path / "project").mkdir()
    write_as("encode", folder / "codes.csv", "first")
    path = folder.rename(tmp_path / "moved") / "codes.csv"
    write_as("encode", path, "second")
    with pytest.raises(CrlkitError, match="crlkit score"):
        write_as("score", path, "scores")
    path.write_text("second, with my notes")
    with pytest.raises(CrlkitError, match="delete it first"):
        write_as("encode", path, "third")
    assert path.read_text() == "second, with my notes"


@pytest.mark.parametrize("moves", [0, 1, 2])
def test_an_interrupted_swap_of_folders_is_finished_by_the_next_writer(moves, tmp_path, monkeypatch):
    for name in ("weights", "stale", "description", "notes"):
        (tmp_path / name).write_text("old")
    replace, done = Path.replace, []

    def stop_midway(source, target):
        if Path(target).parent == tmp_path and len(done) == moves:
            raise KeyboardInterrupt
        done.extend([target] * (Path(target).parent == tmp_path))
        return replace(source, target)

    with monkeypatch.context() as patch, suppress(KeyboardInterrupt):
        patch.setattr(Path, "replace", stop_midway)
        with replacing_folder(tmp_path, ["weights", "stale", "description"]) as new:
            (new / "weights").write_text("new")
            (new / "description").write_text("new")
    assert (tmp_path / "description").exists() == (moves == 2)
    with locked(tmp_path, wait=False):
        found = {path.name: path.read_text() for path in tmp_path.glob("[a-z]*")}
    assert found == {"weights": "new", "description": "new", "notes": "old"}
