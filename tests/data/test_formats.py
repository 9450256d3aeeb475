"""Every format that Pillow reads, medical slices, and the message for the rest."""

import numpy as np
import pytest
from PIL import Image

from crlkit import CrlkitError, load_data
from crlkit.data.media.formats import read_values, write_values

PATTERN = np.arange(192, dtype=np.uint8).reshape(12, 16)


@pytest.mark.parametrize("suffix", ["pgm", "ppm", "gif", "tga", "pcx", "sgi", "jp2", "qoi", "dds"])
def test_formats_of_pillow(suffix, tmp_path):
    Image.fromarray(PATTERN).convert("L" if suffix == "pgm" else "RGB").save(tmp_path / f"a.{suffix}")
    (tmp_path / "labels.csv").write_text(f"file,dose\na.{suffix},1.5\n")
    data = load_data(tmp_path)
    assert data.names == ("dose",) and np.array_equal(data.observations(0)[..., 0], PATTERN)


@pytest.mark.parametrize("suffix", ["heic", "czi", "xyz"])
@pytest.mark.parametrize("given", ["", "labels.csv"])
def test_an_unread_format_is_named_as_the_cause(suffix, given, tmp_path):
    for row in range(3):
        (tmp_path / f"{row}.{suffix}").write_bytes(b"picture")
    (tmp_path / "labels.csv").write_text(
        "file,dose\n" + "".join(f"{row}.{suffix},{row}\n" for row in range(3))
    )
    with pytest.raises(CrlkitError, match=rf"3 \.{suffix} files, a format that"):
        load_data(tmp_path / given)


def write_dicom(path, values, kind="MONOCHROME2", **tags):
    pydicom = pytest.importorskip("pydicom")
    record = pydicom.Dataset()
    record.set_pixel_data(values, kind, 12)
    record.update({"SOPClassUID": pydicom.uid.CTImageStorage} | tags)
    record.save_as(path, enforce_file_format=True)
    return path


def test_dicom_is_read_in_its_units_and_written_back(tmp_path):
    counts = 10 * PATTERN.astype(np.uint16)
    scan = write_dicom(tmp_path / "ct.dcm", counts, RescaleSlope=2, RescaleIntercept=-1024)
    film = write_dicom(tmp_path / "film.dcm", counts, "MONOCHROME1")
    assert np.array_equal(read_values(scan)[..., 0], 2.0 * counts - 1024)
    assert np.array_equal(read_values(film)[..., 0], 4095 - counts)
    assert len(np.unique(load_data(scan).observations())) > 150
    for source in (scan, film):
        write_values(edit := read_values(source)[::-1], tmp_path / "edit.dcm", source)
        assert np.array_equal(read_values(tmp_path / "edit.dcm"), edit)
    with pytest.raises(CrlkitError, match="stack of 2 planes"):
        load_data(write_dicom(tmp_path / "cine.dcm", np.stack([counts] * 2)))
    scan.write_bytes(scan.read_bytes()[:-50])
    with pytest.raises(CrlkitError, match=r"ct\.dcm"):
        load_data(scan)


def test_nifti_looks_the_same_however_its_axes_are_stored(tmp_path):
    nibabel = pytest.importorskip("nibabel")
    plane = np.rot90(PATTERN, -1)[..., None].astype(np.int16)
    nibabel.Nifti1Image(plane, np.eye(4)).to_filename(tmp_path / "a.nii.gz")
    nibabel.Nifti1Image(plane[::-1], np.diag([-1, 1, 1, 1])).to_filename(tmp_path / "b.nii")
    (tmp_path / "labels.csv").write_text("file,age\na.nii.gz,61.5\nb.nii,70\n")
    assert np.array_equal(load_data(tmp_path).observations()[..., 0], [PATTERN] * 2)
    write_values(edit := read_values(tmp_path / "b.nii")[::-1], tmp_path / "edit.nii.gz", tmp_path / "b.nii")
    assert np.array_equal(read_values(tmp_path / "edit.nii.gz"), edit)
    nibabel.Nifti1Image(plane.repeat(3, 2), np.eye(4)).to_filename(tmp_path / "b.nii")
    with pytest.raises(CrlkitError, match=r"b\.nii.*stack of 3 planes"):
        load_data(tmp_path)
