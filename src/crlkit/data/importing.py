"""Files are decoded once into a cached store, which is made again when they change."""

from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path

import joblib
import numpy as np
import pandas as pd

from crlkit.core.discovery import source_hash
from crlkit.core.errors import CrlkitError
from crlkit.core.files import cache_folder, digest, replacing
from crlkit.data.converting import NEEDS_PICTURES
from crlkit.data.dataset import Dataset, Description
from crlkit.data.labelling import labelled
from crlkit.data.media.decoding import Vectors
from crlkit.data.media.folders import stamp_files
from crlkit.data.media.frames import spread_out
from crlkit.data.media.images import Check, Conversion
from crlkit.data.media.tones import INTEGER_WHITES, ConversionError
from crlkit.data.migrations import for_source
from crlkit.data.options import DataOptions
from crlkit.data.readers.base import Reader, check_row_count, table_key
from crlkit.data.readers.finding import overlooked
from crlkit.data.sequences import thinned
from crlkit.data.splits import sampled, with_splits
from crlkit.data.store import (
    OBSERVATIONS,
    Plan,
    build_store,
    description_from_json,
    description_to_json,
    fingerprint_in,
    finished_store,
)
from crlkit.scenes.base import SCENES

ROW_OPTIONS = frozenset({"samples", "stride", "length", "spread", "subset"})
PICTURE_OPTIONS = frozenset({"size", "pad", "black", "white"})
IMPORTS = "imports"
CONVERSION = 3
"""Raise it when the same files come to give other observations, so that old caches are made again."""


def imported(reader: Reader, location: str, conversion: Conversion | None = None) -> Dataset:
    """The reader's data, with the options that choose rows and sizes applied.

    The listing and the observations are cached apart, so that mending a label decodes nothing. Each has one
    place for a source and its settings, where edited data replaces the old. Without a `conversion`,
    one is chosen.
    """
    options = reader.options
    stamp = digest(reader.stamp(), source_hash(type(reader)), CONVERSION)
    description, table = _listed(reader, location, stamp)
    # A mistyped name should be reported now, not after the import.
    labelled(Dataset(description, table, np.empty(0)), options)

    rows = digest(stamp, table_key(table.filter(regex="^(file$|_(?!place))")))
    stored = _cached(location, options, conversion, rows)
    if stored is None:
        plain = replace(description, fingerprint=rows, notes=())
        stored = _decoded(reader, plain, table, _folders(location, options, conversion), conversion)
    found = stored.description
    description = replace(
        description,
        notes=description.notes + overlooked(reader) + found.notes,
        options=found.options,
        checksum=found.checksum,
        conversion=found.conversion,
    )
    return replace(stored, description=description, table=_public(table))


def _folders(location: str, options: DataOptions, conversion: Conversion | None) -> list[Path]:
    """For an import that trusts a sample of the pictures, and for one that has looked at them all."""
    settings = options.model_dump(include={*ROW_OPTIONS, "labels", *(() if conversion else PICTURE_OPTIONS)})
    return [cache_folder(IMPORTS, digest(location, settings, conversion, attempt)) for attempt in range(2)]


def _cached(location: str, options: DataOptions, conversion: Conversion | None, key: str) -> Dataset | None:
    folders = _folders(location, options, conversion)
    if conversion:  # A run's own data was imported before the run had a conversion to ask for.
        for asked in (options, options.model_copy(update={"white": None})):
            folders += _folders(location, asked, None)
    for position, folder in enumerate(folders):
        store = finished_store(folder, key)
        if store is not None and (position < 2 or store.description.conversion == conversion):
            return store
    return None


def _decoded(
    reader: Reader,
    description: Description,
    table: pd.DataFrame,
    folders: list[Path],
    conversion: Conversion | None,
) -> Dataset:
    """Looking at every picture first would double the time, so a sample decides unless it proves wrong."""
    source, options = reader.observations(table), reader.options
    if isinstance(source, Vectors):
        if conversion or options.size:
            raise CrlkitError(NEEDS_PICTURES)
        return build_store(
            folders[0],
            Plan(description, _public(table), source.shape, source.chunks),
            "Importing",
            force=True,
        )

    def build(folder: Path, conversion: Conversion, notes: tuple[str, ...], check: Check | None) -> Dataset:
        tones = conversion.tones.values if conversion.tones else ()
        white = (
            {"white": tones[1]}
            if len(tones) == 2 and tones[0] == 0 and tones[1] in INTEGER_WHITES[1:]
            else {}
        )
        chosen = replace(description, notes=notes, options=white, conversion=conversion)
        plan = Plan(
            chosen, _public(table), conversion.shape, source.chunks(conversion, check), source.processes
        )
        # Idle workers would hold memory during training.
        with joblib.parallel_config("loky", idle_worker_timeout=1) if plan.processes else nullcontext():
            return build_store(folder, plan, "Importing", force=True)

    if conversion:
        return build(folders[0], for_source(conversion, source), (), None)
    if fingerprint_in(folders[1]) != description.fingerprint:
        survey = source.survey(options.pad)
        try:
            return build(folders[0], *survey.conversion(options), survey.expectation())
        except ConversionError:
            if survey.complete:
                raise
            for abandoned in folders[0].rglob(OBSERVATIONS):
                abandoned.unlink(missing_ok=True)
    return build(folders[1], *source.survey(True).conversion(options), None)


def _public(table: pd.DataFrame) -> pd.DataFrame:
    return table.loc[:, ~table.columns.str.startswith("_")]


def _listed(reader: Reader, location: str, stamp: str) -> tuple[Description, pd.DataFrame]:
    options = reader.options
    settings = options.model_dump(include=set(ROW_OPTIONS | reader.uses))
    path = cache_folder("listings", f"{digest(location, reader.title, settings)}.parquet")
    scene = source_hash(SCENES.get(options.like)) if options.like else None
    key = digest(stamp, stamp_files(reader.source.folder, reader.label_inputs()), scene)
    with suppress(OSError, ValueError, KeyError):
        table = pd.read_parquet(path)
        content, table.attrs = table.attrs, {}
        if content["fingerprint"] == key:
            return description_from_json(content), table

    listing = reader.read()
    table = _completed(listing.table, location)
    # Split first, so that a row is on the same side whatever --samples is.
    table = with_splits(thinned(spread_out(table, options), options), listing.seed)
    table = sampled(table, options.samples).reset_index(drop=True)
    check_row_count(len(table), location)
    description = Description(
        listing.variables,
        listing.graph,
        location,
        fingerprint=key,
        design=_design(table),
        scene=listing.scene,
        notes=listing.notes,
    )
    table.attrs = description_to_json(description)
    with replacing(path) as temporary:
        table.to_parquet(temporary)
    table.attrs = {}
    return description, table


def _completed(table: pd.DataFrame, location: str) -> pd.DataFrame:
    if not len(table):
        raise CrlkitError(f"{location} has no rows. Check that it is the right data.")
    numbers = np.arange(len(table))
    defaults = {"file": numbers.astype(str), "instance": numbers}
    table = table.assign(**{column: values for column, values in defaults.items() if column not in table})
    # --groups may draw the splits again, but never one that came with the data.
    return table.assign(given_split=table["split"]) if "split" in table else table


def _design(table: pd.DataFrame) -> str:
    designs = {"time": "sequences", "pair": "pairs", "environment": "environments", "view": "views"}
    return next((design for column, design in designs.items() if column in table), "iid")
