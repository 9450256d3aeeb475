"""Put Matplotlib figures and pictures into a page."""

import base64
import io
import warnings
from typing import TYPE_CHECKING

import numpy as np
from markupsafe import Markup

from crlkit.report.page import part

if TYPE_CHECKING:
    from matplotlib.figure import Figure

COLOURS = ("#2563a8", "#d9772b", "#3a9668", "#b8455a", "#7a5fb0", "#6b7785")


def new_figure(width: float = 7, height: float = 3) -> "Figure":
    """A figure of this size in inches. It does not touch pyplot, so it needs no display and no closing."""
    from matplotlib.figure import Figure

    return Figure((width, height), layout="constrained")


def embed_figure(figure: "Figure", caption: str = "") -> Markup:
    """The figure as SVG, whose text the browser draws, in any script."""
    from matplotlib import rc_context
    from matplotlib.text import Text

    for axes in figure.axes:
        axes.spines[[side for side in ("top", "right") if side in axes.spines]].set_visible(False)
        axes.get_xticklabels(), axes.get_yticklabels()  # makes the labels, so that they are found below
    for text in figure.findobj(Text):
        # Dollar signs in a user's names are not formulas; those in Matplotlib's own tick labels are.
        if "$" in text.get_text() and r"\mathdefault" not in text.get_text():
            text.set_parse_math(False)
    image = io.BytesIO()
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "crlkit"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure.savefig(image, format="svg", dpi=144, metadata={"Date": None, "Creator": None})
    return part("image", _address("svg+xml", image), caption, None, False)


def embed_picture(picture: np.ndarray, caption: str = "", zoom: float = 1) -> Markup:
    """A uint8 picture (height, width) or (height, width, channels), shown `zoom` times its size."""
    from PIL import Image

    image = io.BytesIO()
    pixels = picture[..., 0] if picture.shape[2:] == (1,) else picture
    Image.fromarray(np.ascontiguousarray(pixels)).save(image, "png", compress_level=3)
    return part("image", _address("png", image), caption, round(picture.shape[1] * zoom), zoom > 1)


def _address(kind: str, image: io.BytesIO) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(image.getvalue()).decode()}"
