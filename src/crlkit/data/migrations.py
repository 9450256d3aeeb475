"""How releases up to 0.2.0 converted pictures. Their datasets and runs stored only a white level."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from crlkit.data.media.decoding import Observations
from crlkit.data.media.images import Conversion, Shape
from crlkit.data.media.tones import INTEGER_WHITES, ToneCurve


@dataclass(frozen=True)
class ReleasedConversion(Conversion):
    """It clips what is brighter than white, and takes the upper 8 bits of deep colour."""

    deep_colour: ClassVar[bool] = False

    def tones_of(self, picture: NDArray[Any]) -> ToneCurve:
        tones = super().tones_of(picture)
        return replace(tones, limits=None) if tones.values[1] == 65535 else tones


def stored_conversion(description: dict[str, Any], shape: Shape) -> Conversion:
    """The conversion of a run, from its data's description and its (height, width, channels)."""
    if "conversion" in description:
        content = description["conversion"]
        return replace(Conversion.from_json(content), shape=shape) if content else Conversion(shape)
    white = description["options"].get("white")
    return ReleasedConversion(shape, ToneCurve.linear(0, white, clips=True) if white else None, bool(white))


def for_source(conversion: Conversion, source: Observations) -> Conversion:
    """A run that stored no white level took each source's from its largest value."""
    if not isinstance(conversion, ReleasedConversion) or conversion.tones:
        return conversion
    survey = source.survey(False)
    if survey.is_of_masks or survey.ranges:
        survey = source.survey(True)
    if survey.is_of_masks:
        return replace(conversion, tones=ToneCurve.linear(0, 1))
    if survey.brightest_byte is not None:
        return conversion
    peak = float(np.concatenate(survey.ranges).max())
    whites = (1, *([] if peak < 32 else [255])) if survey.floats else (1, *INTEGER_WHITES)
    white = next((white for white in whites if peak <= white), peak)
    return replace(conversion, tones=ToneCurve.linear(0, white, clips=True), floats=True)


def for_arrays(conversion: Conversion) -> Conversion:
    """Floats from Python were fractions of white, whatever the training data's scale."""
    return replace(conversion, floats=False) if isinstance(conversion, ReleasedConversion) else conversion
