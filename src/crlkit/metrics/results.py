"""The result of scoring, as numbers, as JSON and as tables."""

import io
import math
from collections.abc import Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from html import escape
from typing import TYPE_CHECKING, Any, Self

if TYPE_CHECKING:
    from rich.console import Group
    from rich.table import Table

    from crlkit.metrics.problem import Problem

VARIANTS = {
    "spearman": ("Spearman", "On ranks: any monotone code counts in full."),
    "cross_fitted": ("cross-fitted", "Matched on other rows: noise scores 0."),
    "mixed": ("of random mixtures", "The factors, entangled: the level to beat."),
    "linear": ("linear", "With a linear regressor alone."),
    "blocks": ("by blocks", "With each block of codes taken as one."),
}

WORD_COLUMNS = ("Score", "Factor", "Kind", "Code", "Variable set", "Verdict", "Reason")


@dataclass(eq=False)
class Scores(Mapping[str, float]):
    """`scores["mcc"]` is a value, and `scores.metrics["mcc"]` all that is known about it."""

    metrics: dict[str, dict[str, Any]]
    warnings: list[str]
    protocol: str = "default"
    seed: int = 0
    rows: int = 0
    groups: int = 0
    factors: list[dict[str, Any]] = field(default_factory=list)
    """The name, kind and count of known rows of each scored factor."""
    codes: list[str] = field(default_factory=list)
    sample: "Problem | None" = None
    """Some of the scored rows, for figures. It is not stored."""

    def __getitem__(self, key: str) -> float:
        return float(self.metrics[key]["value"])

    def __iter__(self) -> Iterator[str]:
        return iter(self.metrics)

    def __len__(self) -> int:
        return len(self.metrics)

    def to_dict(self) -> dict[str, Any]:
        return deepcopy({name: value for name, value in vars(self).items() if name != "sample"})

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        return cls(**{name: stored[name] for name in cls.__dataclass_fields__ if name in stored})

    @property
    def matching(self) -> dict[str, str | None]:
        """The code that MCC chose for each factor."""
        return dict(self.metrics.get("mcc", {}).get("matching", {}))

    @property
    def at_chance(self) -> list[str]:
        """The keys of the scores that cannot be told from chance, or lie below it."""
        return [key for key, entry in self.metrics.items() if entry.get("at_chance")]

    @property
    def verdict(self) -> str:
        """A sentence on the scores that are at chance, if there are any."""
        titles = [self.metrics[key]["title"] for key in self.at_chance]
        if len(titles) == len(self) > 1:
            return "Every score is at chance: these rows show no sign that the codes hold the factors."
        return f"No better than chance on these rows: {', '.join(titles)}." if titles else ""

    def noise_limit(self, factor: str) -> float:
        """The correlation that this factor's match would hardly reach by luck."""
        if limits := self.metrics.get("mcc", {}).get("noise_limit"):
            return float(limits.get(factor, 0))
        # Without shuffles to go by: a bound on the largest of so many normal correlations, 99 times in 100.
        rows = next(entry["rows"] for entry in self.factors if entry["name"] == factor)
        return min(math.sqrt(2 * math.log(100 * len(self.codes)) / min(rows, self.groups or rows)), 0.95)

    @property
    def clear_matching(self) -> dict[str, str]:
        """The part of `matching` that luck does not explain."""
        values = self.metrics.get("mcc", {}).get("per_factor", {})
        matches = self.matching.items()
        return {name: code for name, code in matches if code and values[name] > self.noise_limit(name)}

    @property
    def caption(self) -> str:
        groups = f" in {self.groups:,} groups" if 0 < self.groups < self.rows else ""
        sizes = f"rows: {self.rows:,}{groups}, factors: {len(self.factors)}, codes: {len(self.codes)}"
        return f"Protocol {self.protocol}, seed {self.seed}; {sizes}"

    def overall(self) -> list[dict[str, Any]]:
        """One line for each score and each of its variants: title, meaning, value and any context."""
        lines = []
        for entry in self.metrics.values():
            lines.append(entry | {"variant": False})
            for key, (title, meaning) in VARIANTS.items():
                if key in entry:
                    value = entry[key]["value"] if key == "blocks" else entry[key]
                    lines.append({"title": title, "meaning": meaning, "value": value, "variant": True})
        return lines

    def by_factor(self, abbreviate: bool = True) -> tuple[list[str], list[list[str]]]:
        """The heading and the lines of the table of factors."""
        entries = [entry for entry in self.metrics.values() if "per_factor" in entry]
        columns = {"Factor": [factor["name"] for factor in self.factors]}
        if any(factor["kind"] != "continuous" for factor in self.factors):
            columns["Kind"] = [factor["kind"] for factor in self.factors]
        if any(factor["rows"] < self.rows for factor in self.factors):
            columns["Rows"] = [f"{factor['rows']:,}" for factor in self.factors]
        if matching := self.matching:
            lucky = {name: f"({code})" for name, code in matching.items() if code}
            codes = lucky | self.clear_matching
            columns["Code"] = [codes.get(name, "none") for name in columns["Factor"]]
        for entry in entries:
            title = entry["title"][:3] + "." if abbreviate and len(entry["title"]) > 11 else entry["title"]
            columns[title] = [shown(entry["per_factor"].get(name)) for name in columns["Factor"]]
        return list(columns), [list(line) for line in zip(*columns.values(), strict=True)]

    def by_score(self) -> tuple[list[str], list[list[str]]]:
        """The heading and the lines of the overall scores, with their context where it was computed."""
        extra = ["interval", "chance", "ceiling"] * any("chance" in entry for entry in self.metrics.values())
        lines = [
            ["  " * line["variant"] + line["title"], *(shown(line.get(key)) for key in ["value", *extra])]
            for line in self.overall()
        ]
        return ["Score", "Value", "95% interval", "Chance", "Ceiling"][: 2 + len(extra)], lines

    def table(self) -> "Table":
        return _table(*self.by_score())

    @property
    def match_legend(self) -> str:
        lucky = sum(map(bool, self.matching.values())) > len(self.clear_matching)
        return "A code in brackets follows its factor no more than noise would." if lucky else ""

    def _notes(self) -> list[str]:
        return [note for note in (self.verdict, self.match_legend, *self.warnings) if note]

    def __rich__(self) -> "Group":
        from rich.console import Group
        from rich.text import Text

        notes = [Text.assemble(("Note: ", "yellow"), note) for note in self._notes()]
        parts: list[Any] = [Text(self.caption), "", self.table(), "", _table(*self.by_factor())]
        return Group(*parts, *[""] * bool(notes), *notes) if self.metrics else Group(*notes)

    def _repr_html_(self) -> str:
        """For notebooks, which style plain tables themselves."""
        tables = [self.by_score(), self.by_factor(abbreviate=False)] if self.metrics else []
        caption, *notes = (f"<p>{escape(text)}</p>" for text in (self.caption, *self._notes()))
        # These classes keep Jupyter from reading the dollar signs in a name as a formula.
        body = "".join([caption, *(html_table(*table) for table in tables), *notes])
        return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'

    def __repr__(self) -> str:
        from rich.console import Console

        text = io.StringIO()
        Console(file=text, width=100, color_system=None, force_jupyter=False).print(self)
        return "\n".join(line.rstrip() for line in text.getvalue().splitlines())


def shown(value: float | list[float] | None) -> str:
    if isinstance(value, list):
        return " to ".join(map(shown, value))
    return "" if value is None else str(value) if isinstance(value, int) else f"{value:z.3f}"


def _table(heading: list[str], lines: list[list[str]]) -> "Table":
    from rich import box
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for title in heading:
        words = title in WORD_COLUMNS
        table.add_column(
            Text(title), justify="left" if words else "right", overflow="fold", no_wrap=not words
        )
    for line in lines:
        table.add_row(*map(Text, line))
    return table


def html_table(heading: list[str], lines: list[list[str]]) -> str:
    def row(tag: str, cells: list[str]) -> str:
        sides = ("left" if title in WORD_COLUMNS else "right" for title in heading)
        return "".join(
            f'<{tag} style="text-align: {side}; white-space: pre-wrap">{escape(cell)}</{tag}>'
            for side, cell in zip(sides, cells, strict=True)
        )

    body = "".join(f"<tr>{row('td', line)}</tr>" for line in lines)
    return f"<table><thead><tr>{row('th', heading)}</tr></thead><tbody>{body}</tbody></table>"
