"""Single slices in DICOM and NIfTI files, in their physical units. They need the extra `medical`."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crlkit.core.errors import CrlkitError, import_extra

DICOM, NIFTI = (".dcm", ".dicom", ".ima"), (".nii", ".nii.gz")
SUFFIXES = (*DICOM, *NIFTI)


def read_slice(path: Path, max_pixels: int) -> NDArray[Any]:
    """(height, width, channels), brighter for larger values."""
    return (_read_dicom if path.name.lower().endswith(DICOM) else _read_nifti)(path, max_pixels)


def write_slice(values: NDArray[Any], path: Path, source: Path | None) -> None:
    """The inverse of `read_slice`, with the header of the file that the values came from."""
    suffixes = DICOM if path.name.lower().endswith(DICOM) else NIFTI
    if source is None or not source.name.lower().endswith(suffixes):
        raise CrlkitError(f"Only a {suffixes[0]} picture can be saved as one. Name a .png or .tif file.")
    (_write_dicom if suffixes is DICOM else _write_nifti)(values, path, source)


def _check(planes: int, pixels: int, max_pixels: int) -> None:
    if planes > 1:
        raise ValueError(f"it is a stack of {planes} planes; save one plane, or a projection, per file")
    if pixels > max_pixels:
        raise ValueError(f"it is over the limit of {max_pixels:,} pixels")


def _read_dicom(path: Path, max_pixels: int) -> NDArray[Any]:
    pydicom = import_extra("pydicom", "medical")
    try:
        record = pydicom.dcmread(path)
        _check(int(record.get("NumberOfFrames") or 1), record.Rows * record.Columns, max_pixels)
        values = record.pixel_array
    except (pydicom.errors.InvalidDicomError, pydicom.errors.BytesLengthException, AttributeError) as error:
        raise ValueError(f"it is not a DICOM picture ({error})") from None
    if record.PhotometricInterpretation == "PALETTE COLOR":
        return np.asarray(pydicom.pixels.apply_color_lut(values, record))
    values = _in_monochrome2(values, record)
    slope, intercept = _rescale(record)
    return np.atleast_3d(values if (slope, intercept) == (1, 0) else np.float32(slope) * values + intercept)


def _write_dicom(values: NDArray[Any], path: Path, source: Path) -> None:
    pydicom = import_extra("pydicom", "medical")
    record = pydicom.dcmread(source)
    (slope, intercept), bits, kind = _rescale(record), record.BitsStored, record.PhotometricInterpretation
    if values.shape[2] == 3:
        stored, bits, kind = values, 8 * values.itemsize, "RGB"
    else:
        lowest = -(2 ** (bits - 1)) * record.PixelRepresentation
        counts = np.rint((values[..., 0] - intercept) / slope).clip(lowest, lowest + 2**bits - 1)
        stored = _in_monochrome2(counts.astype(record.pixel_array.dtype), record)
    record.file_meta.TransferSyntaxUID = pydicom.uid.ExplicitVRLittleEndian
    # An edit must not pass for the scan: it gets its own identifiers, and is marked as derived.
    record.set_pixel_data(stored, kind, bits, generate_instance_uid=True)
    record.SeriesInstanceUID, record.ImageType = pydicom.uid.generate_uid(), ["DERIVED", "SECONDARY"]
    record.save_as(path)


def _rescale(record: Any) -> tuple[float, float]:
    return float(record.get("RescaleSlope") or 1), float(record.get("RescaleIntercept") or 0)


def _in_monochrome2(values: NDArray[Any], record: Any) -> NDArray[Any]:
    """MONOCHROME1 counts from white. Mirroring the stored range is its own inverse."""
    if record.PhotometricInterpretation != "MONOCHROME1":
        return values
    return (-1 if record.PixelRepresentation else 2 ** int(record.BitsStored) - 1) - values


def _read_nifti(path: Path, max_pixels: int) -> NDArray[Any]:
    nibabel = import_extra("nibabel", "medical")
    try:
        volume = nibabel.load(path, mmap=False)
    except (nibabel.filebasedimages.ImageFileError, nibabel.spatialimages.HeaderDataError) as error:
        raise ValueError(f"it is not a NIfTI picture ({error})") from None
    sides = sorted(volume.shape)
    _check(int(np.prod(sides[:-2])), int(np.prod(sides)), max_pixels)
    values = np.asanyarray(volume.dataobj)
    if values.dtype.kind not in "iuf" or values.squeeze().ndim != 2:
        raise ValueError(f"it holds {values.dtype} of shape {values.shape}, and not one plane of numbers")
    # Files store their axes in any order and direction. This shows them as viewers do, front or top upwards.
    turns = nibabel.io_orientation(volume.affine)
    values = values.reshape((*values.shape, 1)[:3]).astype(values.dtype.newbyteorder("="), copy=False)
    return np.rot90(nibabel.apply_orientation(values, turns).squeeze())[..., None]


def _write_nifti(values: NDArray[Any], path: Path, source: Path) -> None:
    nibabel = import_extra("nibabel", "medical")
    volume = nibabel.load(source)
    positions = np.arange(np.prod(volume.shape)).reshape((*volume.shape, 1)[:3])
    shown = np.rot90(nibabel.apply_orientation(positions, nibabel.io_orientation(volume.affine)).squeeze())
    stored = np.empty(positions.size, values.dtype)
    stored[shown] = values[..., 0]
    nibabel.save(type(volume)(stored.reshape(volume.shape), volume.affine, volume.header), path)
