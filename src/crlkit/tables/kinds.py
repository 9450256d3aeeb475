"""Read the options that declare variables categorical or circular."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from crlkit.core.errors import CrlkitError, unknown_name
from crlkit.core.variables import Variable


def declared_kinds(
    names: Sequence[str], categorical: Iterable[str], circular: Iterable[str]
) -> tuple[set[str], dict[str, float | None]]:
    """The categorical names, and the period of each circular one (None where the user gave none)."""
    categories = {str(name) for name in ([categorical] if isinstance(categorical, str) else categorical)}
    periods: dict[str, float | None] = {}
    for item in map(str, [circular] if isinstance(circular, str) else circular):
        if item in names or ":" not in item:
            periods[item] = None
            continue
        name, _, text = item.rpartition(":")
        try:
            periods[name] = period = float(text)
        except ValueError:
            period = math.nan
        if not 0 < period < math.inf:
            raise CrlkitError(f"The period in {item!r} must be a positive number, as in {name}:360.")
    if unknown := (categories | periods.keys()) - set(names):
        raise unknown_name("variable", min(unknown), names)
    if both := categories & periods.keys():
        raise CrlkitError(f"{min(both)!r} is declared both categorical and circular. Choose one.")
    return categories, periods


def with_period(name: str, period: float | None, values: np.ndarray) -> Variable:
    """A circular variable. Without a period its values must pass for radians."""
    known = values[~np.isnan(values)]
    if period is None and known.size and np.ptp(known) > 2 * math.tau:
        raise CrlkitError(
            f"{name!r} runs from {known.min():g} to {known.max():g}, which does not look like radians. "
            f"Give its period, as in --circular '{name}:360'."
        )
    return Variable(name, "circular", period=period or math.tau)
