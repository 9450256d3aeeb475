"""The result of an evaluation: scores, and what else the model allows to be tested."""

from collections.abc import Iterable
from dataclasses import dataclass
from html import escape
from typing import Any

from rich import box
from rich.console import Group
from rich.table import Table
from rich.text import Text

from crlkit.metrics.results import Scores, html_table, shown
from crlkit.structure.results import LearnedGraph

Rows = tuple[list[str], list[list[str]]]
"""A table's heading and lines."""
FIGURES = {
    "error": "Error",
    "effectiveness": "Effectiveness",
    "side_effects": "Side effects",
    "spill": "Spill",
    "identity": "Identity",
    "realism": "Realism",
    "reversibility": "Reversibility",
    "mechanism_error": "Mechanism error",
}
BRIEF = ("error", "effectiveness", "side_effects", "identity", "realism")
BASELINES = {
    "unchanged": "doing nothing",
    "mean": "the mean",
    "shifted": "input + mean change",
    "truth": "the truth",
}
OF_CLIPS = "Global variables, from each clip's mean code"
VERDICT_STYLES = {"good": "green", "weak": "yellow", "failed": "bold red"}
MEANINGS = {
    "error": "Error is the squared distance from the truth: 0 is perfect, and 1 is doing nothing.",
    "effectiveness": "Effectiveness is how far a separate predictor reads an edit from the value asked for, "
    "in standard deviations or as the share of wrong categories. Lower is better.",
    "side_effects": "Side effects are changes in variables that should stay: 0 is none, and 1 is as large as "
    "giving one a random value.",
    "spill": "Spill is the share of the change that falls on pixels that should stay. Lower is better.",
    "identity": "Identity is 1 if each edit is nearest to its own subject, and 0 at chance.",
    "realism": "Realism is the share of edits with the fine detail of real pictures, which score about 0.95.",
    "reversibility": "Reversibility is the distance after an edit and its undoing. Lower is better.",
    "mechanism_error": "Mechanism error is the distance between the learned and the true distribution of a "
    "variable given its parents, in standard deviations. Lower is better.",
}
TRIVIAL_EDITORS = (
    "The trivial editors are doing nothing, the mean training observation for the new labels, and the input "
    "plus the difference of two such means."
)


