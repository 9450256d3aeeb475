"""The Causal Chambers light tunnel (Gamella et al.): `EXPERIMENT/EXPERIMENT.csv` beside `images_64/`."""

import re
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from crlkit.core.errors import CrlkitError
from crlkit.core.graph import Graph
from crlkit.data.media.images import DEFAULT_SIDE
from crlkit.data.options import DataOptions
from crlkit.data.readers.base import Listing, Reader, chosen_subset, csv_columns
from crlkit.data.readers.label_columns import listing_of
from crlkit.tables.files import read_table

FACTORS = ("red", "green", "blue", "pol_1", "pol_2")
ENVIRONMENTS = ("obs", *FACTORS)
ENVIRONMENT = re.compile(rf"_({'|'.join(ENVIRONMENTS)})(?=(?:_synth_det)?$)")
GRAPHS = {
    "uniform": "none",
    "buchholz_1": "green->red, pol_1->red, blue->green, green->pol_2, blue->pol_2",
    "citris_1": "red[t-1]->green, green[t-1]->blue, pol_1[t-1]->pol_2, red->pol_2, blue->pol_2, "
    + ", ".join(f"{name}[t-1]->{name}" for name in FACTORS),
}
LIGHT = ("red", "green", "blue")
# From the publishers' ground truth. Sensors cause nothing, and each also depends on its own settings.
SENSORS: dict[str, tuple[str, ...]] = {"current": (*LIGHT, "osr_c", "v_c")}
SENSORS |= {f"angle_{n}": (f"pol_{n}", f"osr_angle_{n}", f"v_angle_{n}") for n in (1, 2)}
SENSORS |= {
    f"{band}_{n}": (
        *(FACTORS if n == 3 else LIGHT),
        f"l_{n}1",
        f"l_{n}2",
        f"diode_{band}_{n}",
        f"t_{band}_{n}",
    )
    for band in ("ir", "vis")
    for n in (1, 2, 3)
}


class CausalChambers(Reader):
    name = "causal-chambers"
    title = "Causal Chambers experiments"
    uses = frozenset({"subset", "variables", "size"})

    @cached_property
    def _families(self) -> dict[str, list[Path]]:
        """The experiments' tables. Those that differ only in what was intervened on are one family."""
        families: dict[str, list[Path]] = {}
        for path in (self.source.folder / file for file in self.source.ending(".csv")):
            if {"image_file", *FACTORS} <= set(csv_columns(path)) and any(path.parent.glob("images_*")):
                families.setdefault(ENVIRONMENT.sub("", path.stem), []).append(path)
        return families

    @cached_property
    def experiments(self) -> list[Path]:
        alone = [
            path for paths in self._families.values() for path in paths if path.stem == self.options.subset
        ]
        return sorted(alone or chosen_subset(self._families, self.options, self.source), key=_environment)

    def recognises(self) -> bool:
        return bool(self._families)

    def inputs(self) -> list[str]:
        folders = tuple(map(self._pictures, self.experiments))
        return [file for file in self.source.files if file.startswith(folders)]

    def label_inputs(self) -> list[str]:
        return list(map(str, self.experiments))

    def read(self) -> Listing:
        family = ENVIRONMENT.sub("", self.experiments[0].stem).removesuffix("_synth_det")
        # The column `intervention` is not a causal label, so only the factors are taken by default.
        options = DataOptions(
            variables=self.options.variables or FACTORS,
            stride=self.options.stride,
            length=self.options.length,
        )
        listings = [self._experiment(path, family, options) for path in self.experiments]
        table, notes = listings[0].table, listings[0].notes
        if len(listings) > 1:
            parts = [listing.table.assign(environment=number) for number, listing in enumerate(listings)]
            table = pd.concat(parts, ignore_index=True)
            notes = (f"The environments, from 0: {', '.join(path.stem for path in self.experiments)}.",)
        names = [variable.name for variable in listings[0].variables]
        graph = _graph(family, names)
        if graph is None and family in GRAPHS:
            notes += (
                "The known graph covers only the light, the polarisers, the sensors and their settings.",
            )
        return replace(listings[0], table=table, graph=graph, notes=notes)

    def _experiment(self, path: Path, family: str, options: DataOptions) -> Listing:
        labels = read_table(path)
        if labels["image_file"].isna().any():
            raise CrlkitError(
                f"{path}, row {labels['image_file'].isna().idxmax()} has no image_file. Restore the table."
            )
        files = self._pictures(path) + labels["image_file"].astype(str)
        known = pd.DataFrame({"file": files, "_place": [f"{path.name}, row {row}" for row in labels.index]})
        targets = pd.Series(_environment(path), labels.index) if ENVIRONMENT.search(path.stem) else None
        if family == "citris_1":
            known["time"], targets = np.arange(len(known)), labels.get("flag")
        for number, name in enumerate(FACTORS, 1) if targets is not None else ():
            known[f"target/{name}"] = targets == number
        return listing_of(labels.filter(options.variables or ()), options, known)

    def _pictures(self, table: Path) -> str:
        """The folder of the smallest pictures that are large enough."""
        names = [folder.name.removeprefix("images_") for folder in table.parent.glob("images_*")]
        sides = {int(name) if name.isdigit() else 2000: name for name in names}
        side = min(
            (side for side in sides if side >= (self.options.size or DEFAULT_SIDE)), default=max(sides)
        )
        return f"{(table.parent / f'images_{sides[side]}').relative_to(self.source.folder).as_posix()}/"


def _environment(table: Path) -> int:
    return ENVIRONMENTS.index(match[1]) if (match := ENVIRONMENT.search(table.stem)) else 0


def _graph(family: str, names: list[str]) -> Graph | None:
    readings = [(cause, sensor) for sensor, causes in SENSORS.items() for cause in causes]
    every = list(dict.fromkeys([*FACTORS, *(name for edge in readings for name in edge)]))
    if family not in GRAPHS or not set(names) <= set(every):
        return None
    return Graph.of(every, [*Graph.parse(GRAPHS[family], FACTORS).edges, *readings]).restricted(names)
