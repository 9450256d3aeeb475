"""Edits come back as the input was: its size, channels, type and range, and its fine detail."""

import numpy as np
import pytest
import torch
from PIL import Image

import crlkit
from crlkit.data.media.formats import read_values, write_values
from crlkit.data.media.images import Conversion
from crlkit.data.media.restoring import restored
from crlkit.data.media.tones import ToneCurve
from crlkit.runs.observations import read_input

GRAIN = np.random.default_rng(0).uniform(-0.04, 0.04, (96, 128, 1))
DOWN, ACROSS = np.mgrid[:96, :128]


def disc(place):
    return (np.hypot(ACROSS - place, DOWN - 40) < 14)[..., None]


def scene(place, light=1.0):
    """A striped disc on a grainy ground."""
    return light * np.where(disc(place), 0.75 + 0.1 * (ACROSS % 2)[..., None], 0.25 + GRAIN)


def as_type(picture, dtype, white, channels):
    colours = (picture.repeat(3 if channels > 2 else 1, -1) * white).astype(dtype)
    alpha = np.full_like(colours[..., :1], np.iinfo(dtype).max) if channels in (2, 4) else colours[..., :0]
    return np.concatenate([colours, alpha], -1)


FORMS = [
    (np.uint8, 255, 1),
    (np.uint8, 255, 4),
    (np.uint16, 4000, 3),
    (np.uint16, 4000, 2),
    (np.float32, 1e-3, 1),
]


@pytest.mark.parametrize("shape", [(32, 32, 3), (24, 32, 1)])
@pytest.mark.parametrize(("dtype", "white", "channels"), FORMS)
def test_the_way_back(dtype, white, channels, shape):
    conversion = Conversion(shape, ToneCurve.linear(0, white), dtype == np.float32)
    original = as_type(scene(30), dtype, white, channels)
    converted = conversion.convert(original, "")

    def edit(picture):
        edited = conversion.convert(as_type(picture, dtype, white, channels), "")
        result = restored(original, converted, edited, conversion)
        assert (result.shape, result.dtype) == (original.shape, original.dtype)
        return result

    assert np.array_equal(edit(scene(30)), original)
    moved = edit(scene(90))
    assert np.array_equal(moved[76:], original[76:])
    left = moved[..., :1][np.hypot(ACROSS - 30, DOWN - 40) < 17] / white
    assert np.abs(left - 0.25).max() < 0.05  # Neither the disc's outline nor its stripes stay behind.
    assert np.abs(edit(scene(30, 0.85))[..., :1] / white - scene(30, 0.85)).mean() < 0.006


def test_a_cut_out_moves_with_its_alpha():
    def cut_out(place):
        return np.concatenate([np.full((96, 128, 3), 40), 255 * disc(place)], -1).astype(np.uint8)

    conversion = Conversion((48, 64, 3))
    small = (conversion.convert(cut_out(place), "") for place in (30, 90))
    result = restored(cut_out(30), *small, conversion)
    assert ((result[..., 3:] > 127) != disc(90)).sum() < 0.25 * disc(90).sum()
    assert not result[:, :60, 3].any()


@pytest.fixture(scope="module")
def specification(tmp_path_factory):
    pictures = np.stack([as_type(scene(place), np.uint16, 4000, 3) for place in range(20, 100, 4)])
    data = crlkit.load_data((pictures, np.arange(20) ** 0.5), size=16)
    out = tmp_path_factory.mktemp("run")
    return crlkit.train("supervised", data, out=out, steps=2, width=8, report=False).specification


@pytest.mark.parametrize(
    "given",
    [
        as_type(scene(30), np.uint8, 255, 4),
        as_type(scene(30), np.uint16, 4000, 1)[None, ..., 0].repeat(5, 0),
        as_type(scene(30), np.uint8, 255, 1)[..., 0],
        torch.tensor(scene(30).repeat(3, -1)).permute(2, 0, 1)[None],
        [as_type(scene(30), np.uint8, 255, 3)[:side] for side in (50, 96)],
    ],
)
def test_an_edit_that_changes_nothing_returns_the_input(given, specification):
    read = read_input(specification, given)
    result = read.in_same_form(read.data.observations())
    assert type(result) is type(given)
    for found, expected in zip(result, given, strict=True):
        assert found.dtype == expected.dtype and np.array_equal(found, expected)


def test_a_file_is_saved_as_it_came_or_as_well_as_its_format_allows(specification, tmp_path):
    write_values(original := as_type(scene(30), np.uint16, 4000, 4), tmp_path / "in.png")
    read = read_input(specification, tmp_path / "in.png")
    for name in ("out.png", "out.tif", "out.bmp"):
        read.save(0, read.data.observations(0), tmp_path / name)
    assert all(np.array_equal(read_values(tmp_path / name), original) for name in ("out.png", "out.tif"))
    assert np.abs(np.asarray(Image.open(tmp_path / "out.bmp")) - 249 * scene(30)).max() < 1
