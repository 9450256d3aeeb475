"""The tables as Markdown, LaTeX, CSV and JSON, and for the terminal. Users' text stays text in each."""

import re
from collections.abc import Iterable

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.segment import Segments
from rich.table import Table as RichTable
from rich.text import Text

from crlkit.bench.latex import latex
from crlkit.bench.records import FORMAT
from crlkit.bench.results import Results
from crlkit.bench.tables import Table, cautions, general_notes, score_tables, seed_table
from crlkit.core.files import write_json, write_text
from crlkit.tables.files import write_table

MARKDOWN, LATEX, PAGE, PLOT, JSON = "results.md", "results.tex", "results.html", "sweeps.png", "results.json"
RUNS_CSV, SUMMARY_CSV, SEEDS = "results.csv", "summary.csv", "seeds.md"
OUTPUTS = (MARKDOWN, LATEX, PAGE, PLOT, JSON, RUNS_CSV, SUMMARY_CSV, SEEDS)


def write_tables(results: Results) -> None:
    folder, tables, notes = results.folder, score_tables(results), general_notes(results)
    opening = [f"> {_in_markdown(text)}\n" for text in cautions(results)]
    parts = [*opening, *map(markdown, tables), "### Notes\n", _bullets(notes)]
    write_text(folder / MARKDOWN, "\n".join(parts))
    write_text(folder / SEEDS, markdown(seed_table(results)))
    write_text(folder / LATEX, latex(tables, notes))
    write_table(results.runs, folder / RUNS_CSV)
    write_table(results.summary, folder / SUMMARY_CSV)
    write_json(folder / JSON, {"format": FORMAT, **results.to_dict()})


def markdown(table: Table) -> str:
    rule = ["---"] * table.words + ["---:"] * (len(table.heading) - table.words)
    rows = [list(map(_in_markdown, row)) for row in (table.heading, *table.rows)]
    for row, position in table.best:
        rows[row + 1][position] = f"**{rows[row + 1][position]}**"
    body = "".join(f"| {' | '.join(row)} |\n" for row in (rows[0], rule, *rows[1:]))
    return f"### {_in_markdown(table.title)}\n\n{body}" + (
        f"\n{_bullets(table.notes)}" if table.notes else ""
    )


def print_tables(results: Results, console: Console) -> None:
    """The means alone, which fit a terminal. A wider table is not squeezed."""
    for table in score_tables(results, spread=False):
        drawn = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        for position, (title, *cells) in enumerate(zip(table.heading, *table.rows, strict=True)):
            width = max(map(cell_len, [*title.split(), *cells]))
            drawn.add_column(Text(title), justify="left" if position < table.words else "right", width=width)
        for row, (line, texts) in enumerate(zip(table.lines, table.rows, strict=True)):
            styled = (Text(text, "bold" * ((row, place) in table.best)) for place, text in enumerate(texts))
            drawn.add_row(*styled, style="italic" if line.is_reference else None)
        console.print(Text(table.title, "bold"))
        console.print(Segments(console.render(drawn, console.options.update(width=10_000))), crop=False)
        console.print(*map(Text, table.notes), "", sep="\n")
    console.print(*map(Text, general_notes(results, spread=False)), sep="\n")


def _bullets(notes: Iterable[str]) -> str:
    return "".join(f"- {_in_markdown(note)}\n" for note in notes)


def _in_markdown(text: str) -> str:
    # An underscore between two letters or digits is no emphasis.
    return re.sub(r"[\\`*\[\]<>|#$~&]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))
