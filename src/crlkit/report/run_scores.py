"""The scores that only a run's report has: under intervention, and of its edits."""

from typing import Any

from markupsafe import Markup

from crlkit.evaluation.results import BASELINES, FIGURES, MEANINGS, TRIVIAL_EDITORS, Evaluation
from crlkit.metrics.results import Scores, shown
from crlkit.report.page import part, section, table

SOURCES = {
    "simulator": "drawn by the simulator with each variable shuffled on its own",
    "split": "of a split whose variables were set independently",
}


def intervened_section(evaluation: Evaluation) -> Markup:
    """Each score on such rows, beside the usual one."""
    if not evaluation.intervened:
        return Markup()
    scores, names = Scores.from_dict(evaluation.intervened), [f["name"] for f in evaluation.factors]
    columns = {"Variable": ["All", *names]}
    for key, intervened in scores.metrics.items():
        for title, entry in (("observed", evaluation.metrics[key]), ("intervened", intervened)):
            values = [entry["value"], *map(entry.get("per_factor", {}).get, names)]
            columns[f"{entry['title']} {title}"] = [*map(shown, values)]
    lead = (
        f"{scores.rows:,} rows {SOURCES[evaluation.intervened['source']]}. A code that reads a variable "
        "from its causes or effects scores well on observed rows, and falls here."
    )
    return section("Under intervention", table(list(columns), zip(*columns.values(), strict=True)), lead=lead)


def edit_section(evaluation: Evaluation, order: list[str]) -> Markup:
    """A table for each variable, with those of `order` first."""
    if not evaluation.counterfactuals:
        return Markup()
    tests = evaluation.edits()
    names = [name for name in dict.fromkeys([*order, *tests]) if name in tests]
    keys = [key for key in FIGURES if any(_is_shown(test, key) for test in tests.values())]
    return section(
        "Counterfactual scores",
        part("cards", [_card(name, tests[name], keys) for name in names]),
        TRIVIAL_EDITORS,
        " ".join(MEANINGS[key] for key in keys),
        evaluation.composition_line(),
        lead="Held-out rows, each with one variable set to another value. The worst variable comes first.",
    )


def _is_shown(test: dict[str, Any], key: str) -> bool:
    return test.get(key) is not None and not (
        key == "effectiveness" and test.get("predictor_useful") is False
    )


def _card(name: str, test: dict[str, Any], keys: list[str]) -> Markup:
    editors = {"the model": test} | {BASELINES[key]: figures for key, figures in test["baselines"].items()}
    lines = [
        (FIGURES[key], [shown(figures.get(key)) for figures in editors.values()])
        for key in keys
        if _is_shown(test, key)
    ]
    remarks = [test.get("reason", ""), f"Tested on {test['rows']:,} rows."]
    if test.get("predictor_useful") is False:
        remarks.append("The judging predictor is useless for it, so effectiveness is left out.")
    return part("card", name, test.get("verdict"), " ".join(remarks), list(editors), lines)
