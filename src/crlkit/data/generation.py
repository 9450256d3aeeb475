"""`generate`: sample a scene by a design, and render the rows into a dataset folder."""

import os
import time
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd
from pydantic import Field

import crlkit.scm
from crlkit.core.discovery import source_hash
from crlkit.core.errors import CrlkitError, unknown_name
from crlkit.core.files import cache_folder, digest
from crlkit.core.settings import Settings, normalise_keys
from crlkit.data.dataset import Dataset, Description
from crlkit.data.designs.base import DESIGNS, Design, Draw, Integers, take
from crlkit.data.export import check_export, export_pictures
from crlkit.data.splits import with_splits
from crlkit.data.store import Chunk, Plan, build_store, finished_store
from crlkit.scenes.base import SCENES, Scene
from crlkit.scm.model import SCM, Values, with_values

MAX_SAMPLES = 5_000_000
CHUNK_SECONDS, CHUNK_BYTES = 0.25, 2**24
WORKER_START_SECONDS = 3
"""A job shorter than this ends before extra processes have imported their libraries."""


class Counts(Settings):
    samples: int = Field(ge=1, le=MAX_SAMPLES)
    seed: int = Field(ge=0)
    workers: int | None = Field(ge=1, le=1024)


def generate(
    scene: str | type[Scene] | Scene,
    *,
    out: str | os.PathLike[str] | None = None,
    samples: int | None = None,
    design: str | type[Design] | None = None,
    seed: int = 0,
    size: int | None = None,
    do: Mapping[str, object] | None = None,
    renderer: str | None = None,
    export: bool = False,
    force: bool = False,
    workers: int | None = None,
    **settings: Any,
) -> Dataset:
    """Simulate about `samples` rows into `out`, or else into the cache. Repeating the call resumes it.

    `settings` are fields of the scene or of the design. `do` holds variables at values in the scene's units.
    `export` also writes PNG files and a CSV table. The data does not depend on the number of `workers`.
    """
    given = {key: value for key, value in {"size": size, "renderer": renderer}.items() if value is not None}
    world, sampler = _configured(scene, design, normalise_keys(settings) | given)
    rows = world.default_samples if samples is None else samples
    counts = Counts.parse({"samples": rows, "seed": seed, "workers": workers})
    held = {name: world.scm().mechanism(name).variable.parse(value) for name, value in (do or {}).items()}
    recipe = {
        "reference": SCENES.reference(type(world)),
        "settings": world.model_dump(mode="json"),
        "design": sampler.model_dump(mode="json"),
        "do": held,
    }
    design_name = DESIGNS.reference(type(sampler))
    fingerprint = digest(recipe, design_name, counts.samples, counts.seed, _sources(world, sampler))
    if export and out is None:
        raise CrlkitError("Exporting needs a folder to write to. Give `out`.")
    folder = cache_folder("scenes", fingerprint) if out is None else Path(out).expanduser().resolve()

    data = finished_store(folder, fingerprint) if out is None else None
    if data is None:
        scm = world.causal_model()
        description = Description(
            scm.variables,
            scm.graph,
            fingerprint=fingerprint,
            design=design_name,
            scene=recipe,
            seed=counts.seed,
        )
        draw = sampler.draw(world, scm, np.random.default_rng(counts.seed), counts.samples)
        draw = replace(draw, interventions=with_values(draw.interventions, held))
        values = sampler.evaluate(world, scm, draw)
        table = _table(scm, draw, values, counts.seed)
        plan = _plan(world, description, table, values, draw.view)
        if export:
            check_export(folder, _label(world), plan, force)
        processes = counts.workers or (None if plan.processes else 1)
        # Idle workers would hold memory during training, and keep a user's scene as it was before an edit.
        with joblib.parallel_config("loky", idle_worker_timeout=1):
            title = f"Rendering {_label(world)}"
            data = build_store(folder, plan, title, workers=processes, force=force or out is None)
    if export:
        export_pictures(data, folder, _label(world))

    # The scene's name gives this data again only if all else was left at its default.
    named = not (out or held or seed or design or renderer or settings or isinstance(scene, Scene))
    options = {key: value for key, value in {"samples": samples, "size": size}.items() if named and value}
    source = str(recipe["reference"] if named else folder)
    return replace(data, description=replace(data.description, source=source, options=options))


