"""Full disks, rivals, damaged files and interruptions end in a clear message or a clean resume."""

import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

import crlkit
from crlkit.core.files import locked
from crlkit.data import store
from crlkit.training.loop import Trainer

resource = pytest.importorskip("resource")
GENERATE = "generate", "pendulum", "--samples", 60, "--size", 24, "--out", "data"


@contextmanager
def files_of_at_most(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def truncate(path):
    os.truncate(path, Path(path).stat().st_size // 2)


def interrupt(*arguments):
    raise KeyboardInterrupt


def test_a_full_disk_is_named_and_the_command_can_be_repeated(train, cli):
    for command in (
        lambda **given: cli(*GENERATE, **given),
        lambda **given: train("icm-vae", "data", **given),
    ):
        with files_of_at_most(50_000):
            assert "free space" in command(fails=True).err
        command()
    assert Path("run/report.html").exists() and not list(Path().rglob(".partial*"))

    cli("encode", "run", "data", "--out", "codes.csv")
    before = Path("codes.csv").read_bytes()
    with files_of_at_most(1000):
        cli("encode", "run", "data", "--out", "codes.csv", fails=True)
    assert Path("codes.csv").read_bytes() == before


def test_a_second_command_leaves_a_busy_run_alone(pictures, train):
    pictures()
    with locked(Path("run"), wait=False):
        assert "Another command" in train("supervised", "plants", "--force", fails=True).err
    train("supervised", "plants")


def test_two_commands_share_one_import(pictures):
    table = pictures(rows=300)
    code = "import crlkit; print(crlkit.load_data('plants').description.fingerprint)"
    rivals = [subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE, text=True) for _ in "ab"]
    printed = {rival.communicate()[0].strip() for rival in rivals}
    data = crlkit.load_data("plants")
    assert printed == {data.description.fingerprint}
    np.testing.assert_array_equal(data.observations()[:, 0, 0, 0], (table["a"] * 255).astype(int))


def test_ctrl_c_then_a_truncated_checkpoint(pictures, train, monkeypatch):
    pictures()
    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "_step", interrupt)
        assert train("supervised", "plants", fails=True).status == 130
    truncate("run/checkpoint.safetensors")
    assert "checkpoint.safetensors is damaged" in train("supervised", "plants", fails=True).err
    Path("run/checkpoint.safetensors").unlink()
    train("supervised", "plants")


@pytest.mark.parametrize("name", ["observations.npy", "unfinished.rows"])
def test_a_damaged_unfinished_dataset_is_drawn_again(name, here, cli, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(store, "description_to_json", interrupt)
        cli(*GENERATE, fails=True)
    assert "unfinished" in cli("inspect", "data", fails=True).err
    truncate(f"data/{name}")
    cli(*GENERATE)
    whole = crlkit.generate("pendulum", samples=60, size=24)
    np.testing.assert_array_equal(crlkit.load_data("data").observations(), whole.observations())


@pytest.mark.parametrize("name", ["observations.npy", "factors.parquet", "dataset.json"])
def test_a_truncated_dataset_is_named_and_a_truncated_cache_is_made_again(name, pictures, cli):
    cli(*GENERATE)
    truncate(f"data/{name}")
    assert "is damaged" in cli("inspect", "data", fails=True).err
    pictures()
    data = crlkit.load_data("plants")
    before = data.observations()
    truncate(data.folder / name)
    np.testing.assert_array_equal(crlkit.load_data("plants").observations(), before)


def test_too_many_codes_are_refused_after_one_batch():
    batches = []

    def pixels(pictures):
        batches.append(len(pictures))
        return pictures.flatten(1)

    with pytest.raises(crlkit.CrlkitError, match="27,648 codes are over the limit"):
        crlkit.evaluate(pixels, "pendulum", samples=100, split="all")
    assert len(batches) == 1 and batches[0] < 100
    with pytest.raises(crlkit.CrlkitError, match="1,001 factors"):
        crlkit.score(*np.split(np.random.default_rng(0).normal(size=(9, 1003)), [1001], axis=1))


def test_r2_is_left_out_of_very_wide_codes():
    factors, codes = np.split(np.random.default_rng(0).normal(size=(20, 5000)), [1], axis=1)
    with pytest.raises(crlkit.CrlkitError, match="up to 4,096 codes"):
        crlkit.score(factors, codes, metrics="r2")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_file_name_that_is_not_utf8_is_named(pictures, cli):
    pictures()
    Path("plants/labels.csv").rename("labels.csv")
    Path("plants/blüte 1.png").rename(os.fsdecode(b"plants/bl\xfcte.png"))
    assert "te.png" in cli("inspect", "plants", fails=True).err


def test_too_large_a_model_gets_one_message_and_leaves_the_folder_free(pictures, train, cli):
    pictures()
    arguments = "train", "supervised", "plants", "--out", "run", "--width", 2**44
    assert "Out of memory" in cli(*arguments, fails=True).err
    train("supervised", "plants")


def test_a_name_that_the_terminal_lacks_is_escaped(tmp_path):
    table = tmp_path / "factors.csv"
    values = np.random.default_rng(0).normal(size=(60, 2))
    np.savetxt(table, values, delimiter=",", header="θ,b", comments="", encoding="utf-8")
    command = [sys.executable, "-m", "crlkit", "score", table, table, "--metrics", "mcc"]
    printed = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert rb"\u03b8" in printed and b"1.000" in printed
