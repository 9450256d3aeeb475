"""A dataset in a few lines, for the terminal and for notebooks."""

import base64
import io
from html import escape

import numpy as np
from PIL import Image

from crlkit.data.dataset import INTERVENED, SPLITS, Dataset

SHOWN_VARIABLES = 40
SHOWN_PICTURES, THUMBNAIL_SIDE = 8, 96


def summary(data: Dataset) -> list[str]:
    """The data's size and the types of its variables, in two lines."""
    counts = data.table["split"].value_counts()
    splits = ", ".join(f"{counts[split]:,} {split}" for split in (*SPLITS, INTERVENED) if split in counts)
    if len(data.shape) == 3:
        colours = {1: "grey", 3: "RGB"}.get(data.shape[0], f"{data.shape[0]} channels")
        form = (
            f"{'frames' if 'time' in data.table else 'pictures'}, {data.shape[2]}×{data.shape[1]} {colours}"
        )
    else:
        form = f"vectors of {data.shape[0]} values"
    kinds: dict[str, list[str]] = {}
    for variable in data.variables[:SHOWN_VARIABLES]:
        detail = {
            "categorical": f" ({len(variable.categories)})",
            "circular": f" (period {variable.period:g})",
        }
        kinds.setdefault(variable.kind, []).append(variable.name + detail.get(variable.kind, ""))
    types = "; ".join(f"{kind} {', '.join(names)}" for kind, names in kinds.items())
    more = f"; and {len(data.names) - SHOWN_VARIABLES} more" if len(data.names) > SHOWN_VARIABLES else ""
    return [f"{len(data):,} {form}: {splits}.", f"Variables: {types or 'none'}{more}."]


def as_html(data: Dataset) -> str:
    """The summary, the graph and the notes, over a few pictures that show their labels when pointed at."""
    lines = [*summary(data), *([f"Graph: {data.graph}."] if data.graph else []), *data.description.notes]
    count = min(len(data), SHOWN_PICTURES) if len(data.shape) == 3 else 0
    pictures = "".join(_thumbnail(data, row) for row in np.linspace(0, len(data) - 1, count).astype(int))
    text = "<br>".join(map(escape, lines))
    return (
        f"<div><strong>{escape(data.description.source or 'Dataset')}</strong><p>{text}</p>{pictures}</div>"
    )


def _thumbnail(data: Dataset, row: int) -> str:
    pixels, content = data.observations(row), io.BytesIO()
    image = Image.fromarray(pixels[..., :3] if pixels.shape[2] > 2 else pixels[..., 0])
    image.thumbnail((2 * THUMBNAIL_SIDE,) * 2)
    image.save(content, "PNG")
    values = zip(data.variables[:SHOWN_VARIABLES], data.subset([row]).factors[0], strict=False)
    labels = escape(", ".join(f"{variable.name} = {variable.show(value)}" for variable, value in values))
    source = f"data:image/png;base64,{base64.b64encode(content.getvalue()).decode()}"
    style = f"display: inline; height: {THUMBNAIL_SIDE}px; margin: 2px; image-rendering: pixelated"
    return f'<img src="{source}" alt="{labels}" title="{labels}" style="{style}">'
