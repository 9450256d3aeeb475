"""Arguments and output that several commands have in common."""

import json
from collections.abc import Iterable
from typing import Annotated, Any

from cyclopts import Parameter
from rich.console import Console

from crlkit.core.discovery import load_plugin
from crlkit.data.options import DataOptions

DataFlags = Annotated[DataOptions | None, Parameter(name="*", group="Data")]
JsonFlag = Annotated[bool, Parameter(name="--json", help="Print one JSON object and nothing else.")]
DoFlag = Annotated[
    tuple[str, ...], Parameter(help="An intervention, NAME=VALUE in the data's units. Repeatable.")
]
PluginFlag = Annotated[tuple[str, ...], Parameter(help="Import this module, whose code a stored file names.")]

output = Console(markup=False, highlight=False, emoji=False)


def given(options: DataOptions | None) -> dict[str, Any]:
    """The data flags that the user set, as keywords for `load_data`."""
    return options.model_dump(exclude_defaults=True) if options else {}


def load_plugins(modules: Iterable[str]) -> None:
    for module in modules:
        load_plugin(module)


def print_json(value: Any) -> None:
    print(json.dumps(value, allow_nan=False))
