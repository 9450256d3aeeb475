import inspect
from collections.abc import Callable
from typing import Any, Literal

from rich import box
from rich.table import Table

from crlkit.cli.shared import JsonFlag, output, print_json

Entries = list[dict[str, Any]]


def command(
    kind: Literal["methods", "decoders", "scenes", "metrics", "suites"], /, *, as_json: JsonFlag = False
) -> None:
    """List the methods, decoders, scenes, metrics or suites."""
    entries = LISTS[kind]()
    if as_json:
        print_json({kind: entries})
        return
    columns = [column for column in entries[0] if column != "settings"]
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, show_lines=kind == "methods")
    table.columns[0].no_wrap = True
    for entry in entries:
        cells = (entry[column] for column in columns)
        table.add_row(
            *(", ".join(cell) or "nothing" if isinstance(cell, list) else str(cell) for cell in cells)
        )
    output.print(table)


def _summary(cls: type) -> str:
    return " ".join((inspect.getdoc(cls) or "").partition("\n\n")[0].split())


def _methods() -> Entries:
    from crlkit.methods.base import METHODS

    return [
        {
            "name": name,
            "summary": _summary(cls),
            "needs": sorted(cls.signals(cls.Settings.model_construct(), frozenset())),
            "identifies": cls.identifies,
            "settings": list(cls.Settings.model_fields),
        }
        for name, cls in sorted(METHODS.all().items())
    ]


def _decoders() -> Entries:
    from crlkit.nn.decoders import DECODERS

    return [
        {"name": name, "summary": _summary(cls), "generative": cls.generative}
        for name, cls in sorted(DECODERS.all().items())
    ]


def _scenes() -> Entries:
    from crlkit.scenes.base import SCENES

    return [
        {
            "name": name,
            "summary": _summary(cls),
            "variables": [variable.name for variable in cls().causal_model().variables],
            "settings": list(cls.model_fields),
        }
        for name, cls in sorted(SCENES.all().items())
    ]


def _metrics() -> Entries:
    from crlkit.metrics.scoring import available_metrics

    return [dict(metric) for metric in available_metrics()]


def _suites() -> Entries:
    from crlkit.bench.suites import available_suites

    return [dict(suite) for suite in available_suites()]


LISTS: dict[str, Callable[[], Entries]] = {
    "methods": _methods,
    "decoders": _decoders,
    "scenes": _scenes,
    "metrics": _metrics,
    "suites": _suites,
}
