"""A run's `report.html`."""

import numpy as np
import torch
from markupsafe import Markup

from crlkit.data.dataset import Dataset
from crlkit.evaluation.results import Evaluation
from crlkit.report.page import notes, section, table, write_page
from crlkit.report.run_curves import mechanism_section, training_section
from crlkit.report.run_diagrams import graph_diagram
from crlkit.report.run_pictures import (
    READ_ROWS,
    edit_strips,
    reconstructions,
    traversal_strips,
    without_style,
)
from crlkit.report.run_scores import edit_section, intervened_section
from crlkit.report.run_sequences import sequence_sections
from crlkit.report.run_verdict import Verdict, verdict_section
from crlkit.report.scores import score_sections
from crlkit.runs.run import Run


def write_report(run: Run, data: Dataset, evaluation: Evaluation) -> None:
    held_out, verdict = data.split(evaluation.split), Verdict(evaluation)
    rows = held_out.subset(np.random.default_rng(0).permutation(len(held_out))[:READ_ROWS])
    codes, draws = run.encode(rows, warn=False), len(run.shape) == 3 and run.can_decode
    # A method without labels knows a variable only as the code that was matched to it.
    matched = [code for name in verdict.worst_first if (code := evaluation.matching.get(name))]
    first = [*verdict.worst_first, *matched]
    edits = edit_strips(run, data.split("train"), rows, first) if draws and run.can_intervene else {}
    traversals = traversal_strips(run, rows, codes, matched) if draws else {}
    sections = [
        verdict_section(run, verdict, traversals | edits),
        _strips(
            "Counterfactuals",
            edits,
            len(run.variables),
            "A line is one held-out picture with the variable set to each value. Only its effects follow.",
        ),
        edit_section(evaluation, verdict.worst_first),
        *score_sections(evaluation),
        intervened_section(evaluation),
        *sequence_sections(run, held_out, evaluation),
        _graph(run, data, evaluation),
        _restarts(run),
        mechanism_section(run, torch.from_numpy(codes).to(run.device)) if run.can_intervene else Markup(),
        _strips(
            "Traversals",
            traversals,
            len(without_style(run.code_names)),
            "A held-out picture, decoded with one code moved across its range. Nothing else follows.",
        ),
        section(
            "Reconstructions",
            reconstructions(run, rows, codes) if draws else "",
            lead="Held-out pictures above, and decoded from their codes below.",
        ),
        training_section(run.history),
        _settings(run),
    ]
    name = data.description.source.replace("\\", "/").rstrip("/").rpartition("/")[2]
    subtitle = f"Scored on the {evaluation.split} split" if evaluation.metrics else "Not scored"
    write_page(run.report, f"{run.specification.method} on {name}", sections, subtitle)


def _strips(title: str, strips: dict[str, Markup], total: int, lead: str) -> Markup:
    remark = f"{len(strips)} of {total} are shown." if 0 < len(strips) < total else ""
    return section(title, *strips.values(), remark, lead=lead)


def _graph(run: Run, data: Dataset, evaluation: Evaluation) -> Markup:
    if learned := evaluation.learned_graph:
        diagram = graph_diagram(learned.graph, undirected=learned.undirected)
        edges = table(*learned.table()) if learned.edges else "No edge was found."
        return section(
            "Learned graph",
            diagram,
            edges,
            notes([*learned.notes, *_wrong_edges(evaluation)]),
            lead=learned.caption,
        )
    if run.graph is None:
        diagram = graph_diagram(data.graph) if data.graph else Markup()
        return section("Graph", diagram, lead="The data's graph, unknown to the method.")
    if run.method.task.graph:
        return section("Graph", graph_diagram(run.graph), lead="As the method was given it.")
    matches = {code: f"≈ {name}" for name, code in evaluation.clear_matching.items() if code != name}
    undirected = [edge[:2] for edge in run.cautions.ambiguity.arbitrary]
    return section(
        "Learned graph",
        graph_diagram(run.graph, matches, undirected=undirected),
        "After a code stands the variable that it follows." if matches.keys() & {*run.graph.names} else "",
        f"The data's graph is: {data.graph}." if data.graph else "",
        notes(_wrong_edges(evaluation)),
        lead=f"The method learned this graph{', and its counterfactuals follow it' * run.can_intervene}.",
    )


def _wrong_edges(evaluation: Evaluation) -> list[str]:
    distance, kinds = evaluation.metrics.get("shd", {}), ("missing", "extra", "reversed")
    return [f"{kind.title()} edges: {', '.join(distance[kind])}." for kind in kinds if distance.get(kind)]


def _restarts(run: Run) -> Markup:
    if not run.agreement:
        return Markup()
    lines = [(name, f"{value:.2f}") for name, value in run.agreement.per_code.items()]
    lead = "Each code's median rank correlation with its match in the other restarts. It needs no labels."
    return section("Agreement of restarts", table(["Code", "Agreement"], lines), lead=lead)


def _settings(run: Run) -> Markup:
    specification, steps = run.specification, int(run.history["step"].iloc[-1])
    settings = {"seed": specification.seed} | specification.settings | specification.versions
    seen = ", ".join(["observations", *sorted(run.method.task.signals)])
    return section(
        "Settings",
        f"In {steps:,} steps of training, the method saw: {seen}.",
        ", ".join(f"{key} = {value}" for key, value in settings.items()),
    )
