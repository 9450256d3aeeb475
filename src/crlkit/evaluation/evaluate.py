"""Score a run or any encoder on a dataset."""

from collections.abc import Iterable
from functools import cache, partial
from typing import Any

import numpy as np

from crlkit.core.errors import CrlkitError
from crlkit.data.dataset import Dataset
from crlkit.data.leaks import unseen
from crlkit.data.loading import load_data
from crlkit.data.simulation import Simulator, simulator_for
from crlkit.evaluation.codes import score_codes
from crlkit.evaluation.collapse import collapse
from crlkit.evaluation.counterfactuals.examiner import MOST_VARIABLES
from crlkit.evaluation.counterfactuals.runs import examine_run
from crlkit.evaluation.encoders import codes_of, resolve
from crlkit.evaluation.graphs import learned_structure
from crlkit.evaluation.intervened import score_intervened
from crlkit.evaluation.results import Evaluation
from crlkit.metrics.problem import Unscorable
from crlkit.metrics.scoring import score
from crlkit.runs.remembered import OTHER_DATA
from crlkit.runs.run import Run


def evaluate(
    model: Any,
    data: Any = None,
    *,
    split: str = "test",
    protocol: str = "default",
    metrics: str | Iterable[str] | None = None,
    context: bool = True,
    counterfactual_rows: int | None = None,
    intervened: bool = True,
    seed: int = 0,
    device: str = "auto",
    **options: Any,
) -> Evaluation:
    """Encode a split and score the codes against its factors.

    Args:
        model: A Run or its folder; a module or any callable, which gets floats in [0, 1] shaped (batch,
            channels, height, width); `module:name`; or a pretrained model as `hf://OWNER/NAME` or a folder.
        data: Anything that `load_data` takes, with its `options`. By default, what the run was trained on.
        counterfactual_rows: Edits that test each variable: by default 64 to 256, by their size. 0 for none.
        intervened: Also score independently set variables, where a simulator or a split has them.

    The other arguments are those of `score`.
    """
    if seed < 0 or (counterfactual_rows or 0) < 0:
        raise CrlkitError("--seed and --counterfactual-rows cannot be negative.")
    model = resolve(model, device)
    if data is None and not isinstance(model, Run):
        raise CrlkitError("An encoder needs data to be scored on. Give DATA after it.")
    dataset = model.load_data(data, **options) if isinstance(model, Run) else load_data(data, **options)
    if not dataset.variables:
        raise Unscorable("The data has no labels to score against. Give them with --labels FILE.")
    rows, left_out = unseen(dataset, split)
    codes, code_names = codes_of(model, rows, device), model.code_names if isinstance(model, Run) else None
    scores, of_clips = score_codes(
        rows, codes, metrics=metrics, protocol=protocol, context=context, seed=seed, code_names=code_names
    )
    result = Evaluation(**vars(scores), split=split, global_scores=of_clips.to_dict() if of_clips else None)
    result.warnings += left_out
    result.collapse = collapse(model, rows, codes, scores)
    simulator = cache(partial(simulator_for, rows))
    if intervened and (names := [name for name in ("mcc", "r2", "r2_diag", "r2_sep") if name in result]):
        plain = partial(score, metrics=names, context=False, seed=seed, code_names=code_names)
        encode = partial(codes_of, model, device=device)
        result.intervened = score_intervened(dataset, simulator, encode, plain, seed)
    if isinstance(model, Run):
        result.metrics |= learned_structure(model, rows, result.matching)
        result.graph = model.specification.learned_graph
        result.warnings += model.specification.contradictions
        if not model.specification.was_trained_on(dataset):
            result.warnings.append(OTHER_DATA)
        if model.can_intervene and model.is_named and counterfactual_rows != 0:
            world = None if "time" in rows.table else simulator()
            _add_counterfactuals(result, model, dataset, rows, world, counterfactual_rows)
    return result


def _add_counterfactuals(
    result: Evaluation, run: Run, data: Dataset, rows: Dataset, simulator: Simulator | None, count: int | None
) -> None:
    training = data.split("train") if (data.table["split"] == "train").any() else data
    labelled = {data.variables[column] for column in np.flatnonzero(np.isfinite(training.factors).any(0))}
    if data.shape != run.shape or not run.variables or not labelled >= set(run.variables):
        result.warnings.append(
            "Counterfactuals were not scored: this data differs from the run's in size or variables."
        )
        return
    if len(run.variables) > MOST_VARIABLES:
        result.warnings.append(f"Counterfactuals were scored for the first {MOST_VARIABLES} variables only.")
    result.counterfactuals = examine_run(run, rows, training, simulator, count, result.seed)
