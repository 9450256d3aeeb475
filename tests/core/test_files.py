import pytest

from crlkit import CrlkitError
from crlkit.core.files import locked, read_json, replacing, write_json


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
