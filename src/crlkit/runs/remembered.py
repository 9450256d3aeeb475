"""Read data as a run remembers it: its own data again, or other data in the same way."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from crlkit.core.errors import CrlkitError
from crlkit.core.files import cache_folder
from crlkit.core.progress import quiet, say
from crlkit.data.converting import converted
from crlkit.data.dataset import Dataset
from crlkit.data.importing import IMPORTS, PICTURE_OPTIONS
from crlkit.data.loading import load_data
from crlkit.data.media.images import Conversion
from crlkit.data.media.tones import ToneCurve
from crlkit.data.migrations import stored_conversion
from crlkit.runs.specification import Specification
from crlkit.scenes.base import SCENES

OF_ONE_SOURCE = frozenset({"labels", "samples", "subset", "length", "spread"})
"""Options that would drop or mislabel the rows of any other data."""
OTHER_DATA = "This data differs from the run's own, so its test rows may include some that were trained on."


def conversion_of(specification: Specification) -> Conversion | None:
    """How the run converts every picture. A run on vectors has none."""
    channels, *sides = specification.observation_shape
    return stored_conversion(specification.data, (*sides, channels)) if sides else None


def conformed(specification: Specification, data: Dataset) -> Dataset:
    """Data that was loaded by itself, and so chose its own conversion, as the run would have read it."""
    conversion, own = conversion_of(specification), data.description.conversion
    if conversion is None:
        if data.shape != specification.observation_shape:
            raise CrlkitError(
                f"The model takes observations shaped {specification.observation_shape}, but got "
                f"observations shaped {data.shape}."
            )
        return data
    if own and own.tones and own.tones.limits is None and own.shape == conversion.shape:
        return data  # The user chose this range, with --black and --white.
    source, options = data.description.source, data.description.options
    has_files = data.folder and data.folder.parent == cache_folder(IMPORTS) and source != str(data.folder)
    if own and has_files and not own.agrees_with(conversion):
        with quiet():
            again = load_data(source, stored=True, conversion=conversion, **options)
        if again.table["file"].reindex(data.table.index).equals(data.table["file"]):
            changes: dict[str, Any] = {"conversion": conversion, "checksum": again.description.checksum}
            return replace(again, description=replace(data.description, **changes), table=data.table)
    return converted(data, conversion)


def data_for(specification: Specification, source: Any, options: dict[str, Any]) -> Dataset:
    """`source` is None for the run's own data, and `options` override the remembered ones."""
    if isinstance(source, Dataset):
        return conformed(specification, load_data(source, **options))
    conversion = _with_asked_range(specification, options)
    load = partial(load_data, conversion=conversion)
    own, remembered = specification.data["source"], specification.data["options"]
    if like := (remembered | options).get("like"):
        SCENES.get(like, stored="like" not in options)  # A run that someone sent must not run code.
    if source is None and (not own or (Path(own).is_absolute() and not Path(own).exists())):
        raise CrlkitError(f"The run's data is no longer at {own or 'hand'}. Give its new place as DATA.")
    if source is None or _place(source) == own or _has_moved_to(source, specification):
        data = load(own if source is None else source, stored=source is None, **remembered | options)
        if data.description.fingerprint != specification.data["fingerprint"]:
            say(f"Warning: {OTHER_DATA}")
        return data

    # A scene draws at this size.
    sized: dict[str, Any] = {"size": max(conversion.shape[:2])} if conversion else {}
    own_only = {*OF_ONE_SOURCE, *PICTURE_OPTIONS, "graph"}
    general = {key: value for key, value in remembered.items() if key not in own_only}
    try:
        return load(source, **sized | general | options)
    except CrlkitError as error:
        if not (unfit := general.keys() - sized.keys() - options.keys()):
            raise
        # What described the training labels need not fit this data, which may have none.
        say(f"Reading it again without the run's --{', --'.join(sorted(unfit))}, after: {error}")
        return load(source, **sized | options)


def _with_asked_range(specification: Specification, options: dict[str, Any]) -> Conversion | None:
    """The run's conversion, unless the user gives another --black or --white."""
    conversion = conversion_of(specification)
    asked = {key: options[key] for key in ("black", "white") if options.get(key) is not None}
    if conversion is None or asked.items() <= specification.data["options"].items():
        return conversion
    if "white" not in asked:
        raise CrlkitError("To read pictures over another range than the run's, give --white too.")
    tones = ToneCurve.linear(float(asked.get("black", 0)), float(asked["white"]), clips=True)
    return replace(conversion, tones=tones, floats=True)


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
            found = load_data(source, conversion=conversion_of(specification), **remembered)
            return bool(found.description.fingerprint == specification.data["fingerprint"])
    return False
