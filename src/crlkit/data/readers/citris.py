"""The data sets of CITRIS and iCITRIS (Lippe et al. 2022, 2023): one trajectory a file."""

import json
import math
import re
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from crlkit.core.errors import CrlkitError, unknown_name
from crlkit.core.graph import Graph
from crlkit.data.dataset import INTERVENED
from crlkit.data.media.arrays import Stack, array_keys, array_observations, read_array
from crlkit.data.media.decoding import Observations, Vectors
from crlkit.data.readers.base import Listing, Reader, factor_columns
from crlkit.data.readers.causal3dident import NAMES
from crlkit.data.readers.published import published_listing
from crlkit.data.sequences import in_blocks
from crlkit.data.splits import SPLIT_NAMES

GAME = {"images", "latents", "targets", "keys"}
"""The arrays of Pong, Pinball, Voronoi and Ball-in-Boxes."""
IDENT = {"imgs", "raw_latents", "shape_latents", "interventions"}
IDENT_NAMES = (*NAMES, "obj-shape", "obj-material")
ANGLES = (*NAMES[3:], "ball_vel_dir")
CATEGORICAL = ("obj-shape", "obj-material", "score_left", "score_right", "score", "background", "ball_b")
IDENT_PARENTS = {
    "pos-x": ["rot-beta"],
    "pos-y": ["rot-alpha"],
    "pos-z": ["rot-alpha"],
    "rot-alpha": ["hue-back"],
    "rot-beta": ["hue-object"],
    "rot-spot": ["pos-x", "pos-y"],
    "hue-object": ["obj-shape", "hue-spot", "hue-back"],
    "hue-spot": ["hue-back"],
}
"""Beside each variable's own past. They act one frame later, or at once in the instantaneous data set."""
FILE = re.compile(r"(train|val|test)(_coarse)?\.npz")
INDEPENDENT = ("test_indep", "val_indep")
SETTINGS = "settings.json"


