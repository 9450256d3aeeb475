import contextlib

import numpy as np
import pytest
from PIL import Image

from crlkit import CrlkitError, load_data
from crlkit.data.media.images import find_images, read_image

PATTERN = np.kron(np.arange(12, dtype=np.uint8).reshape(3, 4) * 20, np.ones((8, 8), np.uint8))


@pytest.mark.parametrize("mode", ["L", "LA", "P", "RGB", "RGBA", "CMYK"])
def test_every_mode_gives_the_same_pixels(mode, make):
    content = make.encoded(Image.fromarray(PATTERN).convert(mode), "TIFF" if mode == "CMYK" else "PNG")
    assert np.array_equal(read_image(content, (24, 32, 3)), np.dstack([PATTERN] * 3))
    assert np.array_equal(read_image(content, (24, 32, 1))[..., 0], PATTERN)


def test_transparency_is_laid_over_white(make):
    assert read_image(Image.new("RGBA", (4, 4), (0, 0, 0, 0))).min() == 255
    assert read_image(Image.new("RGBA", (4, 4), (0, 0, 0, 128)))[0, 0].tolist() == [127] * 3
    palette = Image.new("P", (4, 4))
    palette.info["transparency"] = 0
    assert read_image(make.encoded(palette)).min() == 255


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
def test_exif_rotation_is_applied_once(suffix, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    quality = {} if suffix == "tif" else {"quality": 100}
    Image.fromarray(np.rot90(PATTERN)).save(tmp_path / f"a.{suffix}", exif=exif, **quality)
    picture = load_data(tmp_path).observations(0)
    assert picture.shape[:2] == PATTERN.shape
    assert np.abs(picture[..., 0] - PATTERN.astype(int)).max() <= 3


@pytest.mark.parametrize(
    ("suffix", "dtype"), [("png", "<u2"), ("tif", "<u2"), ("tif", ">u2"), ("tif", "<i4")]
)
def test_deep_pictures_share_one_scale(suffix, dtype, tmp_path):
    for name, value in {"a": 1000, "b": 4000}.items():
        Image.fromarray(np.full((8, 8), value, dtype)).save(tmp_path / f"{name}.{suffix}")
    data = load_data(tmp_path)
    assert data.observations()[:, 0, 0].tolist() == [[62], [249]]
    white = data.description.options["white"]
    assert np.array_equal(read_image(tmp_path / f"a.{suffix}", (8, 8, 1), white=white), data.observations(0))
    assert load_data(tmp_path, white=65535).observations()[:, 0, 0].tolist() == [[4], [16]]


def test_16_bit_beside_8_bit_uses_the_full_range(tmp_path, make):
    Image.fromarray(np.full((12, 16), 10 * 257, np.uint16)).save(tmp_path / "a.png")
    make.flat(10).save(tmp_path / "b.png")
    assert make.brightness(load_data(tmp_path)).tolist() == [10, 10]


def test_another_aspect_is_fitted_without_distortion():
    square = np.zeros((32, 64), np.uint8)
    square[8:24, 24:40] = 255
    bright = read_image(Image.fromarray(square), (32, 32, 1))[..., 0] > 127
    assert bright.any(0).sum() == bright.any(1).sum() == 8


@pytest.mark.parametrize(
    ("size", "option", "shape"),
    [((96, 96), None, (96, 96)), ((800, 600), None, (96, 128)), ((40, 20), 64, (32, 64))],
)
def test_stored_size(size, option, shape, tmp_path, make):
    make.flat(9, size, "L").save(tmp_path / "a.png")
    assert load_data(tmp_path, size=option).shape == (1, *shape)


def test_one_colour_picture_makes_all_colour(tmp_path, make):
    for row in range(70):
        make.flat(9, (16, 12) if row % 3 else (50, 20), "RGB" if row == 68 else "L").save(
            tmp_path / f"{row:02d}.png"
        )
    data = load_data(tmp_path)
    assert data.shape == (3, 12, 16)
    assert (data.observations() == 9).all()


@pytest.mark.parametrize("form", ["PNG", "JPEG", "BMP", "TIFF", "WEBP"])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_cut_picture_is_refused_unless_every_pixel_is_there(make, form):
    content = make.encoded(Image.fromarray(PATTERN), form)
    whole = read_image(content)
    for length in range(len(content)):
        with contextlib.suppress(CrlkitError):
            assert np.array_equal(read_image(content[:length]), whole)


def test_what_is_not_one_picture_is_refused_by_name(tmp_path, make):
    make.flat(1).save(tmp_path / "stack.tif", save_all=True, append_images=[make.flat(2)] * 2)
    make.flat(1).convert("RGBX").save(tmp_path / "four.tif")
    Image.fromarray(np.full((4, 4), -5, np.float32)).save(tmp_path / "signed.tif")
    Image.new("1", (9000, 9000)).save(tmp_path / "huge.png")
    (tmp_path / "cut.png").write_bytes(make.encoded(Image.fromarray(PATTERN))[:55])
    (tmp_path / "script.png").write_text("%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 5 5\n")
    causes = {"stack": "3 planes", "four": "4 channels", "signed": "negative", "huge": "limit"}
    causes |= {"cut": "truncated", "script": "damaged"}
    for path in find_images(tmp_path):
        with pytest.raises(CrlkitError, match=f"{path.name}.*{causes.pop(path.stem)}"):
            read_image(path, (8, 8, 3))
    assert not causes


def test_stray_files_and_runs_are_not_pictures(tmp_path):
    for name in (
        "a.PNG",
        "._a.png",
        ".DS_Store",
        "Thumbs.db",
        "__MACOSX/a.png",
        "run/run.json",
        "run/model.safetensors",
        "run/b.png",
    ):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "loop").symlink_to(tmp_path)
    assert find_images(tmp_path) == [tmp_path / "a.PNG"]


@pytest.mark.parametrize("position", [3, 19, 23, 45, 60])
def test_a_damaged_small_png_is_refused(position, tmp_path, make):
    content = make.encoded(Image.fromarray(PATTERN))
    for damaged in (content[:position], content[:position] + b"\7" * 4 + content[position + 4 :]):
        (tmp_path / "a.png").write_bytes(damaged)
        with pytest.raises(CrlkitError, match=r"a\.png"):
            read_image(str(tmp_path / "a.png"))


@pytest.mark.parametrize(("peak", "grey"), [(1, 128), (1.02, 125), (200, 0)])
def test_floats_just_past_one_are_not_black(peak, grey, tmp_path):
    pictures = np.full((5, 8, 8), 0.5, np.float32)
    pictures[0, 0, 0] = peak
    for row, picture in enumerate(pictures):
        Image.fromarray(picture).save(tmp_path / f"{row}.tif")
    for source in (tmp_path, (pictures, np.arange(5))):
        assert (load_data(source).observations(1) == grey).all()
