"""Give codes the names and units of variables, from a few labelled rows."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.polynomial import Polynomial
from numpy.typing import NDArray
from pydantic import BaseModel, ValidationError
from scipy.optimize import linear_sum_assignment
from scipy.stats import rankdata

from crlkit.core.errors import CrlkitError
from crlkit.core.files import read_json
from crlkit.core.variables import Variable
from crlkit.data.dataset import Dataset
from crlkit.runs.observations import read_input
from crlkit.runs.remembered import data_for
from crlkit.runs.specification import Specification

FORMAT = 1
FEWEST_LABELS, KNOTS = 8, 17
WEAKEST_MATCH = 0.7
"""A rank correlation that 20 unrelated values reach less than once in a thousand times."""


class NamedCode(BaseModel):
    code: str
    variable: Variable
    correlation: float
    """Of ranks, on the labelled rows."""
    codes: list[float]
    values: list[float]
    """A monotone curve through these points gives the variable's value for a code."""


class Naming(BaseModel):
    """What `names.json` holds."""

    format: int = FORMAT
    named: list[NamedCode] = []
    notes: list[str] = []
    """Why some variable got no code."""

    @classmethod
    def read(cls, path: Path) -> "Naming":
        try:
            return cls(**read_json(path, FORMAT)) if path.exists() else cls()
        except ValidationError:
            raise CrlkitError(f"{path} is damaged. Delete it, and name the codes again.") from None

    def __str__(self) -> str:
        lines = [f"{n.code} is {n.variable.name} (rank correlation {n.correlation:.2f})" for n in self.named]
        return "\n".join(lines + self.notes)


def labelled_rows(specification: Specification, data: Any, labels: Any, options: dict[str, Any]) -> Dataset:
    if isinstance(labels, Mapping | pd.DataFrame):
        data, labels = (read_input(specification, data).data.observations(), labels), None
    rows = data_for(specification, data, options | ({} if labels is None else {"labels": labels}))
    usable = np.isfinite(rows.factors).any(1)
    if specification.was_trained_on(rows) and set(rows.table["split"]) != {"test"}:
        usable &= (rows.table["split"] != "test").to_numpy()
    if usable.sum() < FEWEST_LABELS:
        raise CrlkitError(
            f"Naming needs at least {FEWEST_LABELS} labelled rows, and there are {usable.sum()}. "
            "Give about 20, with --labels FILE."
        )
    return rows.subset(usable)


def match_names(
    codes: NDArray[np.floating],
    names: Sequence[str],
    labels: NDArray[np.float64],
    variables: Sequence[Variable],
) -> Naming:
    """One code for each variable that has a clear match. `labels` are NaN where unknown."""
    correlations, reasons = np.zeros((len(variables), len(names))), {}
    for position, (variable, values) in enumerate(zip(variables, labels.T, strict=True)):
        known = np.isfinite(values)
        if variable.name in names or variable.name.startswith("style."):
            reasons[position] = "a code has that name already, so rename its column"
        elif variable.kind == "categorical":
            reasons[position] = "it is a category, and codes are numbers"
        elif known.sum() < FEWEST_LABELS or len(np.unique(values[known])) < 2:
            reasons[position] = f"it needs {FEWEST_LABELS} labelled rows, with different values"
        else:
            ranks = rankdata(np.column_stack([values, codes])[known], axis=0)
            with np.errstate(invalid="ignore"):
                correlations[position] = np.abs(np.nan_to_num(np.corrcoef(ranks.T)[0, 1:]))
    # Among few rows, luck reaches further. This is the limit of about one in a hundred, for any of the codes.
    luck = np.tanh(np.sqrt(2 * np.log(25 * len(names)) / np.maximum(np.isfinite(labels).sum(0) - 3, 1)))
    clear = np.where(correlations >= np.maximum(luck, WEAKEST_MATCH)[:, None], correlations, 0)
    matches = {
        row: column for row, column in zip(*linear_sum_assignment(-clear), strict=True) if clear[row, column]
    }
    naming = Naming()
    for position, variable in enumerate(variables):
        if (column := matches.get(position)) is None:
            best = f"no free code follows it clearly (the best of all has {correlations[position].max():.2f})"
            naming.notes.append(f"{variable.name} got no code: {reasons.get(position, best)}.")
            continue
        known = np.isfinite(labels[:, position])
        grid, values = _curve(codes[known, column].astype(float), labels[known, position])
        naming.named.append(
            NamedCode(
                code=names[column],
                variable=variable,
                correlation=correlations[position, column],
                codes=grid.tolist(),
                values=values.tolist(),
            )
        )
    if not naming.named:
        raise CrlkitError(
            f"No code could be named. {' '.join(naming.notes)} Label more rows, or other variables."
        )
    return naming


def _curve(codes: NDArray[np.float64], values: NDArray[np.float64]) -> tuple[NDArray[np.float64], ...]:
    """A line, or a monotone parabola or cubic where that predicts left-out rows clearly better."""
    grid, fits = np.linspace(codes.min(), codes.max(), KNOTS), []
    for degree in range(1, min(4, len(np.unique(codes)))):
        curve = Polynomial.fit(codes, values, degree)
        basis = np.linalg.qr(np.vander((codes - codes.mean()) / codes.std(), degree + 1))[0]
        left_out = (values - curve(codes)) / np.maximum(1 - np.square(basis).sum(1), 1e-9)
        if degree == 1 or abs(np.sign(np.diff(curve(grid))).sum()) == KNOTS - 1:
            fits.append((np.square(left_out).mean() * 1.25**degree, degree, curve(grid)))
    return grid, min(fits)[2]
