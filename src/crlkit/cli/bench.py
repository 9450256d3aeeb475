from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from crlkit.bench.formats import PAGE, print_tables
from crlkit.bench.runner import BenchOptions, run_bench
from crlkit.cli.shared import JsonFlag, PluginFlag, given, output, print_json, users_code
from crlkit.core.errors import CrlkitError
from crlkit.core.progress import say
from crlkit.core.settings import parse_assignments
from crlkit.training.memory import allow_tuning


def command(
    suite_or_file: str,
    /,
    *,
    out: Path,
    data: tuple[str, ...] = (),
    options: Annotated[BenchOptions | None, Parameter(name="*")] = None,
    as_json: JsonFlag = False,
    plugin: PluginFlag = (),
) -> None:
    """Run a grid of methods, data and seeds, and write its tables.

    Repeating the command reuses what is finished and does the rest.

    Parameters
    ----------
    suite_or_file
        A name from `crlkit list suites`, or a TOML file.
    out
        The folder for the runs and the tables.
    data
        NAME=PATH gives a data entry another source. Repeatable.
    """
    allow_tuning()
    with users_code(plugin):
        results = run_bench(suite_or_file, out, data=parse_assignments(data, "--data"), **given(options))
    if as_json:
        print_json(results.to_dict())
    else:
        print_tables(results, output)
    say(f"\nTables: {results.folder / PAGE}, and beside it as Markdown, LaTeX and CSV")
    if failures := results.failures:
        raise CrlkitError(
            f"{len(failures)} of {len(results.outcomes)} runs failed, and are marked in the tables. Repeat "
            f"the command to try them again. The first was {failures[0].cell}: {failures[0].record.error}"
        )
