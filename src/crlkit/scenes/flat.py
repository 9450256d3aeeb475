"""Two-dimensional scenes, drawn straight onto Matplotlib's rasteriser without a figure or artists."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field

from crlkit.scenes.base import Scene
from crlkit.scm.model import Values

if TYPE_CHECKING:
    from matplotlib.path import Path

Limits = tuple[float, float]
SMALLEST_CANVAS = 96
"""Smaller pictures are reduced from this. Agg snaps level strokes to whole pixels, which would lose them."""


class Canvas:
    """The default subplot of a one-inch figure, with its axis hidden. Widths are in points."""

    def __init__(self, size: int, x: Limits, y: Limits) -> None:
        from matplotlib import colors, path, transforms
        from matplotlib.backends.backend_agg import RendererAgg

        self._path, self._colour = path.Path, colors.to_rgba
        self._renderer = RendererAgg(size, size, dpi=size)
        self.pixels = np.asarray(self._renderer.buffer_rgba())
        subplot = transforms.Bbox(np.array([[0.125, 0.11], [0.9, 0.88]]) * size)
        limits = transforms.Bbox(np.transpose([x, y]))
        self._to_pixels = (
            transforms.BboxTransformFrom(limits) + transforms.BboxTransformTo(subplot)
        ).frozen()
        self._pen = self._renderer.new_gc()
        self._pen.set_clip_rectangle(subplot)

    def polygon(self, corners: ArrayLike, colour: str, width: float = 1) -> None:
        """Filled and outlined. With two corners it is a straight stroke."""
        points = np.asarray(corners, float)
        self._draw(self._path(np.concatenate([points, points[:1]]), closed=True), colour, width, filled=True)

    def disc(self, centre: tuple[float, float], radius: float, colour: str) -> None:
        unit = self._path.unit_circle()
        self._draw(
            self._path(np.asarray(unit.vertices) * radius + centre, unit.codes), colour, 1, filled=True
        )

    def line(self, x: ArrayLike, y: ArrayLike, colour: str, width: float = 1) -> None:
        self._draw(self._path(np.column_stack([x, y])), colour, width, filled=False)

    def _draw(self, path: "Path", colour: str, width: float, filled: bool) -> None:
        rgba = self._colour(colour)
        self._pen.set_foreground(rgba, isRGBA=True)
        self._pen.set_linewidth(width)
        self._pen.set_capstyle("butt" if filled else "projecting")
        self._pen.set_joinstyle("miter" if filled else "round")
        self._renderer.draw_path(self._pen, path, self._to_pixels, rgba if filled else None)


class FlatScene(Scene):
    """A scene that draws one sample at a time on a white `Canvas`."""

    x_limits: ClassVar[Limits] = (0, 20)
    y_limits: ClassVar[Limits] = (0, 20)

    size: int = Field(96, ge=4, le=1024)
    """Width and height in pixels."""

    @abstractmethod
    def draw(self, canvas: Canvas, sample: Mapping[str, float]) -> None: ...

    def render(self, values: Values, view: NDArray[np.int64]) -> NDArray[Any]:
        import matplotlib
        from PIL import Image

        pictures = np.empty((len(view), self.size, self.size, 3), np.uint8)
        # Paths read these two from the user's matplotlibrc.
        with matplotlib.rc_context({"path.simplify": True, "path.simplify_threshold": 1 / 9}):
            canvas = Canvas(max(self.size, SMALLEST_CANVAS), self.x_limits, self.y_limits)
            for row, picture in enumerate(pictures):
                pixels = canvas.pixels
                pixels.fill(255)
                self.draw(canvas, {name: float(column[row]) for name, column in values.items()})
                if self.size < SMALLEST_CANVAS:
                    image = Image.fromarray(pixels).convert("RGB")
                    pixels = np.asarray(image.resize(picture.shape[:2], Image.Resampling.BICUBIC))
                for channel in range(3):  # several times faster than one copy in runs of three bytes
                    picture[..., channel] = pixels[..., channel]
        return pictures
