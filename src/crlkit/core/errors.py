"""The error that a user can fix."""

import difflib
import importlib
from collections.abc import Iterable
from types import ModuleType


class CrlkitError(Exception):
    """A mistake in the input. The message names the cause and the remedy."""


class UnsupportedData(CrlkitError):
    """The data lacks what a method needs, so trying again cannot help."""


def unknown_name(kind: str, name: object, known: Iterable[str]) -> CrlkitError:
    """The error for a name that is not among the known ones, with the likeliest correction."""
    choices = list(known)
    close = difflib.get_close_matches(str(name), choices)
    close.sort(key=lambda choice: (-difflib.SequenceMatcher(None, choice, str(name)).ratio(), choice))
    guess = f" Did you mean {close[0]!r}?" if close else ""
    shown = ", ".join(choices[:60]) + (", ..." if len(choices) > 60 else "")
    return CrlkitError(f"Unknown {kind} {name!r}.{guess} Choose from: {shown or 'none'}.")


def import_extra(module: str, extra: str) -> ModuleType:
    """Import a module that only an optional extra installs."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if error.name != module.partition(".")[0]:
            raise
        raise CrlkitError(
            f'This needs the "{extra}" extra. In the crlkit checkout, run: pip install ".[{extra}]"'
        ) from None
