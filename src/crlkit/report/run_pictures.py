"""The pictures of a run's report. An edit may take 50 ms, so their number is limited."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from markupsafe import Markup
from numpy.typing import NDArray

from crlkit.core.variables import Variable
from crlkit.data.dataset import Dataset
from crlkit.report.figures import embed_picture
from crlkit.report.page import part
from crlkit.runs.run import Run
from crlkit.scm.model import Array

STRIP_VALUES, STRIP_ROWS, MOST_EDITS, MOST_TRAVERSALS = 7, 2, 91, 12
RECONSTRUCTIONS, READ_ROWS = 8, 128
TILE = 112
"""About the width at which a picture is shown."""


def strip(run: Run, reference: Dataset, rows: Dataset, variable: Variable) -> tuple[list[str], NDArray[Any]]:
    """Values across the variable's range, and the (rows, values, height, width, channels) counterfactuals.

    The range is that of the labels of `reference`, or without any, of the model's readings of it.
    """
    editor, column = run.editor, run.variables.index(variable)
    labels = reference.factors[:, np.isin(reference.names, variable.name)]
    if not np.isfinite(labels).any():
        spread = np.linspace(0, len(reference) - 1, min(len(reference), READ_ROWS), dtype=int)
        labels = editor.values(editor.encode(reference.subset(spread)))[:, column]
    values = _across(variable, labels[np.isfinite(labels)])
    asked = np.full((len(rows) * len(values), len(run.variables)), np.nan)
    asked[:, column] = np.tile(values, len(rows))
    copies = np.arange(len(rows)).repeat(len(values))
    pictures = editor.edit(rows.subset(copies), asked, codes=editor.encode(rows)[copies])
    return _titles(variable, values), pictures.reshape(len(rows), len(values), *pictures.shape[1:])


def edit_strips(run: Run, reference: Dataset, rows: Dataset, first: Sequence[str]) -> dict[str, Markup]:
    """By variable, in the run's order. If not all can be drawn, those named `first` are."""
    fits = STRIP_ROWS * STRIP_VALUES * len(run.variables) <= MOST_EDITS
    rows, strips = rows.subset(slice(STRIP_ROWS if fits else 1)), {}
    names = [variable.name for variable in run.variables]
    chosen = _chosen(names, first, MOST_EDITS // STRIP_VALUES)
    for variable in (variable for variable in run.variables if variable.name in chosen):
        titles, pictures = strip(run, reference, rows, variable)
        strips[variable.name] = _strip(f"do({variable.name})", rows, titles, pictures)
    return strips


def traversal_strips(run: Run, rows: Dataset, codes: NDArray[Any], first: Sequence[str]) -> dict[str, Markup]:
    """By code, for the first of `rows`. If not all can be drawn, those named `first` or varying most are."""
    names, strips = run.code_names, {}
    by_spread = [names[column] for column in np.argsort(-codes.std(0), kind="stable")]
    chosen = _chosen(without_style(by_spread), first, MOST_TRAVERSALS)
    for column, name in enumerate(names):
        if name in chosen:
            values = _across(Variable(name), codes[:, column])
            moved = np.tile(codes[0], (len(values), 1))
            moved[:, column] = values
            titles = _titles(Variable(name), values)
            strips[name] = _strip(f"Traversal of {name}", rows.subset([0]), titles, run.decode(moved)[None])
    return strips


def without_style(code_names: Sequence[str]) -> list[str]:
    return [name for name in code_names if not name.startswith("style.")]


def reconstructions(run: Run, rows: Dataset, codes: NDArray[Any]) -> Markup:
    pairs = zip(rows.observations(slice(RECONSTRUCTIONS)), run.decode(codes[:RECONSTRUCTIONS]), strict=True)
    return part("pairs", [[*map(_tile, pair)] for pair in pairs])


def _chosen(names: Sequence[str], first: Sequence[str], count: int) -> list[str]:
    return list(dict.fromkeys([*(name for name in first if name in names), *names]))[:count]


def _across(variable: Variable, values: Array) -> Array:
    if variable.kind == "categorical":
        distinct, counts = np.unique(values, return_counts=True)
        return np.sort(distinct[np.argsort(-counts, kind="stable")[:STRIP_VALUES]])
    low, high = np.quantile(values, [0.03, 0.97])
    return np.linspace(low, high, STRIP_VALUES)


def _titles(variable: Variable, values: Array) -> list[str]:
    """Three digits, unless that would make neighbours look alike."""
    return [variable.show(float(f"{v:.3g}") if np.ptp(values) > abs(v) / 20 else v) for v in values]


def _strip(caption: str, rows: Dataset, titles: list[str], pictures: NDArray[Any]) -> Markup:
    lines = [
        [_tile(picture, title) for picture, title in zip([given, *line], ["input", *titles], strict=True)]
        for given, line in zip(rows.observations(), pictures, strict=True)
    ]
    return part("strip", caption, lines)


def _tile(picture: NDArray[Any], caption: str = "") -> Markup:
    step = max(1, picture.shape[1] // (2 * TILE))
    picture = picture[::step, ::step, :3]
    return embed_picture(picture, caption, zoom=TILE / picture.shape[1])
