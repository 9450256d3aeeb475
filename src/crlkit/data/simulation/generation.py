"""`generate`: sample a scene by a design, and render the rows into a dataset folder."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import Field

import crlkit.scm
from crlkit.core.discovery import source_hash
from crlkit.core.errors import CrlkitError, unknown_name
from crlkit.core.files import cache_folder, digest
from crlkit.core.interventions import Do, is_relative, parse_do, resolve
from crlkit.core.settings import Settings, normalise_keys
from crlkit.data.dataset import Dataset, Description
from crlkit.data.designs.base import DESIGNS, Design, Draw
from crlkit.data.export import check_export, export_pictures
from crlkit.data.simulation.rendering import FirstRows, render_into
from crlkit.data.splits import with_splits
from crlkit.data.store import finished_store, lean_tables
from crlkit.scenes.base import SCENES, Scene
from crlkit.scm.model import SCM, Values, with_values

MAX_SAMPLES = 5_000_000
TRIAL_SAMPLES = 20_000
"""No more are drawn until the renderer and the disk have been checked."""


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
    do: Do | None = None,
    renderer: str | None = None,
    export: bool = False,
    force: bool = False,
    workers: int | None = None,
    **settings: Any,
) -> Dataset:
    """Simulate about `samples` rows into `out`, or else into the cache. Repeating the call resumes it.

    `settings` are fields of the scene or of the design. `do` sets variables, or changes them as "+=10".
    `export` also writes PNG files and a CSV table. The data does not depend on the number of `workers`.
    """
    given = {key: value for key, value in {"size": size, "renderer": renderer}.items() if value is not None}
    world, sampler = _configured(scene, design, normalise_keys(settings) | given)
    rows = world.default_samples if samples is None else samples
    counts = Counts.parse({"samples": rows, "seed": seed, "workers": workers})
    held = _requested(world.scm(), do or {})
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
        draw, values = _sample(world, scm, sampler, held, min(counts.samples, TRIAL_SAMPLES), counts.seed)
        trial = FirstRows.run(world, values, draw.view)
        # Noise may keep exported files from compressing.
        trial.check_disk(folder, counts.samples * (2 if export else 1))
        if export:
            check_export(folder, _label(world), trial.shape, force)
        if counts.samples > TRIAL_SAMPLES:
            draw, values = _sample(world, scm, sampler, held, counts.samples, counts.seed)
        plan = trial.plan(description, _table(world, scm, draw, values, counts.seed), values, draw.view)
        data = render_into(folder, plan, f"Rendering {_label(world)}", counts.workers, force or out is None)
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
    if key := min(settings.keys() - known.keys(), default=None):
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


def _requested(scm: SCM, do: Do) -> dict[str, Any]:
    """Each value in stored form. A relative change stays as text."""
    asked = {scm.mechanisms[name].variable: value for name, value in parse_do(do, scm.mechanisms).items()}
    return {v.name: value if is_relative(v, value) else v.parse(value) for v, value in asked.items()}


def _label(scene: Scene) -> str:
    return str(getattr(scene, "name", type(scene).__name__.lower()))


def _sources(scene: Scene, design: Design) -> list[Any]:
    files = sorted([*Path(crlkit.scm.__path__[0]).glob("*.py"), *scene.source_files()])
    return [source_hash(type(scene)), source_hash(type(design)), *(file.read_bytes() for file in files)]


def _sample(
    scene: Scene, scm: SCM, design: Design, held: Mapping[str, Any], samples: int, seed: int
) -> tuple[Draw, Values]:
    draw = design.draw(scene, scm, np.random.default_rng(seed), samples)
    if name := min(held.keys() & draw.interventions.keys(), default=None):
        raise CrlkitError(
            f"--do holds {name} fixed, but the design intervenes on it. Name the other variables with "
            "--set targets=A,B."
        )
    if changes := {name: value for name, value in held.items() if isinstance(value, str)}:
        own = design.evaluate(scene, scm, draw)
        held = {**held, **{n: resolve(scm.mechanisms[n].variable, v, own[n]) for n, v in changes.items()}}
    draw = replace(draw, interventions=with_values(draw.interventions, held))
    values = design.evaluate(scene, scm, draw)
    for name, column in values.items():
        if not np.isfinite(column).all():
            raise CrlkitError(
                f"The equation of {name} gives no finite value for some rows. Use a weaker intervention or "
                "less noise, or give its causes bounds."
            )
    return draw, values


@lean_tables()
def _table(scene: Scene, scm: SCM, draw: Draw, values: Values, seed: int) -> pd.DataFrame:
    factors = {f"factor/{variable.name}": values[variable.name] for variable in scm.variables}
    files = {"file": np.arange(len(draw.view)).astype(str)}
    groups = {} if (individuals := scene.groups(values)) is None else {"group": individuals.astype(str)}
    return with_splits(pd.DataFrame(files | draw.index | groups | factors | draw.columns(scm)), seed)
