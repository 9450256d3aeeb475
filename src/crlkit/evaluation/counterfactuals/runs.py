"""A run as an editor, and the one figure that needs its causal model."""

from typing import Any

import numpy as np

from crlkit.data.dataset import Dataset
from crlkit.data.simulation import Simulator
from crlkit.evaluation.counterfactuals.examiner import Examiner
from crlkit.evaluation.counterfactuals.regression import Array
from crlkit.metrics.mechanism import mechanism_error
from crlkit.runs.observations import unlabelled
from crlkit.runs.run import Run
from crlkit.scm.model import Intervention

PARENT_VALUES, NOISE_DRAWS, NOISE_ROWS = 48, 192, 256
FULL_UP_TO = 20
"""An edit costs the square of the number of variables, so beyond this many, fewer parent values are tried."""


def examine_run(
    run: Run, rows: Dataset, training: Dataset, simulator: Simulator | None, count: int | None, seed: int
) -> dict[str, Any]:
    editor, examiner = run.editor, Examiner(rows, training, run.variables, run.graph, simulator, count, seed)
    scores = examiner.scores(
        lambda observations, values: editor.edit(unlabelled(observations), values),
        lambda observations: editor.values(editor.encode(unlabelled(observations))),
    )
    if simulator is not None:
        rng = np.random.default_rng([seed, 4])
        codes = editor.encode(rows.subset(rng.permutation(len(rows))[:NOISE_ROWS]))
        for column, entry in enumerate(scores["variables"].values()):
            distance = _mechanism_error(run, column, simulator, examiner.trials.labels, codes, rng)
            if distance is not None:
                entry["mechanism_error"] = distance / (
                    float(examiner.reference.codings[column].known.std()) or 1
                )
    return scores


def _mechanism_error(
    run: Run, column: int, simulator: Simulator, labels: Array, codes: Any, rng: np.random.Generator
) -> float | None:
    """Both models with the true parents set to the same values, each with its own noise."""
    variable, names, scm = run.variables[column], [other.name for other in run.variables], simulator.scm
    parents, lagged = scm.graph.parents(variable.name), any(edge.lag for edge in scm.graph.edges)
    if lagged or not parents or variable.kind == "categorical" or not set(parents) <= set(names):
        return None
    count = max(2, round(PARENT_VALUES * min(1, FULL_UP_TO / len(names)) ** 3))
    settings = np.where(np.isin(names, parents), np.repeat(labels[:count], NOISE_DRAWS, axis=0), np.nan)
    held = {name: Intervention(value=settings[:, names.index(name)]) for name in parents}
    true = scm.evaluate(scm.sample_noise(rng, len(settings)), held)[variable.name]
    noisy = codes[rng.integers(len(codes), size=len(settings))]
    learned = run.editor.values(run.editor.intervene(noisy, settings))[:, column]
    period = variable.period if variable.kind == "circular" else None
    return mechanism_error(true.reshape(-1, NOISE_DRAWS), learned.reshape(-1, NOISE_DRAWS), period)
