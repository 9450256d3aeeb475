"""From the values of 16-bit and floating-point pictures to the 256 grey levels of a store, and back."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from crlkit.core.errors import CrlkitError

INTEGER_WHITES = (255, 1023, 4095, 16383, 65535)
"""A 12-bit camera fills a sixteenth of a 16-bit file's range."""
FLOAT_WHITES = (1, 255)
HEADROOM = 0.125
"""Of a range that follows the data, for new pictures that are a little brighter."""
TOLERANCE = 0.05
"""How far, as a share of the range, a picture may pass its ends."""
STRAY_PIXELS = 0.02
USUAL_SHARE = 0.9
OUTLYING = 3
"""Values this many times the usual range away get a few grey levels of their own, and leave it the rest."""
TOE, SHOULDER, KNOTS = 16, 63, 8


class ConversionError(CrlkitError):
    """A picture that a conversion was not made for."""


@dataclass(frozen=True)
class ToneCurve:
    """`values` become `greys`, with straight lines between them."""

    values: tuple[float, ...]
    greys: tuple[float, ...] = (0, 255)
    limits: tuple[float, float] | None = None
    """What a picture must stay within, but for stray pixels. Without limits it is clipped."""

    @classmethod
    def linear(cls, black: float, white: float, *, clips: bool = False) -> Self:
        if white <= black:
            raise CrlkitError(
                f"White ({white:g}) must lie above black ({black:g}). Give --black and --white."
            )
        return cls((black, white), limits=None if clips else (black, white))

    @classmethod
    def fitted(cls, ranges: NDArray[np.float64], *, integers: bool) -> Self:
        """The curve that clips none of these pictures and keeps the contrast of most. See `value_ranges`."""
        floor, ceiling = ranges[:, 0].min(), ranges[:, 3].max()
        if (
            floor >= 0
            and 1 / 256 < ceiling <= 1
            and np.allclose(255 * ranges, np.rint(255 * ranges), atol=1e-4)
        ):
            return cls.linear(0, 1)  # These were bytes, which a transform such as ToTensor has divided.
        low = float(np.quantile(ranges[:, 1], 1 - USUAL_SHARE, method="lower"))
        high = float(np.quantile(ranges[:, 2], USUAL_SHARE, method="higher"))
        if high <= low:  # Blank pictures, or lone dots and lines, which are then all that there is to see.
            low, high = min(floor, 0) if floor == ceiling else floor, ceiling
        if high <= low < 0:
            raise CrlkitError(f"The pictures hold one negative value, {low:g}. Check how they were saved.")
        from_zero = -high / 510 <= low <= high * 0.75
        low = 0 if from_zero else low
        span = high - low
        has_toe, has_shoulder = high - floor > OUTLYING * span, ceiling - low > OUTLYING * span

        if from_zero and (has_toe or floor >= -span / 510):
            black, white = 0.0, _usual_white(high, ceiling, integers)
        elif not integers and -1 <= floor < 0 and ceiling <= 1 <= 2 * span:
            return cls.linear(-1, 1)
        else:
            black, white = (low if has_toe else floor) - HEADROOM * span, None
        has_shoulder &= white is None
        white = white or (high if has_shoulder else ceiling) + HEADROOM * span

        values, greys = [black, white], [float(TOE * has_toe), float(255 - SHOULDER * has_shoulder)]
        if has_toe:
            values[:0], greys[:0] = [floor], [0]
        if has_shoulder:
            values += (black + np.geomspace(white - black, ceiling - black, KNOTS + 1)[1:]).tolist()
            greys += np.linspace(greys[-1], 255, KNOTS + 1)[1:].tolist()
        limits = float(min(black, ranges[:, 1].min())), float(max(white, ranges[:, 2].max()))
        return cls(tuple(map(float, values)), tuple(greys), limits)

    def __str__(self) -> str:
        if len(self.values) == 2:
            return f"{self.values[0]:g} is black and {self.values[1]:g} is white"
        first = int(np.diff(self.greys).argmax())
        return (
            f"{self.values[first]:g} to {self.values[first + 1]:g} fills most grey levels, and rare values "
            f"from {self.values[0]:g} to {self.values[-1]:g} share the rest"
        )

    def to_greys(self, pictures: NDArray[Any], name: str) -> NDArray[np.uint8]:
        """`pictures` are (rows, height, width, channels)."""
        self._check(pictures, name)
        return self._lookup.take(pictures) if pictures.dtype == np.uint16 else self._greys_of(pictures)

    def to_values(self, greys: NDArray[Any]) -> NDArray[np.float64]:
        return np.asarray(np.interp(greys, self.greys, self.values))

    @cached_property
    def _lookup(self) -> NDArray[np.uint8]:
        return self._greys_of(np.arange(2**16, dtype=np.uint16))

    def _greys_of(self, values: NDArray[Any]) -> NDArray[np.uint8]:
        if len(self.values) > 2:
            return np.rint(np.interp(values, self.values, self.greys)).astype(np.uint8)
        black, white = map(float, self.values)
        greys = np.multiply(values - black if black else values, np.float32(255 / (white - black)))
        return np.rint(greys.clip(0, 255, out=greys), out=greys).astype(np.uint8)

    def _check(self, pictures: NDArray[Any], name: str) -> None:
        lowest, highest = float(pictures.min()), float(pictures.max())
        check_finite([lowest, highest], name)
        if self.limits is None:
            return
        slack = TOLERANCE * (self.limits[1] - self.limits[0])
        bottom, top = self.limits[0] - slack, self.limits[1] + slack
        if bottom <= lowest and highest <= top:
            return
        ranges = value_ranges(pictures)
        clipped = (pictures < self.values[0] - slack) | (pictures > self.values[-1] + slack)
        beyond = (ranges[:, 1] < bottom) | (ranges[:, 2] > top) | (clipped.mean((1, 2, 3)) > STRAY_PIXELS)
        if beyond.any():
            lowest, _, _, highest = ranges[beyond.argmax()].tolist()
            sign = "negative " * (lowest < 0 <= self.limits[0])
            kind = "floats" if pictures.dtype.kind == "f" else "values"
            raise ConversionError(
                f"Cannot convert {name}: it has {sign}values from {lowest:g} to {highest:g}, where {kind} in "
                f"[{self.limits[0]:g}, {self.limits[1]:g}] are expected, so it would be clipped. Bring it to "
                "that scale. Commands that take DATA also take its range, as --black and --white."
            )


