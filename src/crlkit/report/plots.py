"""Small line plots as SVG, which take milliseconds. Their labels are HTML, and keep their size on a phone."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from markupsafe import Markup

from crlkit.core.variables import Variable
from crlkit.report.page import part
from crlkit.scm.model import Array

FIRST, SECOND = "var(--accent)", "var(--second)"
COLOURS = (FIRST, SECOND, "var(--good)", "var(--failed)", "#9a7fd0", "var(--soft)")


@dataclass(frozen=True)
class Curve:
    x: Array
    y: Array
    """The pen lifts over NaN."""
    colour: str
    style: Literal["solid", "dashed", "dots", "marks"] = "solid"


def plot(
    title: str,
    description: str,
    lines: Sequence[Curve],
    x_ticks: Sequence[str] | Variable,
    show: Callable[[float], str],
    x_label: str = "",
) -> Markup:
    """`x_ticks` are spread evenly, or are a variable to name the two ends. `show` writes a value of y."""
    x, y = (np.concatenate(values) for values in zip(*((line.x, line.y) for line in lines), strict=True))
    (left, right), (low, high) = ((np.nanmin(values), np.nanmax(values)) for values in (x, y))
    paths = []
    for line in lines:
        across, down = 200 * (line.x - left) / (right - left or 1), 120 * (high - line.y) / (high - low or 1)
        lifts = np.r_[True, np.isnan(down[:-1])] | (line.style in ("dots", "marks"))
        points = zip(lifts.tolist(), across.tolist(), down.tolist(), strict=True)
        path = "".join(f"M{a:.1f} {b:.1f}h0" if up else f"L{a:.1f} {b:.1f}" for up, a, b in points if b == b)
        paths.append((path, line.colour, line.style))
    ticks = [x_ticks.show(left), x_ticks.show(right)] if isinstance(x_ticks, Variable) else x_ticks
    return part("plot", title, description, paths, ticks, x_label, show(low), show(high))


def legend(colours: Mapping[str, str]) -> Markup:
    return part("legend", colours)


def plot_grid(plots: Sequence[Markup], *, wide: bool = False) -> Markup:
    """On a phone, two plots share a line unless they are `wide`."""
    return part("plots", plots, wide) if plots else Markup()
