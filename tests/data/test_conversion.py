"""A picture has one value, whatever lies beside it and whoever reads it, and keeps its contrast."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import tifffile
import torch
from PIL import Image

import crlkit
from crlkit import CrlkitError, load_data
from crlkit.data.media import arrays
from crlkit.data.media.formats import read_values, write_values

RAMP = np.linspace(0, 1, 256).reshape(16, 16, 1)
RAMPS = np.stack([np.roll(RAMP, row, 1) * (0.7 + row / 100) for row in range(30)])


def save(folder, pictures, suffix="tif"):
    names = [f"{row:03d}.{suffix}" for row in range(len(pictures))]
    for name, picture in zip(names, pictures, strict=True):
        write_values(picture, folder / name)
    pd.DataFrame({"file": names, "a": np.sqrt(np.arange(len(names)))}).to_csv(
        folder / "labels.csv", index=False
    )
    return folder


def spoiled(pictures, where, value):
    pictures[where] = value
    return pictures


def words(scale, offset=0, channels=1):
    return (offset + scale * RAMPS.repeat(channels, -1)).astype(np.uint16)


def floats(scale, offset=0, channels=1):
    return (offset + scale * RAMPS.repeat(channels, -1)).astype(np.float32)


DEEP = {
    "a hot pixel": spoiled(words(1000), np.s_[0, 0, 0], 65535),
    "a hot column in all": spoiled(words(1000), np.s_[:, :, 3], 60000),
    "an overexposed picture": spoiled(words(300), 0, 65535),
    "a high background": words(400, 30000),
    "few counts": words(90),
    "48-bit colour": words(1000, channels=3),
    "small floats": floats(1.5e-3),
    "large floats": floats(3e7),
    "float colour": floats(0.01, channels=3),
    "signed floats": floats(2, -1),
    "a no-data patch": spoiled(floats(5), np.s_[0, :4, :4], -9999),
    "doubles": 1e-9 * RAMPS,
    "Hounsfield units": (1500 * RAMPS - 1000).astype(np.int16),
}


def train(data, out, **options):
    return crlkit.train("supervised", data, out=out, steps=2, width=8, report=False, **options)


@pytest.mark.parametrize("kind", DEEP)
def test_deep_pictures_keep_their_contrast_as_files_and_as_arrays(kind, tmp_path):
    stored = load_data(save(tmp_path, DEEP[kind])).observations()
    assert len(np.unique(stored[-1])) >= 64
    assert np.array_equal(stored, load_data(DEEP[kind]).observations())


@pytest.mark.parametrize(("suffix", "channels"), [("png", 3), ("png", 4), ("ppm", 3), ("pgm", 1), ("tif", 4)])
def test_16_bits_survive_a_file(suffix, channels, tmp_path):
    values = np.random.default_rng(0).integers(2**16, size=(5, 7, channels)).astype(np.uint16)
    write_values(values, path := tmp_path / f"a.{suffix}")
    with Image.open(path) as image:
        for source in (path, image):
            assert read_values(source).dtype == np.uint16 and np.array_equal(read_values(source), values)


@pytest.mark.parametrize(
    "layout", [{"tile": (16, 16)}, {"bigtiff": True}, {"byteorder": ">", "compression": "zlib"}]
)
def test_48_bit_tiffs_in_any_layout(layout, tmp_path):
    values = words(4000, channels=3)[3, :10]
    turn = [(274, "H", 1, 6, True)]
    tifffile.imwrite(tmp_path / "a.tif", np.rot90(values), photometric="rgb", extratags=turn, **layout)
    assert np.array_equal(read_values(tmp_path / "a.tif"), values)


@pytest.mark.parametrize("odd", ["bright", "colour", "large"])
def test_a_picture_that_the_sample_missed_still_counts(odd, tmp_path):
    pictures = [words(1000)[row % 30] for row in range(130)]
    pictures[1] = {
        "bright": 3 * pictures[0],
        "colour": pictures[0].repeat(3, 2),
        "large": pictures[0].repeat(2, 0),
    }[odd]
    data = load_data(save(tmp_path, pictures))
    assert data.observations(1).max() < 255
    assert (data.shape[0] == 3) == (odd == "colour")
    assert any("--pad" in note for note in data.description.notes) == (odd == "large")
    assert load_data(tmp_path).folder == data.folder


@pytest.mark.parametrize(("dtype", "late"), [(np.uint8, 200), (np.float32, 3.0)])
def test_late_rows_of_a_large_array_still_count(dtype, late, monkeypatch):
    monkeypatch.setattr(arrays, "SURVEYED_BYTES", 0)
    pictures = np.ones((5000, 2, 2), dtype)
    pictures[-1] = late
    stored = np.concatenate([block for _, block in load_data(pictures).blocks(999)])
    assert stored[0, 0, 0, 0] == pytest.approx(stored[-1, 0, 0, 0] / late, abs=1)


@pytest.mark.parametrize("kind", ["a hot pixel", "small floats", "48-bit colour", "signed floats", "masks"])
def test_every_way_in_gives_one_code(kind, tmp_path, cli):
    pictures = DEEP.get(kind, (RAMPS > 0.4).astype(np.uint8))
    own = (pictures, np.sqrt(np.arange(30))) if kind == "masks" else save(tmp_path / "own", pictures)
    run = train(own, tmp_path / "run")
    expected, picture = run.encode(run.load_data().observations(5)), pictures[5]
    others = save(tmp_path / "others", [picture, *np.zeros((3, 32, 16, 1), picture.dtype)])
    np.savez(tmp_path / "alone.npz", images=picture[None])
    ways = [others / "000.tif", picture, torch.tensor(picture).permute(2, 0, 1)[None], load_data(others)]
    for way in ways:
        assert np.allclose(np.ravel(run.encode(way))[0], expected, atol=1e-6)
    for source in (others, tmp_path / "alone.npz"):
        cli("encode", run.folder, source, "--out", tmp_path / "codes.csv")
        assert np.allclose(pd.read_csv(tmp_path / "codes.csv").iloc[0, -1], expected, atol=1e-6)


def test_pictures_off_the_runs_scale_are_refused(tmp_path, cli):
    run = train(save(tmp_path / "own", DEEP["a hot pixel"]), tmp_path / "run")
    assert run.load_data().folder == load_data(tmp_path / "own").folder
    run.encode(spoiled(words(1000), np.s_[:, 5, 5], 65535))
    brighter = save(tmp_path / "brighter", words(4000))
    with pytest.raises(CrlkitError, match="would be clipped"):
        run.encode(words(4000))
    command = "encode", run.folder, brighter, "--out", tmp_path / "codes.csv"
    assert "000.tif" in cli(*command, fails=True).err
    cli(*command, "--white", 4095)
    assert pd.read_csv(tmp_path / "codes.csv")["a"].nunique() > 20

    plain = train(save(tmp_path / "plain", (255 * RAMPS).astype(np.uint8)), tmp_path / "plain-run")
    for pictures in (words(1000), floats(200)):
        with pytest.raises(CrlkitError, match="--white"):
            plain.encode(pictures)


def test_padding_keeps_the_size_of_crops(tmp_path):
    crops = [np.full((side, side + 4, 1), 200, np.uint8) for side in range(6, 30, 2)]
    assert "--pad" in load_data(save(tmp_path / "crops", crops)).description.notes[-1]
    run = train(tmp_path / "crops", tmp_path / "run", pad=True, size=16)
    data = run.load_data()
    assert (data.observations() > 0).sum((1, 2, 3)).tolist() == [crop.size // 4 for crop in crops]
    for way in (crops, data.observations(), tmp_path / "crops"):
        assert np.allclose(run.encode(way), run.encode(data), atol=1e-6)
    with pytest.raises(CrlkitError, match="larger than"):
        run.encode(np.zeros((40, 40, 1), np.uint8))


@pytest.mark.parametrize("channels", [1, 3])
def test_a_run_from_before_conversions_were_stored_reads_as_it_did(channels, tmp_path):
    run = train(save(tmp_path / "own", words(1000, channels=channels)), tmp_path / "run")
    stored = json.loads((run.folder / "run.json").read_text())
    del stored["data"]["conversion"]
    stored["data"]["options"] = {"white": 1023} if channels == 1 else {}
    old = shutil.copytree(run.folder, tmp_path / "old")
    (old / "run.json").write_text(json.dumps(stored))
    run, pictures = crlkit.load_run(old), words(3000, channels=channels)
    greys = np.rint(pictures * (255 / 1023)).clip(0, 255) if channels == 1 else pictures >> 8
    expected, folder = run.encode(greys.astype(np.uint8)), save(tmp_path / "new", pictures)
    for way in (folder, run.load_data(folder), load_data(folder), np.moveaxis(greys / 255, -1, 1)):
        assert np.allclose(run.encode(way), expected, atol=1e-6)