class CitrisReader(Reader):
    name = "citris"
    title = "CITRIS trajectories"
    uses = frozenset({"subset", "variables"})

    @cached_property
    def _trajectories(self) -> list[Path]:
        files = self.source.ending(".npz")
        if self.source.path.is_dir():
            files = [file for file in files if FILE.fullmatch(file)]
            files = [file for file in files if "_coarse" not in file] or files
        return [self.source.folder / file for file in files]

    @cached_property
    def paths(self) -> list[Path]:
        """With one file of independent draws, on which the published scores are taken."""
        present = [
            name for name in INDEPENDENT if self.source.path.is_dir() and f"{name}.npz" in self.source.files
        ]
        if self.options.subset and self.options.subset not in present:
            raise unknown_name("file of independent draws", self.options.subset, present)
        chosen = [self.options.subset] if self.options.subset else present[:1]
        return self._trajectories + [self.source.folder / f"{name}.npz" for name in chosen]

    @cached_property
    def is_game(self) -> bool:
        return set(array_keys(self._trajectories[0])) >= GAME

    def recognises(self) -> bool:
        return bool(self._trajectories) and (self.is_game or set(array_keys(self._trajectories[0])) >= IDENT)

    def inputs(self) -> list[str]:
        return [path.name for path in self.paths]

    def label_inputs(self) -> list[str]:
        return [SETTINGS]

    def read(self) -> Listing:
        parts, clips = [self._rows(path) for path in self.paths], 0
        for part in (part for part in parts if "instance" in part):
            part["instance"] += clips
            clips = part["instance"].max() + 1
        table = pd.concat(parts, ignore_index=True)
        labels = table.filter(regex="^factor/(?!.*_proj$)").rename(
            columns=lambda c: c.removeprefix("factor/")
        )
        known = table.filter(regex="^(?!factor/)").assign(_row=table.index)
        listing = published_listing(
            labels, known, self.options, dict.fromkeys(CATEGORICAL, ()), dict.fromkeys(ANGLES, math.tau)
        )
        names = [variable.name for variable in listing.variables]
        unused = [c for c in known if c.startswith("target/") and c.removeprefix("target/") not in names]
        graph, notes = self._recorded_graph(list(labels)) if self.is_game else self._ident_graph(parts)
        if len(self.paths) > len(self._trajectories):
            notes += (f"{self.paths[-1].name} is the split `{INTERVENED}` (see --subset).",)
        variables = tuple(replace(variable, per_frame="time" in table) for variable in listing.variables)
        return Listing(
            listing.table.drop(columns=unused),
            variables,
            graph and graph.restricted(names),
            listing.notes + notes,
        )

    def observations(self, table: pd.DataFrame) -> Observations | Vectors:
        stack = Stack.joined([self._pictures(path) for path in self.paths])
        if self.is_game:  # A fourth channel is not alpha: it shows the ball's velocity.
            return array_observations(stack, table, channels=stack.shape[-1])
        return array_observations(replace(stack, blocks=lambda: (b[..., :3] for b in stack.blocks())), table)

    def _pictures(self, path: Path) -> Stack:
        return Stack.in_file(path, "images" if self.is_game else "imgs")

    def _rows(self, path: Path) -> pd.DataFrame:
        frames, *picture = self._pictures(path).shape
        if len(picture) != 3:
            raise CrlkitError(
                f"{path} holds triplets, which crlkit does not read. Give the folder, or train.npz."
            )
        if self.is_game:
            names, arrays = read_array(path, "keys").astype(str).tolist(), [read_array(path, "latents")]
        else:
            names, arrays = IDENT_NAMES, [read_array(path, "raw_latents"), read_array(path, "shape_latents")]
        targets = read_array(path, "targets" if self.is_game else "interventions")
        # One of Pinball's targets, such as `ball`, covers all the variables whose names start with it.
        groups = read_array(path, "keys_targets").astype(str) if "keys_targets" in array_keys(path) else None
        if (
            {len(array) for array in arrays} != {frames}
            or sum(array.shape[-1] for array in arrays) != len(names)
            or targets.shape[1:] != (len(names if groups is None else groups),)
            or frames - len(targets) not in (0, 1)
        ):
            raise CrlkitError(
                f"{path} has {frames} frames and {len(names)} variables, but latents of "
                f"{[array.shape for array in arrays]} and targets of {targets.shape}. Download it again."
            )
        if groups is not None:
            targets = targets @ np.array([[name.startswith(group) for name in names] for group in groups])
        files = [f"{path.name}:{row}" for row in range(frames)]
        table = pd.DataFrame({"file": files} | factor_columns(names, np.hstack(arrays)))
        if "_indep" in path.stem:
            if len(self.paths) == 1:
                return table
            every = factor_columns(names, np.ones((frames, len(names))), "target")
            return table.assign(**every, split=INTERVENED, instance=table.index, time=0)
        # Row t of the targets describes the step into frame t + 1.
        steps = np.vstack([np.zeros(len(names)), targets[: frames - 1]])
        table = table.assign(**factor_columns(names, steps, "target"))
        if len(self._trajectories) > 1:
            table["split"] = SPLIT_NAMES[path.stem.removesuffix("_coarse")]
        return in_blocks(table, self.options)

    def _recorded_graph(self, names: list[str]) -> tuple[Graph | None, tuple[str, ...]]:
        """Voronoi's graph is random, and is saved beside the data. The games' are not published as files."""
        path = self.source.folder / SETTINGS
        try:
            settings = json.loads(path.read_bytes()) if path.is_file() else {}
            matrices = [settings.get(key) for key in ("causal_graph", "temporal_causal_graph")]
            edges = [
                (f"c{a}", f"c{b}", lag) for lag, m in enumerate(matrices) if m for a, b in np.argwhere(m)
            ]
        except (ValueError, AttributeError) as error:
            raise CrlkitError(f"{path} is damaged ({error}). Download it again.") from None
        return Graph.of(names, edges) if matrices[0] else None, ()

    def _ident_graph(self, parts: list[pd.DataFrame]) -> tuple[Graph, tuple[str, ...]]:
        """No file says whether effects are instantaneous, but the position shows what it follows."""
        train = next((part for part in parts if part["file"].iloc[0].startswith("train")), parts[0])
        position, alpha, beta = (
            train.filter(regex=f"^factor/{n}").to_numpy() for n in ("pos", "rot-alpha", "rot-beta")
        )
        goals = 1.5 * np.hstack([np.sin(beta), np.sin(alpha), np.cos(alpha)])
        # The generator moves the position halfway to its goal.
        lagged, instant = (
            np.median(np.abs(2 * position[1:] - position[:-1] - g)) for g in (goals[:-1], goals[1:])
        )
        is_clear = min(lagged, instant) < 0.9 * max(lagged, instant) and min(lagged, instant) < 0.5
        lag = int(
            lagged < instant if is_clear else "instant" not in "/".join(self.source.path.parts[-2:]).lower()
        )
        edges = [(name, name, 1) for name in IDENT_NAMES]
        edges += [(parent, name, lag) for name, parents in IDENT_PARENTS.items() for parent in parents]
        note = f"The graph is that of {'Temporal' if lag else 'Instantaneous Temporal'} Causal3DIdent."
        return Graph.of(IDENT_NAMES, edges), (note,)
