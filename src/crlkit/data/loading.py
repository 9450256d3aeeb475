"""`load_data`: one way in for scenes, stored datasets, files, hub data and arrays."""

import hashlib
import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from crlkit.core.errors import CrlkitError, unknown_name
from crlkit.core.files import digest
from crlkit.core.progress import say
from crlkit.data.converting import at_size, converted
from crlkit.data.dataset import Dataset
from crlkit.data.importing import PICTURE_OPTIONS, ROW_OPTIONS, imported
from crlkit.data.labelling import labelled
from crlkit.data.leaks import without_leaks
from crlkit.data.media.frames import spread_out
from crlkit.data.media.images import Conversion
from crlkit.data.options import DataOptions
from crlkit.data.readers.base import HUB, table_key
from crlkit.data.readers.finding import find_reader
from crlkit.data.readers.in_memory import reader_of
from crlkit.data.sequences import thinned
from crlkit.data.splits import sampled
from crlkit.data.store import OBSERVATIONS, TABLE, UNFINISHED, is_store, open_store
from crlkit.data.summary import summary
from crlkit.scenes.base import SCENES, Scene


def load_data(
    source: Any, *, stored: bool = False, conversion: Conversion | None = None, **options: Any
) -> Dataset:
    """Open data, importing or generating it into the cache the first time.

    `source` is a path, a scene (its name, `module:name`, class or instance), `hf://OWNER/NAME/SPLIT`, a
    `Dataset`, a PyTorch or Hugging Face data set, or `(observations, factors)` as arrays.
    `options` are the fields of `DataOptions`. The result's
    `description.source` and `description.options` give the same data again. Pass `stored=True` when they
    come from a file, which may then name no code but what the user has loaded. A run passes its
    `conversion`, which then decides the pictures' size and range.
    """
    chosen = DataOptions.parse({key: value for key, value in options.items() if value is not None})
    if chosen.like:
        SCENES.get(chosen.like, stored=stored)
    if chosen.labels:
        chosen = chosen.model_copy(update={"labels": str(Path(chosen.labels).expanduser().absolute())})
    given = chosen.model_dump(mode="json", exclude_defaults=True)

    if isinstance(source, Dataset):
        if not given:
            return _fingerprinted(source)
        earlier = source.description.options
        is_whole = len(source) == len(source.store) or earlier.keys() & ROW_OPTIONS
        if (
            source.description.source
            and is_whole
            and given.keys() & {*earlier, *ROW_OPTIONS, *PICTURE_OPTIONS} - {"graph"}
        ):
            # These do not stack, so start from the source, as a run will when it loads the data again.
            return load_data(source.description.source, stored=True, **earlier | given)
        data = _adjusted(source, chosen)
    elif isinstance(source, str | os.PathLike | Scene | type):
        data = _opened(source, chosen, stored, conversion)
    else:
        data = _from_memory(source, chosen, conversion)
        given = {key: value for key, value in given.items() if key not in ROW_OPTIONS}
    data = converted(data, conversion) if conversion else data
    data = without_leaks(labelled(data, chosen), chosen)
    if chosen.graph is not None:
        given["graph"] = str(data.graph)  # Its edges, since a file may move.
    data = replace(data, description=replace(data.description, options=data.description.options | given))
    for line in filter(None, (*summary(data), data.description.split_note, *data.description.notes)):
        say(line)
    return _fingerprinted(data)


def _opened(source: Any, options: DataOptions, stored: bool, conversion: Conversion | None) -> Dataset:
    if isinstance(source, Scene | type):
        return _generated(source, options)
    name = os.fspath(source)
    path = Path(name).expanduser()
    is_scene = isinstance(source, str) and name.replace("-", "_").isidentifier() and SCENES.find(name)
    # A stored path is absolute, so a stored bare name is a scene wherever the command runs.
    if name and path.exists() and not (stored and is_scene):
        location = str(path.resolve())
        instead = ", not the scene of that name" if is_scene else ""
        # Other tools write a dataset.json too.
        if is_store(path) and any((path / file).exists() for file in (OBSERVATIONS, TABLE)):
            say(f"Using the dataset folder {location}{instead}")
            return _opened_store(
                Path(location), options.model_copy(update={"size": None}) if conversion else options
            )
        if (path / UNFINISHED).exists():
            raise CrlkitError(f"{location} is unfinished. Repeat the command that was writing it.")
        reader = find_reader(location, options)
        say(f"Reading {location} as {reader.title}{instead}")
        return imported(reader, location, conversion)
    if name.startswith(HUB):
        reader = find_reader(name, options)
        say(f"Reading {name} as {reader.title}")
        return imported(reader, name, conversion)
    if is_scene or (
        re.fullmatch(r".+:[\w.]+", name)
        and not Path(name.rpartition(":")[0]).suffix.startswith((".np", ".xls"))
    ):
        return _generated(SCENES.get(name, stored=stored), options)
    if not isinstance(source, str) or Path(name).suffix or os.sep in name:
        raise CrlkitError(f"{path.absolute()} does not exist. Check the path.")
    raise CrlkitError(f"There is no file or folder {name!r}. {unknown_name('scene', name, SCENES.all())}")


def _from_memory(arrays: Any, options: DataOptions, conversion: Conversion | None) -> Dataset:
    """Arrays go into the cache as a dataset folder, which is the source that a run opens again."""
    reader = reader_of(arrays, options)
    say(f"Reading {reader.title}")
    data = imported(reader, digest(reader.stamp(), options.model_dump(exclude={"graph"})), conversion)
    return replace(data, description=replace(data.description, source=str(data.folder)))


def _generated(scene: Any, options: DataOptions) -> Dataset:
    from crlkit.data.simulation.generation import generate

    kind = SCENES.get(scene) if isinstance(scene, type) else type(scene)
    say(f"Using the scene {SCENES.reference(kind)}")
    data = generate(scene, samples=options.samples, size=options.size)
    return _adjusted(data, options.model_copy(update={"samples": None, "size": None}))


def _opened_store(folder: Path, options: DataOptions) -> Dataset:
    data = open_store(folder)
    return _adjusted(
        replace(data, description=replace(data.description, source=str(folder), options={})), options
    )


def _adjusted(data: Dataset, options: DataOptions) -> Dataset:
    """Choose rows and a size for data that is already stored."""
    for flag in ("labels", "subset"):
        if getattr(options, flag):
            raise CrlkitError(f"--{flag} applies to files, not to a scene or a stored dataset. Leave it out.")
    data = replace(data, table=sampled(thinned(spread_out(data.table, options), options), options.samples))
    if (options.stride or 1) > 1:
        data = replace(data, description=replace(data.description, scene=None))
    return data if options.size is None else at_size(_fingerprinted(data), options.size)


def _fingerprinted(data: Dataset) -> Dataset:
    """Fingerprint the content, so that data which was only moved or touched is still the same data."""
    pixels = data.description.checksum
    if not pixels:  # A Dataset that was put together by hand.
        pixels = hashlib.sha256(data.store.tobytes()).hexdigest()
    columns = ["split", "instance", *(f"factor/{name}" for name in data.names)]
    columns += [column for column in ("view", "time", "environment", "pair") if column in data.table]
    description = replace(
        data.description, checksum=pixels, fingerprint=digest(pixels, table_key(data.table[columns]))
    )
    return data if description == data.description else replace(data, description=description)
