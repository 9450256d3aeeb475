"""CausalCircuit (Brehmer et al. 2022): JPEG pictures before and after an intervention, in .npz files."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from crlkit.core.errors import CrlkitError, unknown_name
from crlkit.core.graph import Graph
from crlkit.core.variables import Variable
from crlkit.data.media.arrays import Stack, array_keys, read_array
from crlkit.data.media.decoding import Observations, streamed_observations
from crlkit.data.media.formats import Named
from crlkit.data.readers.base import Listing, Reader, factor_columns
from crlkit.data.splits import SPLIT_NAMES

NAMES = ("red", "green", "blue", "arm")
GRAPH = "arm->red, arm->green, arm->blue, green->red, blue->red"
FILE = re.compile(r"(train|val|test)(-\d+)?\.npz")


class CausalCircuit(Reader):
    name = "causal-circuit"
    title = "CausalCircuit"
    uses = frozenset({"subset"})

    def inputs(self) -> list[str]:
        return [
            file for file in self.source.ending(".npz") if FILE.fullmatch(file) or self.source.path.is_file()
        ]

    @cached_property
    def paths(self) -> list[Path]:
        files = self.inputs()
        if any(file.startswith("train-") for file in files):  # The same pairs, once whole and once in parts.
            files = [file for file in files if file != "train.npz"]
        return [self.source.folder / file for file in files]

    def recognises(self) -> bool:
        return any({"imgs", "original_latents"} <= set(array_keys(path)) for path in self.paths[:1])

    def read(self) -> Listing:
        table = pd.concat(map(self._rows, self.paths), ignore_index=True)
        table = table.assign(_row=table.index, instance=table.index // 2, pair=table.index % 2)
        if len(self.paths) == 1:
            table = table.drop(columns="split")
        if self.options.subset is None:
            return Listing(table, tuple(map(Variable, NAMES)), Graph.parse(GRAPH, NAMES))
        if self.options.subset != "icm-vae":
            raise unknown_name("subset of CausalCircuit", self.options.subset, ["icm-vae"])
        table = table[_in_icm_vae_subset(table) & (table.get("split") != "validation")]
        table = table.drop(columns=["pair", *table.filter(like="target/")])
        note = "This subset pools both halves of the pairs and selects on red, so it is not observational."
        return Listing(table, tuple(map(Variable, NAMES[::-1])), Graph.parse(GRAPH, NAMES[::-1]), (note,))

    def observations(self, table: pd.DataFrame) -> Observations:
        stacks = [Stack.in_file(path, "imgs") for path in self.paths]
        pairs = Stack.joined(stacks)
        flat = replace(pairs, blocks=lambda: (block.reshape(-1) for block in pairs.blocks()))
        files = table["file"].tolist()

        def fetch(positions: np.ndarray) -> Iterator[Named]:
            for rows, block in flat.rows(table["_row"].to_numpy()[positions]):
                yield from zip(map(bytes, block), (files[row] for row in positions[rows]), strict=True)

        return streamed_observations(len(table), fetch)

    def _rows(self, path: Path) -> pd.DataFrame:
        latents, pictures = read_array(path, "original_latents"), Stack.in_file(path, "imgs")
        if (
            latents.shape[1:] != (2, 4)
            or pictures.shape != latents.shape[:2]
            or pictures.dtype.kind not in "SV"
        ):
            raise CrlkitError(
                f"{path} has imgs of {pictures.dtype} {pictures.shape} and original_latents "
                f"{latents.shape}, where CausalCircuit has bytes (N, 2) and (N, 2, 4). Download it again."
            )
        columns = factor_columns(NAMES, latents.reshape(-1, 4))
        if "intervention_masks" in array_keys(path):
            after = read_array(path, "intervention_masks").reshape(-1, 4)
            columns |= factor_columns(
                NAMES, np.stack([np.zeros_like(after), after], 1).reshape(-1, 4), "target"
            )
        files = [f"{path.name}:{row // 2}:{row % 2}" for row in range(2 * len(latents))]
        return pd.DataFrame({"file": files, "split": SPLIT_NAMES.get(path.stem.partition("-")[0])} | columns)


def _in_icm_vae_subset(table: pd.DataFrame) -> pd.Series:
    """The rows where the arm presses one button, and only its light and the red one are on."""
    red, green, blue, arm = (table[f"factor/{name}"] for name in NAMES)
    return (red > 0.5) & (
        (arm.between(0.1, 0.4, "neither") & (green > 0.4) & (blue < 0.2))
        | (arm.between(0.4, 0.7, "neither") & (green < 0.2) & (blue < 0.2))
        | (arm.between(0.7, 1.0, "neither") & (green < 0.2) & (blue > 0.4))
    )
