"""A run's `report.html`."""

from typing import Any

import numpy as np
from markupsafe import Markup
from numpy.typing import NDArray

from crlkit.core.variables import Variable
from crlkit.data.dataset import Dataset
from crlkit.evaluation.results import Evaluation
from crlkit.report.figures import embed_picture
from crlkit.report.page import facts, notes, render, section, side_by_side, table, write_page
from crlkit.report.run_diagrams import graph_diagram, training_curves
from crlkit.report.run_sequences import sequence_sections
from crlkit.report.scores import score_sections
from crlkit.runs.run import Run

STRIP_VALUES, STRIP_ROWS, MOST_STRIPS = 7, 2, 50
TILE = 112
"""The width at which a picture is shown."""
COUNTERFACTUAL_LEGEND = (
    "Error is the squared pixel error against the simulator's true counterfactual, over that of returning "
    "the input unchanged: 0 is perfect and 1 is no better than doing nothing. Effectiveness is how far a "
    "separately trained predictor reads the edited picture from the value asked for, in standard "
    "deviations, beside its miss on real pictures and on unchanged ones. It understates an edit of an "
    "effect that its causes determine, because the predictor reads such an effect partly from the causes. "
    "Reversibility is the root-mean-square distance after an edit and its undoing; like composition, it is "
    "0 for a model that merely returns its input. Mechanism error is the Wasserstein distance between the "
    "learned and the true distribution given the parents, in standard deviations."
)


def write_report(run: Run, data: Dataset, evaluation: Evaluation) -> None:
    specification, rows = run.specification, data.split(evaluation.split)
    rows = rows.subset(np.random.default_rng(0).permutation(len(rows))[:8])
    has_pictures = len(run.shape) == 3
    headline = {entry["title"]: f"{entry['value']:.3f}" for entry in evaluation.metrics.values()}
    settings = {"seed": specification.seed} | specification.settings | specification.versions
    sections = [
        section(
            "Summary",
            facts(headline | {"Steps": f"{int(run.history['step'].iloc[-1]):,}"}),
            *([] if evaluation.learned_graph else _graph(run, data)),
            f"In training, the method saw: {', '.join(['observations', *sorted(run.method.task.signals)])}.",
        ),
        _learned_graph(evaluation),
        *score_sections(evaluation),
        *sequence_sections(run, data.split(evaluation.split), evaluation),
        _strips(run, data, rows) if has_pictures and run.can_intervene else Markup(),
        _counterfactual_scores(evaluation),
        _reconstructions(run, rows) if has_pictures and run.can_decode else Markup(),
        section(
            "Training", side_by_side(*training_curves(run.history)), lead="Each term of the loss, by step."
        ),
        section("Settings", ", ".join(f"{key} = {value}" for key, value in settings.items())),
    ]
    name = data.description.source.replace("\\", "/").rstrip("/").rpartition("/")[2]
    subtitle = f"Scored on the {evaluation.split} split" if evaluation.metrics else "Not scored"
    write_page(run.report, f"{specification.method} on {name}", sections, subtitle)


def strip(run: Run, reference: Dataset, rows: Dataset, variable: Variable) -> tuple[list[str], NDArray[Any]]:
    """Values across the variable's range, and the (rows, values, height, width, channels) counterfactuals."""
    labels = reference.factors[:, reference.names.index(variable.name)]
    low, high = np.nanquantile(labels, [0.03, 0.97])
    values = np.linspace(low, high, STRIP_VALUES)
    if variable.kind == "categorical":
        values = np.unique(labels[np.isfinite(labels)])[:STRIP_VALUES]
    asked = np.full((len(rows) * len(values), len(run.variables)), np.nan)
    asked[:, run.variables.index(variable)] = np.tile(values, len(rows))
    pictures = run.editor.edit(rows.subset(np.arange(len(rows)).repeat(len(values))), asked)
    titles = [
        variable.show(float(f"{value:.3g}") if np.ptp(values) > abs(value) / 20 else value)
        for value in values
    ]
    return titles, pictures.reshape(len(rows), len(values), *pictures.shape[1:])


def _strips(run: Run, data: Dataset, rows: Dataset) -> Markup:
    rows, strips = rows.subset(slice(STRIP_ROWS)), []
    for variable in run.variables[:MOST_STRIPS]:
        titles, pictures = strip(run, data.split("train"), rows, variable)
        with_inputs = np.concatenate([rows.observations()[:, None], pictures], axis=1)
        strips.append(_grid(f"do({variable.name})", ["input", *titles], with_inputs))
    lead = "A row is one held-out picture with the variable set to each value. Only its effects follow."
    return section("Counterfactuals", *strips, lead=lead)


def _graph(run: Run, data: Dataset) -> list[str]:
    if run.graph is None:
        caption = "That is the data's graph, unknown to the method."
        return [graph_diagram(data.graph), caption] if data.graph else []
    if run.method.task.graph:
        return [graph_diagram(run.graph)]
    truth = f" The data's graph is: {data.graph}." if data.graph else ""
    return [
        graph_diagram(run.graph),
        f"The method learned this graph, and its counterfactuals follow it.{truth}",
    ]


def _learned_graph(evaluation: Evaluation) -> Markup:
    if not (learned := evaluation.learned_graph):
        return Markup()
    diagram = graph_diagram(learned.graph, undirected=learned.undirected)
    edges = table(*learned.table()) if learned.edges else "No edge was found."
    return section("Learned graph", diagram, edges, notes(learned.notes), lead=learned.caption)


def _counterfactual_scores(evaluation: Evaluation) -> Markup:
    if not evaluation.counterfactuals:
        return Markup()
    content = table(*evaluation.counterfactual_table()), evaluation.composition_line(), COUNTERFACTUAL_LEGEND
    rows = evaluation.counterfactuals["rows"]
    lead = f"{rows:,} rows, each with a value drawn from the training labels. Lower is better."
    return section("Counterfactual scores", *content, lead=lead)


def _reconstructions(run: Run, rows: Dataset) -> Markup:
    pictures = np.stack([rows.observations(), run.reconstruct(rows)])
    return section(
        "Reconstructions",
        _grid("", [], pictures),
        lead="Held-out pictures above, and decoded from their codes below.",
    )


def _grid(caption: str, titles: list[str], pictures: NDArray[Any]) -> Markup:
    step = max(1, pictures.shape[3] // (2 * TILE))
    pictures = pictures[:, :, ::step, ::step, :3]
    cells = [[embed_picture(picture, zoom=TILE / picture.shape[1]) for picture in row] for row in pictures]
    return render("picture_grid.html", caption=caption, titles=titles, cells=cells)
