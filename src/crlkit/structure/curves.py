"""One variable's response to another, as a table and as a plot."""

import base64
import html
import io
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from crlkit.core.errors import CrlkitError
from crlkit.core.files import replacing
from crlkit.core.variables import Variable
from crlkit.scm.model import Array

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PLOT_SUFFIXES = (".png", ".svg", ".pdf")


@dataclass(frozen=True)
class MechanismCurve:
    """One edge over its data, in stored form."""

    parent: Variable
    child: Variable
    others: list[str]
    """The child's other parents, which the curve averages over."""
    x: Array
    y: Array
    grid: Array
    curve: Array
    """The child's mean at each value of `grid`; for a category, (grid, categories) of shares."""


@dataclass(frozen=True, repr=False)
class Effect:
    """The mean of `on` over the training population, at each value to which `of` is set."""

    of: Variable
    on: Variable
    table: pd.DataFrame
    """`value`, `mean`, the 95% interval `low` to `high`, and whether the data `supported` that value. For a
    categorical outcome, a line for each `category`, whose mean is its share."""
    rows: int
    path: list[str]
    """The variables whose mechanisms carry the effect."""

    @property
    def caption(self) -> str:
        what = "shares" if self.on.kind == "categorical" else "mean"
        text = (
            f"The {what} of {self.on.name} when {self.of.name} is set, over {self.rows:,} training rows, "
            "with a 95% interval. It takes the graph as right."
        )
        return text if self.path else f"{text} The graph has no path from {self.of.name} to {self.on.name}."

    def to_dict(self) -> dict[str, Any]:
        facts = {"of": self.of.name, "on": self.on.name, "rows": self.rows, "path": self.path}
        return facts | {"table": self.table.to_dict("records")}

    def plot(self, path: str | Path | None = None) -> "Figure":
        """A Matplotlib figure, which is also saved if a path is given."""
        from matplotlib import rc_context
        from matplotlib.figure import Figure

        with rc_context({"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}):
            figure = Figure((6.4, 4), dpi=130, layout="constrained")
            self._draw(figure.add_subplot())
            figure.legend(loc="outside upper center", ncols=4, frameon=False)
            if path is not None:
                check_plot_name(Path(path))
                with replacing(path) as temporary:
                    figure.savefig(temporary)
        return figure

    def _draw(self, axes: Any) -> None:
        is_number, is_share = self.of.kind != "categorical", self.on.kind == "categorical"
        table = self.table.sort_values("value", kind="stable") if is_number else self.table
        curves = list(table.groupby("category", sort=False)) if is_share else [("mean", table)]
        first = curves[0][1]
        x = first["value"].to_numpy(float) if is_number else np.arange(len(first))
        for name, rows in curves:
            mean, low, high = (rows[column].to_numpy() for column in ("mean", "low", "high"))
            # A label that starts with an underscore would be left out of the legend.
            if is_number and len(x) > 2:
                (line,) = axes.plot(x, mean, label=f" {name}")
                label = None if is_share else "95% interval"
                axes.fill_between(x, low, high, color=line.get_color(), alpha=0.25, lw=0, label=label)
            else:
                axes.errorbar(x, mean, [mean - low, high - mean], fmt="o", capsize=4, label=f" {name}")
        borders = np.r_[x[0], (x[1:] + x[:-1]) / 2, x[-1]] if is_number else np.arange(len(x) + 1) - 0.5
        for count, place in enumerate(np.flatnonzero(~first["supported"].to_numpy())):
            label = None if count else "not supported by the data"
            axes.axvspan(*borders[place : place + 2], color="0.88", lw=0, zorder=0, label=label)
        if not is_number:
            axes.set_xticks(x, first["value"], rotation=90 if len(x) > 8 else 0)
        axes.set_xlabel(f"{_titled(self.of)}, set to")
        axes.set_ylabel(f"share of each {self.on.name}" if is_share else _titled(self.on))

    def __repr__(self) -> str:
        return f"{self.caption}\n{self.table.to_string(index=False)}"

    def _repr_html_(self) -> str:
        self.plot().savefig(image := io.BytesIO(), format="png")
        address = f"data:image/png;base64,{base64.b64encode(image.getvalue()).decode()}"
        caption = html.escape(self.caption)
        return f'<img src="{address}" width="560" alt="{caption}"><p>{caption}</p>'


def check_plot_name(path: Path) -> None:
    if path.suffix.lower() not in PLOT_SUFFIXES:
        raise CrlkitError(f"Cannot draw a plot into {path}. End the name with {', '.join(PLOT_SUFFIXES)}.")


def _titled(variable: Variable) -> str:
    return f"{variable.name} ({variable.unit})" if variable.unit else variable.name
