"""The way back from a model's size: an edit at the input's own size, channels, type and range."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from crlkit.data.media.images import Conversion, opaque

LUMA = np.array([0.299, 0.587, 0.114], np.float32)
FAINT_CONTRAST = 0.05
"""Of white. Changes among weaker edges than this are taken for shading."""
RESHAPED = 0.1
"""The share of a neighbourhood's variance that an edit must change for the old detail to go."""
REPLACED = 0.3
"""Of white. A larger change puts something else there, unless the pattern around it stays."""
WIDE, MAX_GAIN = 7, 2
NEARLY_WHITE = 0.95


def restored(
    original: NDArray[Any], converted: NDArray[np.uint8], edited: NDArray[np.uint8], conversion: Conversion
) -> NDArray[Any]:
    """`original` with the change from `converted` to `edited`. All are (height, width, channels).

    The detail that the conversion lost is kept where the edit leaves edges in place, as shading does. Where
    it moves them, that detail would be their ghost, and is dropped.
    """
    if original.dtype == bool:
        return restored(original * np.uint8(255), converted, edited, conversion) > 127
    if original.shape == edited.shape and original.dtype == np.uint8 and np.array_equal(original, converted):
        return edited
    colours, alpha = conversion.without_alpha(original)
    old, new = (_content(picture, colours.shape, conversion) for picture in (converted, edited))
    if np.array_equal(old, new):
        return original.copy()

    tones, size = conversion.tones_of(colours), colours.shape[:2]
    black, white = tones.values[0], tones.values[-1]
    seen = colours if alpha is None else alpha * colours + (1 - alpha) * white
    keep = _enlarged(_detail_kept(old / 255, new / 255), size, Image.Resampling.BILINEAR)
    before, after = (_enlarged(tones.to_values(picture), size) for picture in (old, new))
    # Hot pixels may lie beyond the curve, and are not pulled back to it.
    result = (after + keep * (seen - before)).clip(np.minimum(seen, black), np.maximum(seen, white))
    untouched = (before == after).all(-1, keepdims=True) & (keep == 1)
    if alpha is not None:
        span = white - black
        layer, alpha = _layer((result - black) / span, (seen - black) / span, (colours - black) / span, alpha)
        result = np.concatenate([black + span * layer, alpha * opaque(original)], axis=-1)
    if original.dtype.kind != "f":
        result = np.rint(result).clip(np.iinfo(original.dtype).min, np.iinfo(original.dtype).max)
    return np.where(untouched, original, result.astype(original.dtype))


def _content(
    picture: NDArray[np.uint8], shape: tuple[int, ...], conversion: Conversion
) -> NDArray[np.float32]:
    """A stored picture without its padding, and grey if the input was."""
    width, height = conversion.size_of(shape[1], shape[0], "the picture")
    top, left = (picture.shape[0] - height) // 2, (picture.shape[1] - width) // 2
    content = picture[top : top + height, left : left + width].astype(np.float32)
    return content @ LUMA[:, None] if content.shape[2] == 3 and shape[2] == 1 else content


def _detail_kept(old: NDArray[Any], new: NDArray[Any]) -> NDArray[Any]:
    """For each pixel, the factor on the input's detail: 0 for a new shape, and else the change in light."""

    def mean(picture: NDArray[Any], side: int = 3) -> NDArray[Any]:
        return np.asarray(ndimage.uniform_filter(picture, (side, side, 1)))

    def covariance(first: NDArray[Any], second: NDArray[Any], side: int = 3) -> NDArray[Any]:
        products = mean(first * second, side) - mean(first, side) * mean(second, side)
        return np.asarray(products.mean(-1, keepdims=True))

    def reshaped(before: NDArray[Any]) -> NDArray[Any]:
        total = covariance(before, before) + covariance(new, new) + FAINT_CONTRAST**2
        return np.asarray(covariance(new - before, new - before) / total)

    change, light = (mean(picture).mean(-1, keepdims=True) for picture in (new - old, old))
    gain = (1 + change / (light + FAINT_CONTRAST)).clip(0, MAX_GAIN)
    spreads = np.abs(covariance(old, old, WIDE) * covariance(new, new, WIDE))
    same_pattern = (covariance(old, new, WIDE) / np.sqrt(spreads + (FAINT_CONTRAST / 4) ** 4)).clip(0, 1)
    replaced = np.abs(new - old).max(-1, keepdims=True) * (1 - same_pattern**4)
    keep = np.exp(
        -((np.minimum(reshaped(old), reshaped(gain * old)) / RESHAPED) ** 2) - (replaced / REPLACED) ** 4
    )
    return np.asarray(
        gain * ndimage.minimum_filter(keep, (3, 3, 1))
    )  # An enlarged edge rings past its pixel.


def _enlarged(
    picture: NDArray[Any], size: tuple[int, ...], resampling: Image.Resampling = Image.Resampling.BICUBIC
) -> NDArray[np.float32]:
    planes = (Image.fromarray(plane) for plane in np.moveaxis(picture.astype(np.float32), -1, 0))
    return np.stack([np.asarray(plane.resize((size[1], size[0]), resampling)) for plane in planes], axis=-1)


def _layer(
    wanted: NDArray[Any], seen: NDArray[Any], colours: NDArray[Any], alpha: NDArray[Any]
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Colours and alpha that look like `wanted` over white. Alpha changes only where things come or go."""
    needed, was_needed = (1 - picture.min(-1, keepdims=True) for picture in (wanted, seen))
    is_cut_out = alpha.min() == 0
    vacated = is_cut_out & (needed < 1 - NEARLY_WHITE) & (was_needed > 2 * (1 - NEARLY_WHITE))
    arrived = needed - alpha > 1 - NEARLY_WHITE
    alpha = np.where(vacated, 0, np.where(arrived, np.where(alpha == 0, 1, needed), alpha))
    unblended = 1 - (1 - wanted) / np.maximum(alpha, 1e-6)
    return np.where(alpha > 0, unblended.clip(0, 1), colours), alpha
