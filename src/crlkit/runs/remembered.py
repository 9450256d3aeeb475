"""Read data as a run remembers it: its own data again, or other data in the same way."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from crlkit.core.errors import CrlkitError
from crlkit.core.progress import quiet, say
from crlkit.data.dataset import Dataset
from crlkit.data.loading import load_data
from crlkit.runs.specification import Specification
from crlkit.scenes.base import SCENES

OF_ONE_SOURCE = frozenset({"labels", "samples", "subset", "length"})
"""Options that would drop or mislabel the rows of any other data."""
OTHER_DATA = "This data differs from the run's own, so its test rows may include some that were trained on."


def data_for(specification: Specification, source: Any, options: dict[str, Any]) -> Dataset:
    """`source` is None for the run's own data, and `options` override the remembered ones."""
    if isinstance(source, Dataset):
        return load_data(source, **options)
    own, remembered = specification.data["source"], specification.data["options"]
    if like := (remembered | options).get("like"):
        SCENES.get(like, stored="like" not in options)  # A run that someone sent must not run code.
    if source is None and (not own or (Path(own).is_absolute() and not Path(own).exists())):
        raise CrlkitError(f"The run's data is no longer at {own or 'hand'}. Give its new place as DATA.")
    if source is None or _place(source) == own or _has_moved_to(source, specification):
        data = load_data(own if source is None else source, stored=source is None, **remembered | options)
        if data.description.fingerprint != specification.data["fingerprint"]:
            say(f"Warning: {OTHER_DATA}")
        return data

    shape = specification.observation_shape
    sized = {"size": max(shape[1:]), "white": remembered.get("white")} if len(shape) == 3 else {}
    general = {key: value for key, value in remembered.items() if key not in {*OF_ONE_SOURCE, "graph"}}
    try:
        return load_data(source, **sized | general | options)
    except CrlkitError as error:
        if not (unfit := general.keys() - sized.keys() - options.keys()):
            raise
        # What described the training labels need not fit this data, which may have none.
        say(f"Reading it again without the run's --{', --'.join(sorted(unfit))}, after: {error}")
        return load_data(source, **sized | options)


def _place(source: Any) -> str | None:
    """As a description names it."""
    if not isinstance(source, str | Path):
        return None
    path = Path(source).expanduser()
    return str(path.resolve() if path.exists() else source)


def _has_moved_to(source: Any, specification: Specification) -> bool:
    """Whether the run's own data is there now, which matters only if some options belong to it alone."""
    remembered = specification.data["options"]
    if remembered.keys() & OF_ONE_SOURCE and isinstance(source, str | Path) and Path(source).exists():
        with quiet(), suppress(CrlkitError):
            found = load_data(source, **remembered).description.fingerprint
            return bool(found == specification.data["fingerprint"])
    return False
