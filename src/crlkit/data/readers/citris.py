"""CITRIS (Lippe et al. 2022): Interventional Pong and Temporal Causal3DIdent, one trajectory a file."""

import re
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from crlkit.core.errors import CrlkitError
from crlkit.core.graph import Graph
from crlkit.core.variables import Variable
from crlkit.data.label_tables import listing_of
from crlkit.data.media.arrays import Stack, array_keys, array_observations, read_array
from crlkit.data.media.decoding import Observations, Vectors
from crlkit.data.options import DataOptions
from crlkit.data.readers.base import Listing, Reader, factor_columns
from crlkit.data.sequences import in_blocks
from crlkit.data.splits import SPLIT_NAMES

PONG, IDENT = (
    {"images", "latents", "targets", "keys"},
    {"imgs", "raw_latents", "shape_latents", "interventions"},
)
ANGLES = ("rot-alpha", "rot-beta", "rot-gamma", "rot-spot", "hue-object", "hue-spot", "hue-back")
IDENT_NAMES = ("pos-x", "pos-y", "pos-z", *ANGLES, "obj-shape", "obj-material")
CATEGORICAL = ("obj-shape", "obj-material", "score_left", "score_right", "background")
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
"""One frame earlier, beside each variable's own past."""
FILE = re.compile(r"(train|val|test)(_coarse)?\.npz")


class Citris(Reader):
    name = "citris"
    title = "CITRIS trajectories"

    @cached_property
    def paths(self) -> list[Path]:
        files = self.source.ending(".npz")
        if self.source.path.is_dir():
            files = [file for file in files if FILE.fullmatch(file)]
            files = [file for file in files if "_coarse" not in file] or files
        return [self.source.folder / file for file in files]

    @cached_property
    def is_pong(self) -> bool:
        return set(array_keys(self.paths[0])) >= PONG

    def recognises(self) -> bool:
        return bool(self.paths) and (self.is_pong or set(array_keys(self.paths[0])) >= IDENT)

    def inputs(self) -> list[str]:
        return [path.name for path in self.paths]

    def read(self) -> Listing:
        parts, clips = [], 0
        for path in self.paths:
            part = self._trajectory(path)
            if "instance" in part:
                part["instance"] += clips
                clips = part["instance"].max() + 1
            parts.append(part)
        table = pd.concat(parts, ignore_index=True)
        labels = table.filter(like="factor/").rename(columns=lambda column: column.removeprefix("factor/"))
        constant = [name for name in labels if labels[name].nunique() == 1]
        names = tuple(name for name in labels if name not in constant and not name.endswith("_proj"))
        typed = listing_of(labels[list(names)], DataOptions(variables=names, categorical=CATEGORICAL))
        variables = tuple(
            Variable(
                v.name,
                "circular" if v.name in (*ANGLES, "ball_vel_dir") else v.kind,
                v.categories,
                per_frame="time" in table,
            )
            for v in typed.variables
        )
        kept = [column for column in table if "/" not in column or column.removeprefix("target/") in names]
        table = table[kept].join(typed.table).assign(_row=table.index)
        edges = [(parent, name, 1) for name in IDENT_NAMES for parent in (name, *IDENT_PARENTS.get(name, ()))]
        graph = (
            None if self.is_pong else Graph.of(names, (e for e in edges if e[0] in names and e[1] in names))
        )
        return Listing(
            table, variables, graph, (f"Left out as constant: {', '.join(constant)}.",) * bool(constant)
        )

    def observations(self, table: pd.DataFrame) -> Observations | Vectors:
        stack = Stack.joined([self._pictures(path) for path in self.paths])
        if self.is_pong:  # The fourth channel is not alpha: it shows where the ball goes next.
            return array_observations(stack, table, channels=stack.shape[-1])
        return array_observations(replace(stack, blocks=lambda: (b[..., :3] for b in stack.blocks())), table)

    def _pictures(self, path: Path) -> Stack:
        return Stack.in_file(path, "images" if self.is_pong else "imgs")

    def _trajectory(self, path: Path) -> pd.DataFrame:
        frames, *picture = self._pictures(path).shape
        if len(picture) != 3:
            raise CrlkitError(
                f"{path} holds triplets, which crlkit does not read. Give the folder, or train.npz."
            )
        if self.is_pong:
            names, arrays = read_array(path, "keys").astype(str).tolist(), [read_array(path, "latents")]
        else:
            names, arrays = IDENT_NAMES, [read_array(path, "raw_latents"), read_array(path, "shape_latents")]
        targets = read_array(path, "targets" if self.is_pong else "interventions")
        widths = (sum(array.shape[-1] for array in arrays), targets.shape[-1])
        if (
            {len(array) for array in arrays} != {frames}
            or set(widths) != {len(names)}
            or frames - len(targets) not in (0, 1)
        ):
            raise CrlkitError(
                f"{path} has {frames} frames and {len(names)} variables, but latents of "
                f"{[array.shape for array in arrays]} and targets of {targets.shape}. Download it again."
            )
        table = pd.DataFrame(
            {"file": [f"{path.name}:{row}" for row in range(frames)]}
            | factor_columns(names, np.hstack(arrays))
        )
        if "_indep" in path.stem:  # Independent draws, not a trajectory.
            return table
        # Row t of the targets describes the step into frame t + 1.
        table = table.assign(
            **factor_columns(names, np.vstack([np.zeros(len(names)), targets[: frames - 1]]), "target")
        )
        if len(self.paths) > 1:
            table["split"] = SPLIT_NAMES[path.stem.removesuffix("_coarse")]
        return in_blocks(table, self.options)
