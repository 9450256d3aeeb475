"""Interventions as a user writes them: `angle=20` sets a value, and `angle+=10` changes each row's own."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crlkit.core.errors import CrlkitError, unknown_name
from crlkit.core.variables import Variable

Do = Mapping[str, Any] | str | Iterable[str]
"""`{"angle": 20}`, `{"angle": "+=10"}` or one value per row, in the data's own units. Or as after `--do`."""
OPERATIONS = {"+=": np.add, "-=": np.subtract, "*=": np.multiply, "/=": np.divide}
ASSIGNMENT = re.compile(r"\s*(?:=|(?=[-+*/]=))\s*(.*?)\s*", re.DOTALL)
"""What follows the name. The operator of a relative change stays with its value."""


def parse_do(do: Do, names: Iterable[str]) -> dict[str, Any]:
    """The value for each named variable. Names are matched whole, so they may hold `=` or end in `+`."""
    names, values = list(names), dict[str, Any]()
    texts = [do] if isinstance(do, str) else do
    for name, value in do.items() if isinstance(do, Mapping) else (_split(text, names) for text in texts):
        if name not in names:
            raise unknown_name("variable", name, names)
        if name in values:
            raise CrlkitError(f"--do names {name!r} twice. Give it once.")
        values[name] = value
    return values


def is_relative(variable: Variable, value: Any) -> bool:
    return isinstance(value, str) and value[:2] in OPERATIONS and value not in variable.categories


def resolve(variable: Variable, value: Any, own: NDArray[np.float64]) -> NDArray[np.float64]:
    """The stored value for each row. `own` holds the rows' present values, for a relative change."""
    if not is_relative(variable, value):
        parsed = [variable.parse(item) for item in np.ravel(value).tolist()]
        if len(parsed) not in (1, len(own)):
            raise CrlkitError(
                f"{variable.name} got {len(parsed)} values for {len(own)} observations. "
                "Give one, or one each."
            )
        return _wrapped(variable, np.full(len(own), parsed, float))
    if variable.kind == "categorical":
        raise CrlkitError(f"{variable.name} is a category, so {value[:2]} does not apply. Name its value.")
    with np.errstate(all="ignore"):
        changed: NDArray[np.float64] = OPERATIONS[value[:2]](own, Variable(variable.name).parse(value[2:]))
    if not np.isfinite(changed).all():
        raise CrlkitError(f"{variable.name}{value} gives no finite number. Set a value with =.")
    return _wrapped(variable, changed)


def _wrapped(variable: Variable, values: NDArray[np.float64]) -> NDArray[np.float64]:
    return values % variable.period if variable.kind == "circular" else values


def _split(text: str, names: list[str]) -> tuple[str, str]:
    text = text.strip()
    for name in sorted(filter(text.startswith, names), key=len, reverse=True):
        if rest := ASSIGNMENT.fullmatch(text, len(name)):
            return name, rest[1]
    name, _, value = text.rpartition("=")
    if not name:
        raise CrlkitError(f"--do takes NAME=VALUE or a change such as NAME+=VALUE, but got {text!r}.")
    return name.rstrip("+-*/ "), value
