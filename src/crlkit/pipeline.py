"""The main job: from data to a trained run, its scores and its report."""

from pathlib import Path
from typing import Any

from crlkit.core.discovery import load_object
from crlkit.core.errors import CrlkitError
from crlkit.core.files import write_json
from crlkit.core.progress import say
from crlkit.core.settings import Settings, normalise_keys, read_toml
from crlkit.data.loading import load_data
from crlkit.data.options import DataOptions
from crlkit.evaluation.evaluate import evaluate
from crlkit.evaluation.results import Evaluation
from crlkit.methods.base import Method
from crlkit.metrics.problem import Unscorable
from crlkit.report.run_report import write_report
from crlkit.runs.backbones import names_code
from crlkit.runs.run import Run
from crlkit.runs.specification import SCORES
from crlkit.scenes.base import SCENES
from crlkit.structure.learning import wants_learning
from crlkit.training.fitting import trained
from crlkit.training.reporting import OnCheck, reporting
from crlkit.training.request import Recipe, Request


def train(
    method: str | type[Method],
    data: Any,
    *,
    config: str | Path | None = None,
    report: bool = True,
    loggers: Any = None,
    callback: OnCheck | None = None,
    **settings: Any,
) -> Run:
    """Train a method, score it on the test split and write its report.

    Repeating the call resumes an unfinished run and returns a finished one.

    Args:
        method: A name from `crlkit list methods`, `module:name`, or a Method subclass.
        data: Anything that `load_data` takes.
        config: A TOML file of settings. Keywords override it.
        report: False stops after training, with the test split unread.
        loggers: One or several Lightning Fabric loggers, which get each loss term at every check.
        callback: Is called at every check with `step` and the terms, as a line of `Run.history` has them.
        settings: `out`, `seed`, `preset`, `force`, `device`, `devices`, `threads` and `tensorboard`; the
            options of `load_data`; and the method's settings, such as `steps`. Without `out` the run goes to
            the cache.
    """
    values = (_read_config(config) if config else {}) | normalise_keys(settings)
    request = Request.parse(_take(values, Request))
    options = _take(values, DataOptions)
    recipe = Recipe.parse(method, values, request.preset, learns_graph=wants_learning(options))
    with (
        reporting(loggers, callback, request.tensorboard) as on_check,
        trained(recipe, load_data(data, **options), request, on_check) as (run, dataset),
    ):
        if run.report.exists():
            say(f"{run.folder} already holds this run, finished. Add --force to train it again.")
        elif report:
            try:
                evaluation = evaluate(run, dataset)
            except Unscorable as error:
                evaluation = Evaluation({}, [f"The test split was not scored. {error}"])
            write_json(run.folder / SCORES, evaluation.to_dict())
            write_report(run, dataset, evaluation)
    return run


def _take(values: dict[str, Any], owner: type[Settings]) -> dict[str, Any]:
    """Remove the values that belong to these settings, and return them."""
    return {key: values.pop(key) for key in list(values) if key in owner.model_fields}


def _read_config(path: str | Path) -> dict[str, Any]:
    values = normalise_keys(read_toml(path))
    # A file that someone sent must not be able to run code, or to replace a run.
    backbone, decoder, like = (str(values.get(key, "")) for key in ("backbone", "decoder", "like"))
    if names_code(backbone):
        load_object(backbone, stored=True)
    if ":" in decoder:
        load_object(decoder, stored=True)
    if like:
        SCENES.get(like, stored=True)
    if keys := sorted(values.keys() & {"out", "force", "tensorboard"}):
        raise CrlkitError(f"{path} sets {keys[0]!r}, which belongs on the command line. Move it there.")
    return values