def value_ranges(pictures: NDArray[Any]) -> NDArray[np.float64]:
    """For each picture: its least value, the least and the greatest that fill 2×2 pixels, and its greatest.

    Hot and dead pixels, and whole lines of them, do not reach the inner two.
    """
    darkest = brightest = pictures
    if min(pictures.shape[1:3]) > 1:
        darkest, brightest = (
            keep(rows[:, :, 1:], rows[:, :, :-1])
            for keep in (np.maximum, np.minimum)
            for rows in [keep(pictures[:, 1:], pictures[:, :-1])]
        )
    axes = (1, 2, 3)
    ends = pictures.min(axes), darkest.min(axes), brightest.max(axes), pictures.max(axes)
    return np.stack(ends, axis=1).astype(np.float64)


def check_finite(values: Any, name: str) -> None:
    if not np.isfinite(values).all():
        raise CrlkitError(f"Cannot convert {name}: it has undefined (NaN) or infinite values. Fill them.")


def _usual_white(high: float, ceiling: float, integers: bool) -> float | None:
    """A conventional white, if it leaves the usual pictures a quarter of the grey levels."""
    if ceiling == 0 or (integers and ceiling == 1):  # Masks, such as dSprites, are integers of 0 and 1.
        return 1
    if not integers and 1 < ceiling < 1.1 and high >= 0.25:  # Noise or resampling has carried them past 1.
        return ceiling
    white = next(
        (white for white in (INTEGER_WHITES if integers else FLOAT_WHITES) if ceiling <= white), None
    )
    return white if white and 4 * high >= white else None
