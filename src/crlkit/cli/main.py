"""The `crlkit` command. A subcommand is the function `command` in the module of its name."""

import io
import os
import re
import sys
from collections.abc import Sequence
from typing import NoReturn

from cyclopts import CycloptsError

from crlkit.cli.app import new_app
from crlkit.core.errors import CrlkitError

# Summaries stand here so that --help imports none of the commands.
COMMANDS = {
    "train": "Train a method, score it on the test split and write a report.",
    "evaluate": "Score a run or any encoder on a dataset.",
    "encode": "Write the codes of every observation as a table.",
    "intervene": "Draw what pictures would have looked like under an intervention.",
    "effect": "Show how one variable responds to setting another.",
    "name": "Give the codes of a run without labels the names and units of variables.",
    "sample": "Draw new labelled pictures from a trained model.",
    "score": "Score codes against true factors.",
    "generate": "Simulate a dataset from a scene.",
    "inspect": "Describe a dataset and warn of its problems.",
    "bench": "Run a grid of methods, data and seeds, and write its tables.",
    "explore": "Open a local page with a slider for each variable.",
    "list": "List the methods, decoders, scenes, metrics or suites.",
}


def main(arguments: Sequence[str] | None = None) -> None:
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    # Worker processes would otherwise import a stray random.py from the working directory.
    os.environ.setdefault("PYTHONSAFEPATH", "1")
    # A name that the terminal cannot show should not cost the user the results.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    app = new_app(
        "crlkit", "Learn causal variables from images and video, score any encoder, and draw counterfactuals."
    )
    for position, (name, summary) in enumerate(COMMANDS.items()):
        app.command(f"crlkit.cli.{name}:command", name=name, help=summary, sort_key=position)
    try:
        if arguments[:1] == ["train"]:
            from crlkit.cli.train import app_for

            app, arguments = app_for(arguments[1:]), arguments[1:]
        app(arguments, exit_on_error=False, print_error=False)
    except CrlkitError as error:
        _fail(str(error))
    except CycloptsError as error:
        from crlkit.core.settings import ValidationError, explain

        _fail(explain(error.__cause__) if isinstance(error.__cause__, ValidationError) else str(error))
    except KeyboardInterrupt:
        raise SystemExit(130) from None
    except OSError as error:
        place = f": {error.filename}" if error.filename else ""
        _fail(f"{error.strerror or error}{place}. Check the path, its permissions and the free space.")
    except UnicodeEncodeError as error:
        name = ascii(error.object[max(error.start - 40, 0) : error.end + 20])
        _fail(f"The name in {name} cannot be written as {error.encoding}. Rename it.")
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and not re.search("allocate memory|out of memory", str(error)):
            raise
        _fail("Out of memory. Lower --size, --samples, --batch-size or --width.")


def _fail(message: str) -> NoReturn:
    print(f"Error: {message}", file=sys.stderr)
    raise SystemExit(1)
