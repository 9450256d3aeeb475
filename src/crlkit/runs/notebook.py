"""A run as a notebook shows it."""

from html import escape
from pathlib import Path
from typing import Any

from crlkit.core.graph import Graph
from crlkit.runs.specification import Specification


def run_as_html(
    specification: Specification, graph: Graph | None, report: Path, scores: dict[str, Any]
) -> str:
    tests = (scores.get("counterfactuals") or {}).get("variables", {})
    facts = [
        ("Method", specification.method),
        ("Data", specification.data["source"] or "from memory"),
        ("Graph", graph),
        ("Warning", scores.get("collapse")),
        *((entry["title"], f"{entry['value']:.3f}") for entry in scores.get("metrics", {}).values()),
        *(
            (f"Edits of {name}", f"{test['verdict']}. {test.get('reason', '')}")
            for name, test in tests.items()
            if test.get("verdict")
        ),
        ("Report", report if report.exists() else "none: the test split was not scored"),
    ]
    cell = 'style="text-align: left"'
    lines = (
        f"<tr><th {cell}>{escape(title)}</th><td {cell}>{escape(str(text))}</td></tr>"
        for title, text in facts
        if text
    )
    # The class keeps Jupyter from reading dollar signs in names as formulas.
    return f'<table class="mathjax_ignore tex2jax_ignore">{"".join(lines)}</table>'