def _configured(
    scene: str | type[Scene] | Scene, design: str | type[Design] | None, settings: dict[str, Any]
) -> tuple[Scene, Design]:
    """Hand each setting to the scene or the design that declares it."""
    scene_class = SCENES.get(type(scene) if isinstance(scene, Scene) else scene)
    design_class = DESIGNS.get(design or scene_class.default_design)
    known = scene_class.model_fields | design_class.model_fields
    for key in settings.keys() - known.keys():
        if owners := [name for name, other in DESIGNS.all().items() if key in other.model_fields]:
            raise CrlkitError(f"The setting {key!r} needs --design {' or '.join(owners)}.")
        if key in ("size", "renderer"):
            raise CrlkitError(f"This scene has no {key} to choose. Leave out --{key}.")
        raise unknown_name("setting", key, known)

    def own(owner: type[Settings]) -> dict[str, Any]:
        return {key: value for key, value in settings.items() if key in owner.model_fields}

    preset = scene.model_dump(exclude_unset=True) if isinstance(scene, Scene) else {}
    settings = scene_class.design_defaults.get(DESIGNS.reference(design_class), {}) | preset | settings
    return scene_class.parse(own(scene_class)), design_class.parse(own(design_class))


def _label(scene: Scene) -> str:
    return str(getattr(scene, "name", type(scene).__name__.lower()))


def _sources(scene: Scene, design: Design) -> list[Any]:
    files = sorted([*Path(crlkit.scm.__path__[0]).glob("*.py"), *scene.source_files()])
    return [source_hash(type(scene)), source_hash(type(design)), *(file.read_bytes() for file in files)]


def _table(scm: SCM, draw: Draw, values: Values, seed: int) -> pd.DataFrame:
    for name, column in values.items():
        if not np.isfinite(column).all():
            raise CrlkitError(
                f"The equation of {name} gives no finite value for some rows. Use a weaker intervention or "
                "less noise, or give its causes bounds."
            )
    factors = {f"factor/{variable.name}": values[variable.name] for variable in scm.variables}
    files = {"file": np.arange(len(draw.view)).astype(str)}
    return with_splits(pd.DataFrame(files | draw.index | factors | draw.columns(scm)), seed)


def _plan(
    scene: Scene, description: Description, table: pd.DataFrame, values: Values, view: Integers
) -> Plan:
    """Render trial rows before anything is written: they prove the renderer and tell its shape and speed."""
    trial = scene.observe(take(values, slice(1)), view[:1])
    if not (trial.ndim == 2 or (trial.ndim == 4 and trial.dtype == np.uint8)) or len(trial) != 1:
        raise CrlkitError(
            f"render() gave {trial.dtype} {trial.shape} for one row. It must give uint8 pictures "
            "(rows, height, width, channels) or floats (rows, features)."
        )
    step, seconds = max(1, CHUNK_BYTES // trial.nbytes), 0.0
    if trial.ndim == 4:
        started, timed = time.perf_counter(), slice(8 if trial.nbytes < 2**16 else 1)
        count = len(scene.observe(take(values, timed), view[timed]))
        seconds = (time.perf_counter() - started) / count
        step = max(1, min(step, int(CHUNK_SECONDS / seconds)))
    blocks = (np.arange(start, min(start + step, len(view))) for start in range(0, len(view), step))
    chunks = (Chunk(rows, partial(scene.observe, take(values, rows), view[rows])) for rows in blocks)
    slow = seconds * len(view) > WORKER_START_SECONDS
    return Plan(description, table, trial.shape[1:], chunks, processes=slow)
