"""Arguments and output that several commands have in common."""

import json
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter
from rich.console import Console

from crlkit.core.discovery import load_plugin
from crlkit.core.settings import Settings
from crlkit.data.options import DataOptions

if TYPE_CHECKING:
    from crlkit.runs.run import Run

DeviceFlag = Annotated[str, Parameter(help="auto, cpu, cuda, cuda:N or mps.")]
DataFlags = Annotated[DataOptions | None, Parameter(name="*", group="Data")]
JsonFlag = Annotated[bool, Parameter(name="--json", help="Print one JSON object and nothing else.")]
DoFlag = Annotated[
    tuple[str, ...],
    Parameter(help="NAME=VALUE in the data's units, or a change by +=, -=, *= or /=. Repeatable."),
]
DirectFlag = Annotated[
    tuple[str, ...],
    Parameter(help='Confirm the direction of a learned edge that the data left open: "a->b". Repeatable.'),
]
PluginFlag = Annotated[tuple[str, ...], Parameter(help="Import this module, whose code a stored file names.")]

output = Console(markup=False, highlight=False, emoji=False)


def given(flags: Settings | None) -> dict[str, Any]:
    """The flags that the user set, as keywords."""
    return flags.model_dump(exclude_unset=True) if flags else {}


def open_run(folder: Path, plugins: Iterable[str], device: str, direct: Iterable[str] = ()) -> "Run":
    from crlkit.runs.run import load_run

    with users_code(plugins):
        run = load_run(folder, device=device)
    return run.direct("\n".join(direct)) if direct else run


@contextmanager
def users_code(plugins: Iterable[str] = ()) -> Iterator[None]:
    """What a user's code prints goes to standard error, where it cannot spoil the JSON."""
    with redirect_stdout(sys.stderr):
        for module in plugins:
            load_plugin(module)
        yield


def print_json(value: Any) -> None:
    print(json.dumps(value, allow_nan=False))
