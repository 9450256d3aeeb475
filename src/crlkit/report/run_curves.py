"""The sections of a run's report that show its training, and the mechanisms that it learned."""

import math

import numpy as np
import pandas as pd
from markupsafe import Markup
from torch import Tensor

from crlkit.core.errors import CrlkitError
from crlkit.core.variables import Variable
from crlkit.report.page import section
from crlkit.report.plots import COLOURS, FIRST, SECOND, Curve, legend, plot, plot_grid
from crlkit.runs.editing import Editor
from crlkit.runs.run import Run, responses_of
from crlkit.scm.model import Array
from crlkit.structure.curves import MechanismCurve
from crlkit.structure.smoothing import Scale

MOST_EDGES, AVERAGED_ROWS, SHARE_BINS, MOST_TICKS = 12, 64, 8, 5
FITTED = "var(--ink)"


def training_section(history: pd.DataFrame) -> Markup:
    """Each stage has its own terms, and its steps count on from the stage before."""
    stages = history.groupby(history["stage"].fillna(0) if "stage" in history else np.zeros(len(history)))
    content = []
    for number, (_, rows) in enumerate(stages, 1):
        rows = rows.dropna(axis=1, how="all")
        terms = [column.removeprefix("train/") for column in rows if column.startswith("train/")]
        if plots := [drawn for term in terms if (drawn := _term(rows, term))]:
            title = Markup("<h3>Stage {}</h3>").format(number) if len(stages) > 1 else Markup()
            content += [title, plot_grid(plots)]
    key = legend({"train": FIRST, "validation": SECOND}) if content else ""
    return section("Training", key, *content, lead="Each term of the loss, by step.")


def _term(rows: pd.DataFrame, term: str) -> Markup:
    """With a logarithmic axis where the values allow it. A constant term is left out."""
    rows = rows.dropna(subset=f"train/{term}")
    values = rows.filter([f"train/{term}", f"validation/{term}"]).to_numpy(float)
    low, high, steps = np.nanmin(values), np.nanmax(values), rows["step"].to_numpy(float)
    if low == high:
        return Markup()
    is_log = low > 0 and high > 10 * low
    columns = (np.log(values) if is_log else values).T
    lines = [Curve(steps, column, colour) for column, colour in zip(columns, COLOURS, strict=False)]
    title, ticks = f"{term} (log scale)" if is_log else term, [f"{step:,.0f}" for step in steps[[0, -1]]]
    return plot(title, title, lines, ticks, show=lambda y: Variable(term).show(math.exp(y) if is_log else y))


def mechanism_section(run: Run, codes: Tensor) -> Markup:
    """`codes` are of held-out rows, over whose noise the model's curves are averaged."""
    try:
        curves = list(responses_of(run).mechanisms(MOST_EDGES))
    except CrlkitError:
        return Markup()
    if not curves:
        return Markup()
    assert run.graph
    plots = [_mechanism(curve, _learned(run.editor, codes[:AVERAGED_ROWS], curve)) for curve in curves]
    kinds, edges = {curve.child.kind for curve in curves}, len(run.graph.edges)
    key = {"training labels": FIRST, "the model": SECOND, "a smooth fit to the labels (dashed)": FITTED}
    remarks = [
        "Where an effect has other causes, the curves average over them, so they need not follow the dots."
        * any(curve.others for curve in curves),
        "For a category, dots are its shares in the labels, and lines are the model's."
        * ("categorical" in kinds),
        f"{len(curves)} of {edges} edges are shown." * (len(curves) < edges),
        "The command crlkit effect gives a whole effect, with its interval.",
    ]
    return section(
        "Mechanisms",
        legend(key) if kinds != {"categorical"} else "",
        plot_grid(plots, wide=True),
        " ".join(filter(None, remarks)),
        lead="The mean of each effect when one of its causes is set.",
    )


def _learned(editor: Editor, codes: Tensor, curve: MechanismCurve) -> Array:
    """The model's own curve, in the form of `curve.curve`. The other parents keep each row's values."""
    names, scale = [variable.name for variable in editor.variables], Scale(curve.child)
    own = np.where(np.isin(names, curve.others), editor.values(codes), np.nan)
    asked = np.tile(own, (len(curve.grid), 1))
    asked[:, names.index(curve.parent.name)] = curve.grid.repeat(len(codes))
    after = editor.values(editor.intervene(codes.repeat(len(curve.grid), 1), asked))
    means = scale(after[:, names.index(curve.child.name)]).reshape(len(curve.grid), len(codes), -1).mean(1)
    return np.asarray(means if curve.child.kind == "categorical" else scale.number(means))


def _mechanism(curve: MechanismCurve, learned: Array) -> Markup:
    parent, child, x = curve.parent, curve.child, curve.x
    ticks: list[str] | Variable = parent
    if parent.kind == "categorical":
        x = x + np.random.default_rng(0).uniform(-0.2, 0.2, len(x))
        named = np.arange(curve.x.min(), curve.x.max() + 1)
        ticks = [parent.show(value) for value in (named if len(named) <= MOST_TICKS else named[[0, -1]])]
    description = f"{child.name} against {parent.name}"
    if child.kind == "categorical":
        key, lines = _shares(curve, learned)
        return plot(
            Markup("{} {}").format(child.name, key), description, lines, ticks, "{:.0%}".format, parent.name
        )
    lines = [
        Curve(x, curve.y, FIRST, "dots"),
        Curve(*_traced(curve, learned), SECOND),
        Curve(*_traced(curve, curve.curve), FITTED, "dashed"),
    ]
    return plot(child.name, description, lines, ticks, child.show, parent.name)


def _shares(curve: MechanismCurve, learned: Array) -> tuple[Markup, list[Curve]]:
    """Of the commonest categories: as labelled in bins of the parent, and as the model has them."""
    x, y = pd.Series(curve.x), pd.Series(curve.y.astype(int))
    is_few = curve.parent.kind == "categorical" or x.nunique() <= SHARE_BINS
    bins = (x if is_few else x.rank(pct=True).mul(SHARE_BINS).apply(math.ceil)).to_numpy()
    colours, lines = dict(zip(y.value_counts().index, COLOURS, strict=False)), []
    for category, colour in colours.items():
        shares = (y == category).groupby(bins).mean().to_numpy()
        lines.append(Curve(x.groupby(bins).mean().to_numpy(), shares, colour, "marks"))
        lines.append(Curve(*_traced(curve, learned[:, category]), colour))
    return legend({curve.child.show(category): colour for category, colour in colours.items()}), lines


def _traced(curve: MechanismCurve, means: Array) -> tuple[Array, Array]:
    """A level for each category of the parent, or else a line that breaks where an angle wraps around."""
    if curve.parent.kind == "categorical":
        return np.add.outer(curve.grid, [-0.3, 0.3, 0.3]).ravel(), np.add.outer(means, [0, 0, np.nan]).ravel()
    reach = curve.child.period / 2 if curve.child.kind == "circular" else np.inf
    wraps = np.flatnonzero(np.abs(np.diff(means)) > reach) + 1
    return np.insert(curve.grid, wraps, curve.grid[wraps]), np.insert(means, wraps, np.nan)
