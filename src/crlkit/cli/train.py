from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from cyclopts import App, Parameter

from crlkit.cli.app import new_app
from crlkit.cli.shared import DataFlags, JsonFlag, PluginFlag, given, output, print_json, users_code
from crlkit.core.errors import CrlkitError
from crlkit.core.progress import say
from crlkit.evaluation.results import Evaluation
from crlkit.methods.base import METHODS, MethodSettings
from crlkit.pipeline import train
from crlkit.training.memory import allow_tuning
from crlkit.training.request import Request


def app_for(arguments: Sequence[str]) -> App:
    """The command with the flags of the method that the arguments name."""
    name = next((word for word in arguments if METHODS.find(word)), None)
    if arguments and not arguments[0].startswith("-"):
        name = arguments[0]
    with users_code():
        settings = METHODS.get(name).Settings if name else MethodSettings
    command.__annotations__["settings"] = Annotated[
        settings | None, Parameter(name="*", group="Method", negative=None)
    ]
    app = new_app("crlkit train")
    app.default(command)
    return app


def command(
    method: str,
    data: str,
    /,
    *,
    request: Annotated[Request | None, Parameter(name="*")] = None,
    config: Path | None = None,
    as_json: JsonFlag = False,
    plugin: PluginFlag = (),
    options: DataFlags = None,
    settings: Any = None,
) -> None:
    """Train a method, score it on the test split and write a report.

    Repeating the command resumes an unfinished run. `crlkit train METHOD --help` shows a method's settings.

    Parameters
    ----------
    method
        A name from `crlkit list methods`, or module:name.
    data
        A scene's name, a path, or hf:// and a hub data set.
    config
        A TOML file of settings. Flags override it.
    """
    if request is None or request.out is None:
        raise CrlkitError("Name the run's folder with --out.")
    allow_tuning()
    with users_code(plugin):
        run = train(method, data, config=config, **given(request), **given(options), **given(settings))
    if as_json:
        print_json(run.scores)
        say(f"Report: {run.report}")
    else:
        output.print(Evaluation.from_dict(run.scores))
        print(f"\nReport: {run.report}")
