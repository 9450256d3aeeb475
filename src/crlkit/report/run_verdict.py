"""The opening of a run's report: what can be trusted, and what is worst."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, get_args

from markupsafe import Markup

from crlkit.evaluation.counterfactuals.verdicts import Grade, Limits
from crlkit.evaluation.results import Evaluation
from crlkit.metrics.results import shown
from crlkit.report.page import badge, facts, notes, part, section
from crlkit.runs.run import Run

GRADES: tuple[Grade, ...] = get_args(Grade)
CORRELATION = Limits(0.9, 0.5)
"""Between a variable and the code that MCC matched to it."""
MOST_NAMES = 12


@dataclass(frozen=True)
class Finding:
    grade: Grade
    reason: str
    shortfall: float
    """It orders findings of one grade: higher is worse."""


class Verdict:
    """What was found of each variable's code and of its edits."""

    def __init__(self, evaluation: Evaluation) -> None:
        self.evaluation = evaluation
        self.codes = {name: _of_code(evaluation, name) for name in evaluation.matching}
        self.tests: dict[str, Any] = (evaluation.counterfactuals or {}).get("variables", {})
        self.edits = {
            name: Finding(test["verdict"], test["reason"], test["error"] or test["effectiveness"] or 0)
            for name, test in self.tests.items()
        }
        self.worst_first = sorted(self.codes | self.edits, key=self._badness, reverse=True)

    def _badness(self, name: str) -> tuple[int, int, float]:
        findings = [found[name] for found in (self.edits, self.codes) if name in found]
        ranks = [GRADES.index(finding.grade) for finding in findings]
        return max(ranks), ranks[0], findings[ranks.index(max(ranks))].shortfall


def verdict_section(run: Run, verdict: Verdict, strips: Mapping[str, Markup]) -> Markup:
    """`strips` are by the name of a variable or a code."""
    evaluation = verdict.evaluation
    lines = {}
    if verdict.codes:
        lines["Codes"] = _by_grade(verdict.codes)
    if verdict.edits:
        lines["Edits"] = _by_grade(verdict.edits)
    if run.agreement:
        lines["Restarts"] = [(Markup(), str(run.agreement))]
    if evaluation.collapse:
        # Scores that ignore the codes' scale can look good after a collapse.
        opening = part("alarm", f"{evaluation.collapse} Trust nothing below.")
    else:
        opening = part("trust", lines) if lines else Markup()
    headline = {entry["title"]: _figure(entry["value"]) for entry in evaluation.metrics.values()}
    if intervened := (evaluation.intervened or {}).get("metrics", {}).get("mcc"):
        headline["MCC under intervention"] = shown(intervened["value"])
    return section(
        "Verdict",
        opening,
        notes(_cautions(run, verdict)),
        *_worst(verdict, strips),
        facts(headline) if headline else "",
        f"A code is good if its correlation with the variable reaches {CORRELATION.weak}, and has failed "
        f"below {CORRELATION.failed}." * bool(verdict.codes and not evaluation.collapse),
    )


def _figure(value: float) -> str:
    return str(value) if isinstance(value, int) else shown(value)


def _of_code(evaluation: Evaluation, name: str) -> Finding:
    code, value = evaluation.matching[name], evaluation.metrics["mcc"]["per_factor"].get(name) or 0
    if name not in evaluation.clear_matching:
        return Finding("failed", "No code follows it more than noise would.", 1 - value)
    which = "" if code == name else f", {code},"
    grade, reason = CORRELATION.grade(value), f"Its correlation with its code{which} is {value:.2f}"
    independent = (evaluation.intervened or {}).get("metrics", {}).get("mcc", {}).get("per_factor", {})
    if grade == "good" and (apart := independent.get(name)) is not None and apart < CORRELATION.weak:
        return Finding(
            "weak", f"{reason}, but {apart:.2f} when the variables are set independently.", 1 - apart
        )
    return Finding(grade, f"{reason}.", 1 - value)


def _by_grade(findings: Mapping[str, Finding]) -> list[tuple[Markup, str]]:
    groups = {grade: [name for name in findings if findings[name].grade == grade] for grade in GRADES[::-1]}
    return [(badge(grade, grade), _listed(names)) for grade, names in groups.items() if names]


def _listed(names: list[str]) -> str:
    more = len(names) - MOST_NAMES
    return ", ".join(names[:MOST_NAMES]) + f" and {more} more" * (more > 0)


def _cautions(run: Run, verdict: Verdict) -> list[str]:
    evaluation, cautions = verdict.evaluation, [verdict.evaluation.verdict]
    mcc = evaluation.metrics.get("mcc", {})
    if not evaluation.metrics:
        cautions.append("The codes were not scored, so nothing here shows that they hold any true variable.")
    elif mcc and not mcc.get("at_chance") and mcc["value"] < mcc.get("mixed", 0) < CORRELATION.weak:
        cautions.append(f"MCC is below that of random mixtures of the variables, {mcc['mixed']:.3f}.")
    if run.can_intervene and not verdict.edits:
        cautions.append("The edits were not tested.")
    if blind := [name for name, test in verdict.tests.items() if not test["predictor_useful"]]:
        cautions.append(
            f"The predictor that judges the edits is useless for {_listed(blind)}, which it cannot read from "
            "real data. Its figures say nothing there."
        )
    if run.specification.contradictions:
        cautions.append("The training labels speak against the given graph. The notes on the data say where.")
    if run.can_intervene and (edges := run.cautions.ambiguity.arbitrary):
        pairs = _listed([f"{edge.parent} and {edge.child}" for edge in edges])
        cautions.append(f"The data could not tell the cause from the effect between {pairs}.")
    return [caution for caution in cautions if caution]


def _worst(verdict: Verdict, strips: Mapping[str, Markup]) -> list[Markup]:
    if not verdict.worst_first:
        return []
    name = verdict.worst_first[0]
    kinds = {"Edits": verdict.edits, "Code": verdict.codes}
    findings = {kind: found[name] for kind, found in kinds.items() if name in found}
    lines = {kind: [(badge(f.grade, f.grade), f.reason)] for kind, f in findings.items()}
    strip = strips.get(name) or strips.get(verdict.evaluation.matching.get(name) or "", Markup())
    content = [strip] if verdict.evaluation.collapse else [part("trust", lines), strip]
    return [Markup("<h3>The worst variable: {}</h3>").format(name), *content] if any(content) else []
