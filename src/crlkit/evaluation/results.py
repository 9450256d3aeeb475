"""The result of an evaluation: scores, and what else the model allows to be tested."""

from dataclasses import dataclass
from typing import Any

from rich import box
from rich.console import Group
from rich.table import Table
from rich.text import Text

from crlkit.metrics.results import Scores, shown
from crlkit.structure.results import LearnedGraph

COUNTERFACTUAL_COLUMNS = {
    "error": "Error",
    "error_of_mean_image": "of the mean image",
    "effectiveness": "Effectiveness",
    "effectiveness_on_real": "on real data",
    "effectiveness_unchanged": "of no change",
    "reversibility": "Reversibility",
    "mechanism_error": "Mechanism error",
}
TERMINAL_COLUMNS = {
    "Error\n(mean image)": ("error", "error_of_mean_image"),
    "Effectiveness\n(real data)": ("effectiveness", "effectiveness_on_real"),
    "Reversibility": ("reversibility",),
    "Mechanism\nerror": ("mechanism_error",),
}


@dataclass(eq=False, repr=False)
class Evaluation(Scores):
    split: str = "test"
    counterfactuals: dict[str, Any] | None = None
    """For a method that can intervene: `variables`, each with its figures, and `composition`."""
    graph: dict[str, Any] | None = None
    """The estimated graph, if it was learned."""
    global_scores: dict[str, Any] | None = None
    """For clips, `Scores.to_dict()` of the global variables. The other scores are then of per-frame ones."""
    intervened: dict[str, Any] | None = None
    """`Scores.to_dict()` of MCC and R² on rows whose variables were set independently, and their `source`."""

    @property
    def learned_graph(self) -> LearnedGraph | None:
        return LearnedGraph(**self.graph) if self.graph else None

    @property
    def caption(self) -> str:
        return f"Split {self.split}{', per-frame variables' * bool(self.global_scores)}. {super().caption}"

    def counterfactual_table(self) -> tuple[list[str], list[list[str]]]:
        """The heading and the lines."""
        variables = (self.counterfactuals or {}).get("variables", {})
        keys = [
            key for key in COUNTERFACTUAL_COLUMNS if any(key in figures for figures in variables.values())
        ]
        lines = [[name, *(shown(figures.get(key)) for key in keys)] for name, figures in variables.items()]
        return ["Variable set", *(COUNTERFACTUAL_COLUMNS[key] for key in keys)], lines

    def intervened_line(self) -> str:
        scores, parts = Scores.from_dict(self.intervened or {"metrics": {}, "warnings": []}), []
        for entry in scores.metrics.values():
            name, lowest = min(entry["per_factor"].items(), key=lambda item: item[1] or 0)
            parts.append(f"{entry['title']} {shown(entry['value'])} (lowest: {name}, {shown(lowest)})")
        return f"On {scores.rows:,} rows with independently set variables: {', '.join(parts)}."

    def composition_line(self) -> str:
        drifts = (self.counterfactuals or {}).get("composition", {})
        figures = " and ".join(f"{drift:.4f} after {edits}" for edits, drift in drifts.items())
        return f"Composition: edits that change nothing drift by {figures}."

    def __rich__(self) -> Group:
        lines = ["", str(self.learned_graph)] if self.graph else []
        stored = self.global_scores
        of_clips: list[Any] = (
            ["", "Global variables, from each clip's mean code", Scores.from_dict(stored)] if stored else []
        )
        if self.intervened:
            of_clips += ["", Text(self.intervened_line())]
        return Group(self._tables(), *of_clips, *map(Text, lines))

    def _tables(self) -> Group:
        if not self.counterfactuals:
            return super().__rich__()
        variables = self.counterfactuals["variables"]
        columns = {
            title: keys
            for title, keys in TERMINAL_COLUMNS.items()
            if any(keys[0] in f for f in variables.values())
        }
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        table.add_column("Variable set", overflow="fold")
        for heading in columns:
            table.add_column(heading, justify="right")
        for name, figures in variables.items():
            cells = ([shown(figures.get(key)) for key in keys] for keys in columns.values())
            table.add_row(
                Text(name), *(" (".join(cell) + ")" if all(cell) and cell[1:] else cell[0] for cell in cells)
            )
        title = f"Counterfactuals of {self.counterfactuals['rows']:,} rows; lower is better"
        return Group(super().__rich__(), "", Text(title), "", table, "", Text(self.composition_line()))
