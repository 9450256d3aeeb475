"""A causal variable: its name and how its values are to be read."""

import math
from typing import Literal

from pydantic.dataclasses import dataclass

from crlkit.core.errors import CrlkitError, unknown_name

Kind = Literal["continuous", "categorical", "circular"]


@dataclass(frozen=True)
class Variable:
    """Values are floats everywhere: a category is its position in `categories`, and NaN is unknown."""

    name: str
    kind: Kind = "continuous"
    categories: tuple[str, ...] = ()
    period: float = math.tau
    """Where a circular variable wraps around."""
    unit: str = ""
    per_frame: bool = False
    """Whether the value changes within a clip."""

    def parse(self, value: object) -> float:
        """The stored form of a value that a user wrote in the data's own units."""
        if self.kind == "categorical":
            whole = isinstance(value, float) and value.is_integer()
            for text in (str(value), str(value).removesuffix(".0") if whole else None):
                if text in self.categories:
                    return float(self.categories.index(text))
            raise unknown_name(f"value of {self.name}", value, self.categories)
        try:
            number = float(value)  # type: ignore[arg-type]
        except (TypeError, ValueError):
            number = math.nan
        if not math.isfinite(number):
            raise CrlkitError(f"{self.name} takes a finite number, but got {value!r}.")
        return number

    def show(self, value: float) -> str:
        """A stored value as the user would write it."""
        if math.isnan(value):
            return ""
        if self.kind == "categorical":
            return self.categories[int(value)]
        return f"{value:.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"