@dataclass(eq=False, repr=False)
class Evaluation(Scores):
    split: str = "test"
    counterfactuals: dict[str, Any] | None = None
    """For a method that can intervene: the verdicts and figures of `variables`, `pairs`, `composition`."""
    graph: dict[str, Any] | None = None
    """The estimated graph, if it was learned."""
    global_scores: dict[str, Any] | None = None
    """For clips, `Scores.to_dict()` of the global variables. The other scores are then of per-frame ones."""
    collapse: str | None = None
    """How the model has collapsed, if it has."""
    intervened: dict[str, Any] | None = None
    """`Scores.to_dict()` of MCC and R² on rows whose variables were set independently, and their `source`."""

    @property
    def learned_graph(self) -> LearnedGraph | None:
        return LearnedGraph(**self.graph) if self.graph else None

    @property
    def caption(self) -> str:
        return f"Split {self.split}{', per-frame variables' * bool(self.global_scores)}. {super().caption}"

    def edits(self) -> dict[str, Any]:
        """The figures of setting each variable, and of setting all where real pairs allow it."""
        scores = self.counterfactuals or {}
        return scores.get("variables", {}) | ({"all at once": scores["pairs"]} if scores.get("pairs") else {})

    def measured(self, keys: Iterable[str]) -> list[str]:
        """Those of these figures that any edit has."""
        return [key for key in keys if any(entry.get(key) is not None for entry in self.edits().values())]

    def verdict_table(self) -> Rows:
        """It has no lines for a run that was scored before there were verdicts."""
        entries = self.edits().items()
        lines = [[name, entry["verdict"], entry["reason"]] for name, entry in entries if "verdict" in entry]
        return ["Variable set", "Verdict", "Reason"], lines

    def counterfactual_table(self) -> Rows:
        """The model's line for each variable, and then an indented one for each baseline."""
        keys, lines = self.measured(FIGURES), []
        for name, entry in self.edits().items():
            baselines = {
                f"  {BASELINES[key]}": figures for key, figures in entry.get("baselines", {}).items()
            }
            for title, figures in [(name, entry), *baselines.items()]:
                lines.append([title, *(shown(figures.get(key)) for key in keys)])
        return ["Variable set", *(FIGURES[key] for key in keys)], lines

    def intervened_line(self) -> str:
        if not self.intervened:
            return ""
        scores, parts = Scores.from_dict(self.intervened), []
        for entry in scores.metrics.values():
            name, lowest = min(entry["per_factor"].items(), key=lambda item: item[1] or 0)
            parts.append(f"{entry['title']} {shown(entry['value'])} (lowest: {name}, {shown(lowest)})")
        return f"On {scores.rows:,} rows with independently set variables: {', '.join(parts)}."

    def composition_line(self) -> str:
        drifts = (self.counterfactuals or {}).get("composition", {})
        figures = " and ".join(f"{drift:.4f} after {edits}" for edits, drift in drifts.items())
        return f"Composition: edits that change nothing drift by {figures}."

    def __rich__(self) -> Group:
        parts: list[Any] = [Text(self.collapse, "bold red"), ""] if self.collapse else []
        parts.append(super().__rich__())
        if self.global_scores:
            parts += [
                "",
                OF_CLIPS,
                Scores.from_dict(self.global_scores),
            ]
        if self.intervened:
            parts += ["", Text(self.intervened_line())]
        if self.counterfactuals:
            parts += ["", *self._brief_counterfactuals(self.counterfactuals["rows"])]
        if self.graph:
            parts += ["", Text(str(self.learned_graph))]
        return Group(*parts)

    def _repr_html_(self) -> str:
        def paragraph(text: object) -> str:
            return f"<p>{escape(str(text))}</p>"

        parts = [f"<p><strong>{escape(self.collapse)}</strong></p>"] if self.collapse else []
        parts.append(super()._repr_html_())
        if self.global_scores:
            parts += [paragraph(OF_CLIPS), Scores.from_dict(self.global_scores)._repr_html_()]
        if self.intervened:
            parts.append(paragraph(self.intervened_line()))
        if self.counterfactuals:
            tables = (html_table(*table) for table in (self.verdict_table(), self.counterfactual_table()))
            legend = " ".join([*map(MEANINGS.__getitem__, self.measured(FIGURES)), TRIVIAL_EDITORS])
            parts += [*tables, paragraph(legend), paragraph(self.composition_line())]
        if self.graph:
            parts.append(f"<pre>{escape(str(self.learned_graph))}</pre>")
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'

    def _brief_counterfactuals(self, rows: int) -> list[Any]:
        keys, findings = self.measured(BRIEF), []
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        table.add_column("Variable set", overflow="fold")
        table.add_column("Verdict", no_wrap=True)
        for key in keys:
            ideal = int(key in ("identity", "realism"))
            table.add_column(f"{FIGURES[key]}\n(best {ideal})", justify="right", no_wrap=True)
        for name, entry in self.edits().items():
            verdict = Text(entry.get("verdict", ""), VERDICT_STYLES.get(entry.get("verdict"), ""))
            table.add_row(Text(name), verdict, *(shown(entry.get(key)) for key in keys))
            if trivial := entry.get("baselines", {}).get("shifted"):
                table.add_row("  trivial", "", *(shown(trivial.get(key)) for key in keys), style="dim")
            if verdict.plain not in ("", "good"):
                findings.append(
                    Text.assemble(
                        f"{name} is " if verdict.plain == "weak" else f"{name} ",
                        verdict,
                        f". {entry['reason']}",
                    )
                )
            if entry.get("predictor_useful") is False and "predictor" not in entry["reason"]:
                findings.append(Text(f"The predictor cannot read {name}, so ignore its effectiveness."))
        title = f"Counterfactuals of {rows:,} rows. The trivial editor adds the mean change to the input."
        return [Text(title), "", table, "", *findings, Text(self.composition_line())]
