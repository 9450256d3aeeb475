"""`crlkit inspect`."""

from pathlib import Path
from typing import Any

from rich import box
from rich.table import Table

from crlkit.cli.shared import DataFlags, JsonFlag, PluginFlag, given, output, print_json, users_code
from crlkit.core.graph import Edge


def command(
    data: str,
    /,
    *,
    sheet: Path | None = None,
    options: DataFlags = None,
    plugin: PluginFlag = (),
    json: JsonFlag = False,
) -> None:
    """Describe a dataset and warn of its problems.

    Args:
        data: A scene, a path or hf://OWNER/NAME/SPLIT.
        sheet: Where to write the contact sheet, a PNG file. By default it goes into the cache.
    """
    from crlkit.evaluation.inspection import inspect
    from crlkit.metrics.diagnostics import listed

    with users_code(plugin):
        found = inspect(data, sheet=sheet, **given(options))
    if json:
        print_json(found)
        return
    counts = ("samples", "instances", "views", "environments", "frames")
    output.print(", ".join(f"{key} {found[key]:,}" for key in counts if key in found).capitalize())
    if found["variables"]:
        table = Table("Variable", "Type", "Values", "Distinct", "Missing", box=box.SIMPLE_HEAD)
        for v in found["variables"]:
            values = listed(v["categories"], 5) if "categories" in v else _span(v)
            kind = v["kind"] + ", per frame" * v["per_frame"]
            table.add_row(v["name"], kind, values, f"{v['distinct']:,}", f"{v['missing']:,}")
        for column in table.columns:
            column.overflow = "fold"
        output.print(table)

    edges = ", ".join(str(Edge(*edge)) for edge in found["graph"]) or "no edges"
    lacking: dict[str, list[str]] = {}
    for method in found["methods"]:
        lacking.setdefault(" and ".join(method["lacks"]), []).append(method["name"])
    lines = [
        f"Graph: {edges if found['graph_known'] else 'unknown; give it with --graph'}",
        f"Methods that this data can support: {', '.join(lacking.pop('', ['none']))}",
        *(f"  Without {signals}, not {', '.join(names)}" for signals, names in lacking.items()),
        f"  {found['caveat']}",
        *(f"Warning: {warning}" for warning in found["warnings"]),
    ]
    if found["contact_sheet"]:
        lines.append(f"Contact sheet: {found['contact_sheet']}")
    output.print("\n".join(lines), soft_wrap=True)


def _span(variable: dict[str, Any]) -> str:
    return f"{variable['min']:.4g} to {variable['max']:.4g} {variable['unit']}" if "min" in variable else ""
