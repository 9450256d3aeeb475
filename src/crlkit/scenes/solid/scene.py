"""The base class of 3D scenes."""

from abc import abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from crlkit.scenes.base import Scene
from crlkit.scenes.solid.stage import Stage
from crlkit.scm.model import Values

Sample = Mapping[str, float]


class SolidScene(Scene):
    """A scene that describes each sample as a `Stage`, with as many cameras as it has `views`."""

    views = 4

    size: int = Field(64, ge=4, le=1024)
    """Width and height in pixels."""
    renderer: Literal["fast", "photoreal"] = "fast"
    """MuJoCo's rasteriser, or Mitsuba's path tracer."""
    rays: int = Field(36, ge=1, le=4096)
    """Light paths per pixel, for the photoreal renderer. Rounded up to fill a grid."""

    @abstractmethod
    def describe(self, sample: Sample) -> Stage: ...

    def render(self, values: Values, view: NDArray[np.int64]) -> NDArray[Any]:
        from crlkit.scenes.solid import fast, photoreal

        samples = zip(*(column.tolist() for column in values.values()), strict=True)
        stages = (self.describe(dict(zip(values, sample, strict=True))) for sample in samples)
        shots = ((stage, stage.cameras[camera]) for stage, camera in zip(stages, view, strict=True))
        if self.renderer == "photoreal":
            return photoreal.render(shots, self.size, self.rays)
        return fast.render(shots, self.size)

    def source_files(self) -> list[Path]:
        return list(Path(__file__).parent.glob("*.py"))
