"""The sections of a page that show scores. They are plain HTML and SVG, which take milliseconds to draw."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from markupsafe import Markup

from crlkit.core.variables import Variable
from crlkit.metrics.results import Scores, shown
from crlkit.report.page import notes, part, section, side_by_side, table

MOST_LINES = 32
"""A matrix shows this many factors and codes, and the page this many scatter plots."""
FEW_COLUMNS = 10
"""So many fit a phone. More are sorted by their largest value."""
MATRICES = {
    "mcc": "Absolute correlation",
    "r2": "Held-out R²",
    "dci_disentanglement": "Importance in the factor's boosted trees",
    "mig": "Mutual information, as a share of the factor's entropy",
    "r2_diag": "Held-out R² from one block",
}


def score_sections(scores: Scores) -> list[Markup]:
    """All that is known of a result. A section with nothing to show is empty."""
    remarks = section("Notes on the data", notes(scores.warnings))
    if not scores:
        return [remarks]
    return [score_table(scores), remarks, factor_table(scores), matrices(scores), scatter_plots(scores)]


def score_table(scores: Scores) -> Markup:
    """Each score beside its context, with a line on what it means."""
    context = any("chance" in entry for entry in scores.metrics.values())
    legend = (
        "Chance is the score when instances get one another's codes. The ceiling is the score of the factors "
        "themselves as codes; the pale bar runs from one to the other."
    )
    verdict = notes([scores.verdict] if scores.verdict else [])
    lines = part("scores", scores.overall(), context, shown)
    return section("Scores", verdict, lines, legend * context, lead=scores.caption)


def factor_table(scores: Scores) -> Markup:
    return section("By factor", table(*scores.by_factor(abbreviate=False)), scores.match_legend)


def matrices(scores: Scores) -> Markup:
    """Factors against codes and against blocks, with the matches outlined that luck does not explain."""
    found, outlined = [], False
    for key, title in MATRICES.items():
        entry = scores.metrics.get(key, {})
        for caption, details in ((title, entry), (f"{title}, by blocks", entry.get("blocks", {}))):
            if "matrix" in details:
                matches = _clear_matches(scores, details, squared=key != "mcc")
                leading = (matches if "matching" in details else scores.clear_matching).values()
                found.append(heat_map(details["matrix"], caption, matches, list(leading)))
                outlined |= bool(matches)
    lead = "An outline marks a match that is above chance." if outlined else ""
    if scores.matching and not outlined:
        lead = "No factor has a match above chance."
    return section("Factors and codes", side_by_side(*found), lead=lead)


def _clear_matches(scores: Scores, details: Mapping[str, Any], squared: bool) -> dict[str, str]:
    """The matches that lie above the correlation of noise, or above its square for an R²."""
    columns = details["matrix"]["columns"]
    # Noise correlates more with a block of several codes, by the root of their number.
    block_size = 1 if set(columns) <= set(scores.codes) else len(scores.codes) / len(columns)
    return {
        factor: match
        for factor, match in details.get("matching", {}).items()
        if details["per_factor"][factor]
        > min(scores.noise_limit(factor) * block_size**0.5, 0.95) ** (2 if squared else 1)
    }


def heat_map(
    matrix: Mapping[str, Any], caption: str, matching: Mapping[str, str], leading: Sequence[str] = ()
) -> Markup:
    """A matrix with `rows`, `columns` and `values` up to 1.

    The `leading` columns come first, so that they are in view. A wide matrix keeps the strongest of the rest.
    """
    rows, columns = matrix["rows"][:MOST_LINES], matrix["columns"]
    values = np.array(matrix["values"])[:MOST_LINES]
    first = [columns.index(name) for name in dict.fromkeys(leading) if name in columns]
    rest = np.argsort(-values.max(0), kind="stable") if len(columns) > FEW_COLUMNS else range(len(columns))
    kept = list(dict.fromkeys([*first, *rest]))[:MOST_LINES]
    if len(kept) < len(columns) or len(rows) < len(matrix["rows"]):
        caption += f" ({len(rows)} of {len(matrix['rows'])} rows, {len(kept)} of {len(columns)} columns)"
    names, on_phone = [columns[column] for column in kept], max(FEW_COLUMNS, len(first))
    return part("heat_map", caption, rows, names, values[:, kept].tolist(), matching, on_phone)


def scatter_plots(scores: Scores) -> Markup:
    """Each factor against its code. Scores read back from a file have no rows to draw."""
    sample, clear, plots = scores.sample, scores.clear_matching, []
    if sample is None:
        return Markup()
    for position, variable in enumerate(sample.variables[:MOST_LINES]):
        code, known = scores.matching.get(variable.name), ~np.isnan(sample.factors[:, position])
        if code is not None and known.any():
            values = sample.codes[known, sample.code_names.index(code)]
            label = code if variable.name in clear else f"{code}, at chance"
            plots.append(_scatter(variable, sample.factors[known, position], label, values))
    lead = f"{len(sample):,} rows. A line is an ideal code, a curve a warped one, a cloud a mixed one."
    return section("Each factor against its code", side_by_side(*plots), lead=lead)


def _scatter(variable: Variable, factor: np.ndarray, name: str, code: np.ndarray) -> Markup:
    ends = [variable.show(end) for end in (factor.min(), factor.max())]
    ends += [f"{end:.0f}" if 100 <= abs(end) < 1e7 else f"{end:.3g}" for end in (code.min(), code.max())]
    if variable.kind == "categorical":
        factor = factor + np.random.default_rng(0).uniform(-0.2, 0.2, len(factor))
    x, y = ((values - values.min()) / (np.ptp(values) or 1) for values in (factor, code))
    points = "".join(f"M{a:.1f} {b:.1f}h0" for a, b in zip(52 + 160 * x, 146 - 136 * y, strict=True))
    return part("scatter", variable.name, name, points, ends)
