"""Scores against a swept setting of the data, with a curve for each row."""

import math
import textwrap
import warnings
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from crlkit.bench.columns import Column
from crlkit.bench.results import Line
from crlkit.bench.tables import Table
from crlkit.core.files import replacing
from crlkit.report.figures import COLOURS, new_figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

GREY = "#8a94a0"
DASHES = ("--", ":", "-.", (0, (6, 2, 1, 2, 1, 2)))
PANEL_INCHES, PANEL_LETTERS = 3.2, 36
"""One panel fits a phone at its full size."""


def sweep_plot(tables: list[Table], names: dict[Column, str], lines: list[Line]) -> "Figure":
    """A panel for each table and score, with the legend below. A row looks alike in all plots of `lines`."""
    across = len(tables) if len(tables) > 1 else min(len(names), 3)
    down, styles, curves = math.ceil(len(names) * len(tables) / across), _styles(lines), {}
    figure = new_figure(PANEL_INCHES * across, 1)
    for place, (column, table) in enumerate(product(names, tables)):
        axes = figure.add_subplot(down, across, place + 1)
        for name, style in styles.items():
            own = [line for line in table.lines if label(line, lines) == name]
            if any(line.values[column] for line in own):
                curves[textwrap.fill(name, PANEL_LETTERS)] = _curve(axes, own, column, style)
        [setting] = table.lines[0].point
        axes.set(xlabel=setting.replace("_", " "), ylabel=names[column], ylim=limits(column, lines))
        axes.grid(axis="y", color="#e1e6ec")
        if place < len(tables):
            axes.set_title(textwrap.fill(table.title, PANEL_LETTERS - 4), fontsize=10)
    columns = across * (2 if max(map(len, curves), default=0) < PANEL_LETTERS // 2 else 1)
    legend_lines = math.ceil(sum(1 + name.count("\n") for name in curves) / columns)
    figure.set_figheight(2.7 * down + 0.2 * legend_lines)
    figure.legend(
        curves.values(), curves.keys(), loc="outside lower center", ncols=columns, frameon=False, fontsize=9
    )
    return figure


def save_sweeps(path: Path, tables: list[Table], names: dict[Column, str], lines: list[Line]) -> None:
    from matplotlib import rc_context

    # Dollar signs in a user's names are not formulas.
    with replacing(path) as temporary, rc_context({"text.parse_math": False}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        sweep_plot(tables, names, lines).savefig(temporary, dpi=130, metadata={"Software": None})


def limits(column: Column, lines: list[Line]) -> tuple[float, float]:
    """The ends of a score's axis."""
    values = [value for line in lines for value in line.values[column].values()]
    values += [line.published[column.score] for line in lines if column.score in line.published]
    highest = max(values, default=0)
    return min(
        [0, *values]
    ), 1 if column.definition.higher_is_better and highest <= 1 else highest * 1.08 or 1


def label(line: Line, lines: list[Line]) -> str:
    """The row's name, with its design where it comes with several."""
    several = any(o.row == line.row and o.data == line.data and o.design != line.design for o in lines)
    return f"{line.row} ({line.design})" if several else line.row


def _styles(lines: list[Line]) -> dict[str, dict[str, Any]]:
    styles: dict[str, dict[str, Any]] = {}
    for is_reference in (False, True):
        names = dict.fromkeys(label(line, lines) for line in lines if line.is_reference == is_reference)
        for index, name in enumerate(names):
            styles[name] = (
                {"color": GREY, "linestyle": DASHES[index % len(DASHES)], "linewidth": 1.2}
                if is_reference
                else {"color": COLOURS[index % len(COLOURS)], "marker": "os^D"[index // len(COLOURS) % 4]}
            )
    return styles


def _curve(axes: "Axes", lines: list[Line], column: Column, style: dict[str, Any]) -> Any:
    places = [value for line in lines for value in line.point.values()]
    if not all(isinstance(place, int | float) for place in places):
        places = [str(place) for place in places]
    else:
        lines, places = [lines[index] for index in np.argsort(places)], sorted(places)
        if all(isinstance(place, int) for place in places):
            axes.locator_params(axis="x", integer=True)
    figures = [line.statistics(column) for line in lines]
    mean, low, high = (np.array([f[key] for f in figures], float) for key in ("mean", "minimum", "maximum"))
    if not lines[0].is_reference:
        axes.fill_between(places, low, high, color=style["color"], alpha=0.15, linewidth=0)
    # Markers at a score of 1 lie on the edge.
    return axes.plot(places, mean, markersize=4, clip_on=False, in_layout=False, **style)[0]
