"""A setting is declared once, as a field, and becomes a flag, a TOML key and a keyword."""

import re
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from crlkit.core.errors import CrlkitError, unknown_name


class Settings(BaseModel):
    """Frozen, validated settings. A field's docstring is its help text."""

    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True, allow_inf_nan=False)

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Validate a user's values, which may be text and may spell keys with dashes."""
        values = normalise_keys(values)
        if unknown := [key for key in values if key not in cls.model_fields]:
            raise unknown_name("setting", unknown[0], cls.model_fields)
        try:
            return cls(**values)
        except ValidationError as error:
            raise CrlkitError(explain(error)) from None


def explain(error: ValidationError) -> str:
    """The first problem, as one sentence."""
    problem = error.errors()[0]
    reason = problem["msg"].removeprefix("Value error, ").rstrip(".")
    if not problem["loc"]:
        return f"{reason}."
    given = "is missing" if problem["type"] == "missing" else f"cannot be {problem['input']!r}"
    return f"The setting {problem['loc'][0]!r} {given}: {reason}."


def normalise_keys(values: Mapping[str, Any]) -> dict[str, Any]:
    return {key.replace("-", "_"): value for key, value in values.items()}


def _split_commas(value: Any) -> Any:
    # The command line hands over "a,b" as a sequence of one.
    if isinstance(value, tuple | list) and len(value) == 1 and isinstance(value[0], str):
        value = value[0]
    if not isinstance(value, str):
        return value
    return [part.strip() for part in re.split(r",(?![^(\[]*[)\]])", value) if part.strip()]


CommaSeparated = BeforeValidator(_split_commas)
Names = Annotated[tuple[str, ...], CommaSeparated]


def parse_assignments(items: Iterable[str], flag: str) -> dict[str, str]:
    """Turn repeated `NAME=VALUE` arguments into a dictionary."""
    values: dict[str, str] = {}
    for item in items:
        name, equals, value = (part.strip() for part in item.partition("="))
        if not (name and equals):
            raise CrlkitError(f"{flag} takes NAME=VALUE, but got {item!r}.")
        if name in values:
            raise CrlkitError(f"{flag} names {name!r} twice. Give it once.")
        values[name] = value
    return values


def read_toml(path: str | Path) -> dict[str, Any]:
    try:
        return tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise CrlkitError(f"{path} is not a UTF-8 TOML file: {error}") from None
