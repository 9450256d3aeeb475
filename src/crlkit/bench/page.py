"""The results as one HTML page, with plots."""

import numpy as np
from markupsafe import Markup

from crlkit.bench.columns import Column
from crlkit.bench.formats import JSON, LATEX, MARKDOWN, PAGE, PLOT, RUNS_CSV, SUMMARY_CSV
from crlkit.bench.plots import label, limits, save_sweeps, sweep_plot
from crlkit.bench.results import AVERAGE, Line, Results
from crlkit.bench.tables import Table, cautions, general_notes, score_tables, seed_table, titles
from crlkit.report.figures import embed_figure
from crlkit.report.page import notes, part, render, section, side_by_side, write_page

MAX_PLOTTED_LINES = 60
DOWNLOADS = {
    "Summary CSV": SUMMARY_CSV,
    "CSV of every run": RUNS_CSV,
    "Markdown": MARKDOWN,
    "LaTeX": LATEX,
    "JSON": JSON,
}


def write_report(results: Results) -> None:
    """The overall table comes first, under any reason to doubt it."""
    grid, names = results.layout.grid, titles(results)
    # A mean over the points of a sweep would hide what the sweep is for.
    average = grid.average or not any(cell.source.point for cell in results.layout.cells)
    tables = sorted(score_tables(results, average=average), key=lambda table: table.title != AVERAGE)
    files = Markup(" · ").join(Markup('<a href="{1}" download>{0}</a>').format(*i) for i in DOWNLOADS.items())
    legend = Markup("<p>The best method is in bold, and reference rows are in italics. Download: {}</p>")
    sections = []
    for table in tables:
        before, after = (notes(cautions(results)), legend.format(files)) if table is tables[0] else ("", "")
        sections.append(
            section(table.title, before, _table(table), after, *table.notes, *_bars(table, names))
        )
    sections.insert(1, _sweeps(results, tables))
    remarks = {text: None for outcome in results.outcomes for text in outcome.record.warnings}
    seeds = Markup("<details><summary>Show the table</summary>{}</details>").format(
        _table(seed_table(results))
    )
    sections += [section("Notes", *general_notes(results), notes(remarks)), section("Every seed", seeds)]
    trial = " (quick trial)" * results.layout.quick
    write_page(results.folder / PAGE, grid.title + trial, sections, grid.summary)


def _sweeps(results: Results, tables: list[Table]) -> Markup:
    """Also writes all the panels as one picture."""
    swept = [table for table in tables if _scored(table, results.columns) and len(table.lines[0].point) == 1]
    if not swept:
        (results.folder / PLOT).unlink(missing_ok=True)
        return Markup()
    names, lines = titles(results), [line for table in swept for line in table.lines]
    save_sweeps(results.folder / PLOT, swept, names, lines)
    panels = [
        embed_figure(sweep_plot([table], {column: names[column]}, lines))
        for table in swept
        for column in _scored(table, list(names))
    ]
    caption = "Lines are means over the seeds. Bands reach from the lowest seed to the highest."
    return section("Sweeps", side_by_side(*panels), caption)


def _bars(table: Table, names: dict[Column, str]) -> list[Markup | str]:
    """A panel for each score, with a bar for each row."""
    columns = _scored(table, list(names))
    if not columns or table.lines[0].point or len(table.lines) > MAX_PLOTTED_LINES:
        return []
    published = " A cross is the published figure." * any(line.published for line in table.lines)
    panels = side_by_side(*(_panel(table.lines, column, names[column]) for column in columns))
    return [panels, f"A dot is one seed, and a bar ends at the mean.{published}"]


def _panel(lines: list[Line], column: Column, title: str) -> Markup:
    ends = limits(column, lines)

    def place(value: float) -> float:
        return float(np.interp(value, ends, (0, 1)))

    bars = [
        {
            "label": label(line, lines),
            "is_reference": line.is_reference,
            "text": f"{mean:.3f}",
            "mean": place(mean),
            "seeds": map(place, line.values[column].values()),
            "published": place(line.published[column.score]) if column.score in line.published else None,
        }
        for line in lines
        if (mean := line.statistics(column)["mean"]) is not None
    ]
    return render("bars.html", title=title, bars=bars, ends=ends, zero=place(0))


def _scored(table: Table, columns: list[Column]) -> list[Column]:
    return [column for column in columns if any(line.values[column] for line in table.lines)]


def _table(table: Table) -> Markup:
    def cell(row: int, position: int, text: str) -> Markup | str:
        if position < table.words:
            # On a phone the first cell heads its row, and a swept value alone would say nothing.
            is_swept = position == 0 and table.lines and table.lines[0].point
            setting = Markup('<span class="narrow-only">{} = </span>').format(table.heading[0])
            return setting + text if is_swept else text
        mean, sign, deviation = text.partition("±")
        shown = Markup("<strong>{}</strong>" if (row, position) in table.best else "{}").format(mean)
        # The deviation goes under the mean, so that many scores fit the page.
        return shown + Markup("<small>± {}</small>").format(deviation) if sign else shown

    rows = [[cell(row, *place) for place in enumerate(texts)] for row, texts in enumerate(table.rows)]
    numeric = [position >= table.words for position in range(len(table.heading))]
    return part(
        "table", table.heading, rows, numeric, ["reference" * line.is_reference for line in table.lines]
    )
