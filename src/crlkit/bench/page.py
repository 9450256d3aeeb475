"""The results as one HTML page, with plots."""

import math
import warnings
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
from markupsafe import Markup

from crlkit.bench.columns import Column
from crlkit.bench.formats import PAGE, PLOT
from crlkit.bench.results import Line, Results
from crlkit.bench.tables import Table, general_notes, score_tables, seed_table, titles
from crlkit.core.files import replacing
from crlkit.report.figures import COLOURS, embed_figure, new_figure
from crlkit.report.page import notes, part, section, write_page

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

GREY = "#8a94a0"
MAX_PLOTTED_LINES = 60
LABEL_LENGTH = 40
UNCLIPPED: dict[str, Any] = {"clip_on": False, "in_layout": False}
"""Markers at a score of 1 lie on the edge."""
DASHES = ("--", ":", "-.", (0, (6, 2, 1, 2, 1, 2)))


def write_report(results: Results) -> None:
    tables, names = score_tables(results), titles(results)
    swept = [table for table in tables if _has_scores(table) and len(table.lines[0].point) == 1]
    sections = []
    (results.folder / PLOT).unlink(missing_ok=True)
    if swept:
        figure = sweep_plot(swept, names)
        caption = "Lines are means over the seeds. Bands reach from the lowest seed to the highest."
        sections.append(section("Sweeps", embed_figure(figure, caption)))
        with replacing(results.folder / PLOT) as temporary, warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing from font")
            figure.savefig(temporary, dpi=130, metadata={"Software": None})
    for table in tables:
        content = [_table(table), *table.notes]
        if _has_scores(table) and not table.lines[0].point and len(table.lines) <= MAX_PLOTTED_LINES:
            published = " A cross is the published figure." * any(line.published for line in table.lines)
            caption = f"A dot is one seed, and a bar ends at the mean.{published}"
            content.append(embed_figure(seed_plot(table.lines, names), caption))
        sections.append(section(table.title, *content))
    remarks = {text: None for outcome in results.outcomes for text in outcome.record.warnings}
    sections += [
        section("Notes", *general_notes(results), notes(remarks)),
        section("Every seed", _table(seed_table(results))),
    ]
    grid, trial = results.layout.grid, " (quick trial)" * results.layout.quick
    write_page(results.folder / PAGE, grid.title + trial, sections, grid.summary)


def seed_plot(lines: list[Line], names: dict[Column, str]) -> "Figure":
    """A panel for each score, with a bar for each row."""
    figure = new_figure(min(13.5, 2.4 + 2 * len(names)), 0.8 + 0.24 * len(lines))
    panels = figure.subplots(1, len(names), squeeze=False, gridspec_kw={"wspace": 0.1})[0]
    for axes, (column, name) in zip(panels, names.items(), strict=True):
        means = [line.statistics(column)["mean"] or 0 for line in lines]
        colours = [GREY if line.is_reference else COLOURS[0] for line in lines]
        axes.barh(range(len(lines)), means, 0.62, color=colours, alpha=0.4)
        dots = [(value, y) for y, line in enumerate(lines) for value in line.values[column].values()]
        crosses = [(line.published.get(column.score, np.nan), y) for y, line in enumerate(lines)]
        axes.plot(*np.reshape(dots, (-1, 2)).T, "o", color="#1c2530", markersize=2.8, **UNCLIPPED)
        axes.plot(*np.transpose(crosses), "x", color=COLOURS[1], markersize=6, **UNCLIPPED)
        axes.set(ylim=(len(lines) - 0.5, -0.5), yticks=[])
        axes.set_xlim(*_limits(column, [value for value, _ in dots]))
        axes.set_title(name, fontsize=10)
        axes.tick_params(labelsize=9)
        axes.locator_params(axis="x", nbins=3)
    panels[0].set_yticks(range(len(lines)), [_label(line, lines) for line in lines])
    return figure


def sweep_plot(tables: list[Table], names: dict[Column, str]) -> "Figure":
    """A panel for each swept data entry and score, with a curve for each row."""
    across = len(tables) if len(tables) > 1 else min(len(names), 3)
    down = math.ceil(len(names) * len(tables) / across)
    figure = new_figure(1.8 + 3.2 * across, 0.3 + 2.6 * down)
    panels = [figure.add_subplot(down, across, place + 1) for place in range(len(names) * len(tables))]
    lines = [line for table in tables for line in table.lines]
    styles: dict[str, dict[str, Any]] = {}
    for is_reference in (False, True):
        labels = dict.fromkeys(_label(line, lines) for line in lines if line.is_reference == is_reference)
        for index, label in enumerate(labels):
            styles[label] = (
                {"color": GREY, "linestyle": DASHES[index % len(DASHES)], "linewidth": 1.2}
                if is_reference
                else {"color": COLOURS[index % len(COLOURS)], "marker": "os^D"[index // len(COLOURS) % 4]}
            )
    curves = {}
    for axes, (column, table) in zip(panels, product(names, tables), strict=True):
        for label, style in styles.items():
            own = [line for line in table.lines if _label(line, lines) == label]
            if any(line.values[column] for line in own):
                curves[label] = _curve(axes, own, column, style)
        [setting] = table.lines[0].point
        axes.set(xlabel=setting.replace("_", " "), ylabel=names[column])
        axes.set_ylim(*_limits(column, [v for line in lines for v in line.values[column].values()]))
        axes.grid(axis="y", color="#e1e6ec")
    for axes, table in zip(panels, tables, strict=False):
        axes.set_title(table.title[: 2 * LABEL_LENGTH], fontsize=10)
    figure.legend(curves.values(), curves.keys(), loc="outside right upper", frameon=False, fontsize=9)
    return figure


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
    return axes.plot(places, mean, markersize=4, **UNCLIPPED | style)[0]


def _limits(column: Column, values: list[float]) -> tuple[float, float]:
    highest = max(values, default=0) * 1.08 or 1
    return min([0, *values]), 1 if column.metric and max(values, default=0) <= 1 else highest


def _label(line: Line, lines: list[Line]) -> str:
    """The row's name, with its design where it comes with several."""
    several = any(o.row == line.row and o.data == line.data and o.design != line.design for o in lines)
    return line.row[:LABEL_LENGTH] + (f" ({line.design[:LABEL_LENGTH]})" if several else "")


def _has_scores(table: Table) -> bool:
    return any(values for line in table.lines for values in line.values.values())


def _table(table: Table) -> Markup:
    def stacked(figure: str) -> Markup | str:
        """The deviation goes under the mean, so that many scores fit the page."""
        mean, sign, deviation = figure.partition("±")
        return Markup("{}<small>± {}</small>").format(mean, deviation) if sign else figure

    heading = [Markup('<span style="white-space: normal">{}</span>').format(title) for title in table.heading]
    rows = [[*row[: table.words], *map(stacked, row[table.words :])] for row in table.rows]
    return part("table", heading, rows, [position >= table.words for position in range(len(heading))])
