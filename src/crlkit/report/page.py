"""One self-contained HTML page, put together from sections. Text is escaped unless it is `Markup`."""

from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, Literal

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from crlkit.core.files import write_text


def write_page(path: str | Path, title: str, sections: Iterable[Markup], subtitle: str = "") -> None:
    write_text(path, render("page.html", title=title, subtitle=subtitle, sections=list(sections)))


def render(template: str, **values: Any) -> Markup:
    """Fill a file of `templates/`."""
    return Markup(_environment().get_template(template).render(**values))


def part(name: str, *values: Any) -> Markup:
    """Call a macro of `templates/parts.html`."""
    return Markup(getattr(_environment().get_template("parts.html").module, name)(*values))


def section(title: str, *content: Markup | str, lead: str = "") -> Markup:
    """A titled card. Plain text becomes a paragraph, and a section without content is left out."""
    items = [
        item if isinstance(item, Markup) else Markup("<p>{}</p>").format(item) for item in content if item
    ]
    return part("section", title, lead, items) if items else Markup()


def table(heading: Sequence[str], rows: Iterable[Sequence[Any]]) -> Markup:
    """Words are set to the left and numbers to the right. On a phone, a wide table becomes a list."""
    cells = [[f"{cell:.4g}" if isinstance(cell, float) else cell for cell in row] for row in rows]
    numeric = [
        position > 0 and all(str(row[position]).lstrip("-−")[:1] in "0123456789" for row in cells)
        for position in range(len(heading))
    ]
    return part("table", heading, cells, numeric)


def notes(warnings: Iterable[str]) -> Markup:
    warnings = list(warnings)
    return part("notes", warnings) if warnings else Markup()


def badge(text: str, tone: Literal["good", "weak", "failed"]) -> Markup:
    """A word or two of verdict, in green, amber or red."""
    return part("badge", text, tone)


def facts(values: dict[str, Any]) -> Markup:
    """A row of headline figures, each under its name."""
    return part("facts", values)


def side_by_side(*content: Markup) -> Markup:
    """Items in a row that wraps."""
    return Markup('<div class="row">{}</div>').format(Markup().join(content)) if any(content) else Markup()


@cache
def _environment() -> Environment:
    loader = PackageLoader("crlkit.report")
    return Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
