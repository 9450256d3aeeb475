"""What is known of CausalVerse's variables, for its shards and its folders alike."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from crlkit.core.errors import CrlkitError
from crlkit.core.graph import Graph
from crlkit.core.variables import Variable
from crlkit.data.media.frames import kept_frames
from crlkit.data.options import DataOptions
from crlkit.data.readers.base import MAX_ROWS, Listing
from crlkit.data.readers.label_columns import listing_of
from crlkit.tables.cells import MISSING

# No graphs are released. These follow the equations that others fitted to the labels, or else the physics.
GRAPHS = {
    "h1 r u h2": "h1->h2, r->h2, u->h2",
    "theta1 theta2 n1": "theta1->theta2, n1->theta2",
    "h r m k l": "h->m, r->m, m->l, k->l",
    "roughness theta mu_1 mu_2 v0 v1 l": "roughness->mu_1->v1->l, roughness->mu_2->l, v0->v1, theta->l",
}
CLOTHES = ("suit", "shirts", "pants")
CHOICES = (
    "gender",
    "proportions",
    "race",
    "skin",
    "pose",
    "eye_texture",
    "eyes",
    "hair",
    "eyelashes",
    "eyebrows",
    "shoes",
    *CLOTHES,
)
MOTION = ("position", "rotation", "linear_velocity", "angular_velocity")
ROBOT = ("joint_pos", "joint_vel", "eef_pos", "eef_quat", "gripper_qpos", "gripper_qvel")
ROBOT_OBJECTS = 4


def image_listing(labels: pd.DataFrame, known: pd.DataFrame) -> Listing:
    """The labels of one image split. The split is recognised by its keys, as files may not name it."""
    labels = labels.copy()
    for name in (name for name in labels if labels[name].dtype.kind == "O"):
        text = labels[name].astype("string").str.strip()
        text = text.mask(text.str.lower().isin(MISSING))
        numbers = pd.to_numeric(text, errors="coerce").astype(float)
        labels[name] = numbers if numbers.count() == text.count() else text.astype(object)
    if "domain" in labels and labels["domain"].nunique() == 1:  # The room, which is the split itself.
        labels = labels.drop(columns="domain")
    # Only whole numbers and text are taken as choices: a slider of the same name stays continuous.
    choices = [
        n for n in CHOICES if n in labels and (labels[n].dtype.kind == "O" or not (labels[n] % 1).any())
    ]
    listing = listing_of(labels, DataOptions(categorical=tuple(choices)), known)
    names = [variable.name for variable in listing.variables]
    if any("-1" in variable.categories for variable in listing.variables if variable.name in CLOTHES):
        listing = replace(
            listing, notes=(*listing.notes, 'In suit, shirts and pants, the category -1 is "not worn".')
        )
    if edges := next((edges for keys, edges in GRAPHS.items() if set(keys.split()) == set(names)), None):
        note = (
            "CausalVerse's files hold no graph. This one is inferred from the physics; --graph replaces it."
        )
        listing = replace(listing, graph=Graph.parse(edges, names), notes=(*listing.notes, note))
    return listing


def episode_truth(
    record: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]], place: str
) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
    """The global and per-frame variables of a video episode, in the order of the official truth vector."""
    try:
        constants, series = (_robot if "Robots" in record["Global"] else _physics)(record["Global"], arrays)
        for key, values in series.items():
            if values.ndim != 2 or values.dtype.kind not in "iuf" or np.isinf(values).any():
                raise ValueError(f"{key} is not finite numbers of shape (frames, values), but {values.shape}")
    except (KeyError, TypeError, IndexError, ValueError, AttributeError) as error:
        problem = f"it has no {error}" if isinstance(error, KeyError) else str(error)
        raise CrlkitError(
            f"{place} differs from CausalVerse's known layout: {problem}. Write its labels as a "
            "table with a row for each frame (docs/your-own-data.md)."
        ) from None
    lengths = {key: len(values) for key, values in series.items()}
    if len(set(lengths.values())) > 1:
        raise CrlkitError(
            f"The arrays of {place} differ in their frames: {lengths}. Mend or remove the episode."
        )
    frames = {
        f"{key}_{'xyz'[axis] if values.shape[1] == 3 else axis}": column
        for key, values in series.items()
        for axis, column in enumerate(values.T)
    }
    return constants, frames


def chosen_episodes(count: int, frames: int, cameras: int, options: DataOptions) -> NDArray[np.int64]:
    """Apply `--samples` before the labels are read: a whole scene has tens of millions of rows."""
    rows = cameras * len(kept_frames(frames, options))
    wanted = min(count, max(1, round(options.samples / rows))) if options.samples else count
    if wanted * rows > MAX_ROWS:
        raise CrlkitError(
            f"{wanted:,} episodes give about {wanted * rows:,} frames, over the limit of {MAX_ROWS:,}. "
            "Use --stride, --length or --samples."
        )
    return np.sort(np.random.default_rng([0, 2]).permutation(count)[:wanted])


def video_listing(
    episodes: Iterable[tuple[dict[str, Any], dict[str, NDArray[Any]], list[dict[str, Any]]]],
    options: DataOptions,
) -> Listing:
    """An episode is its global values, its per-frame values, and the columns that find each video."""
    constants, parts = [], []
    for instance, (values, series, cameras) in enumerate(episodes):
        count = len(next(iter(series.values())))
        frames = kept_frames(count, options)
        steps = np.arange(len(frames)) * (options.stride or 1)
        index = {"instance": instance, "time": steps, "_frame": frames, "_frames": count}
        shared = index | {f"factor/{name}": column[frames].astype(float) for name, column in series.items()}
        parts += [pd.DataFrame(camera | {"view": view} | shared) for view, camera in enumerate(cameras)]
        constants.append(values)
    table = pd.concat(parts, ignore_index=True)
    changing = [Variable(c.removeprefix("factor/"), per_frame=True) for c in table if c.startswith("factor/")]
    labels = pd.DataFrame(constants)
    fixed = listing_of(labels, DataOptions(variables=tuple(labels)))
    return Listing(table.join(fixed.table, on="instance"), (*fixed.variables, *changing))


def _physics(
    world: Any, arrays: Mapping[str, NDArray[Any]]
) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
    constants = {"scene": world["Scene"]["scene"], "gravity": float(world["Scene"]["gravity"])}
    colliding = isinstance(world["Object"], list)
    falling = not colliding and arrays["position"].ndim == 3
    series = {}
    for number, body in enumerate(
        [world["Object"][0], world["Object"][1]] if colliding else [world["Object"]]
    ):
        prefix = f"object{number}_" if colliding else ""
        constants[f"{prefix}asset"] = PurePosixPath(body["asset"]).name.removesuffix(".object_config.json")
        if not falling:
            constants[f"{prefix}mass"] = float(body["mass"])
        for key in MOTION[:2] if falling else MOTION:
            series[prefix + key] = arrays[key][number] if colliding or falling else arrays[key]
    return constants, series


def _robot(world: Any, arrays: Mapping[str, NDArray[Any]]) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
    """An object that an episode lacks is unknown there, where the official loader pads with zeros."""
    bodies = enumerate(world["Object"][:ROBOT_OBJECTS])
    constants = {f"object{number}": re.sub(r"_\d+$", "", body["instance_name"]) for number, body in bodies}
    series = {key: arrays[key] for key in ROBOT}
    for kind in ("pos", "rot"):
        paths = enumerate(arrays[f"{kind}_objects"][:ROBOT_OBJECTS])
        series |= {f"object{number}_{kind}": path for number, path in paths}
    return constants, series
