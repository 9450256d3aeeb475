"""From a grid to its cells: one for each dataset, row and seed."""

import math
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any

from crlkit.bench.contenders import Baseline, CodesFile, Contender, GivenModel, TrainedMethod
from crlkit.bench.grid import DataEntry, Entry, Grid, MethodEntry, within
from crlkit.bench.references import REFERENCES
from crlkit.bench.sources import GENERATED_OPTIONS, DataSource
from crlkit.core.arrays import split_key
from crlkit.core.discovery import load_object
from crlkit.core.errors import CrlkitError, unknown_name
from crlkit.core.progress import say
from crlkit.core.settings import normalise_keys
from crlkit.data.designs.base import DESIGNS
from crlkit.data.options import DataOptions
from crlkit.methods.base import METHODS
from crlkit.runs.backbones import names_code
from crlkit.scenes.base import SCENES, Scene

MAX_CELLS = 10_000
NOT_SETTINGS = {"out", "force", "export", "workers", "scene", "design"}
"""Keywords of `generate` through which a grid file could write elsewhere or run code."""


@dataclass(frozen=True)
class Cell:
    source: DataSource
    entry: str
    """The name of the row's entry in the grid, or of its reference."""
    row: str
    contender: Contender
    seed: int | None
    """None for a row that has only one result."""
    supervision: str = ""

    def __str__(self) -> str:
        seed = "" if self.seed is None else f", seed {self.seed}"
        design = f" ({self.source.design})" if isinstance(self.contender, Baseline) else ""
        return f"{self.row} on {with_point(self.source.name, self.source.point)}{design}{seed}"


@dataclass
class Layout:
    """A grid, with all that its names and paths refer to."""

    grid: Grid
    folder: Path
    """Paths are relative to it."""
    stored: bool
    """The grid is a file, so it may name only code that the user has loaded."""
    quick: bool = False
    given: Mapping[str, Any] = field(default_factory=dict)
    """Sources that replace those of some data entries."""
    data: dict[str, DataEntry] = field(init=False, default_factory=dict)
    cells: list[Cell] = field(init=False, default_factory=list)

    def __post_init__(self) -> None:
        grid = self.grid
        _check_names("data entry", self.given, grid.data)
        _check_names("reference", grid.references, REFERENCES)
        for name, values in grid.data.items():
            with within(f"Data {name!r}"):
                self._add_data(name, values)
        if not self.data:
            raise CrlkitError(f"This grid needs data. Give {' or '.join(map(_data_flag, grid.data))}.")
        for name in grid.data.keys() - self.data.keys():
            say(f"Leaving out {name}, which needs {_data_flag(name)}")
        for name, entry in self.data.items():
            for point in _points(entry):
                self._add_cells(name, point)
        if not self.cells:
            raise CrlkitError("The grid has no runs: each method's `data` leaves out all that there is.")
        trained = [cell.contender.method for cell in self.cells if isinstance(cell.contender, TrainedMethod)]
        if trained:
            fields = {key: None for method in trained for key in method.Settings.model_fields}
            _check_names("setting", grid.settings, fields)

    @property
    def seeds(self) -> list[int]:
        return list(dict.fromkeys(self.grid.seeds))[: 1 if self.quick else None]

    def _add_data(self, name: str, values: dict[str, Any]) -> None:
        entry = DataEntry.gather(values)
        if name in self.given:
            source = self._source(self.given[name], Path.cwd(), stored=False)
            entry = entry if _is_scene(source) else DataEntry.gather(values | entry.files)
        elif isinstance(entry.source, str) and not entry.source:
            return
        else:
            source = self._source(name if entry.source is None else entry.source, self.folder, self.stored)
            if not _is_scene(source) and (entry.design or entry.set or entry.seed):
                raise CrlkitError("design, seed and set apply to scenes, but this is none. Leave them out.")
        for row, figures in entry.published.items():
            if len(figures) != len(self.grid.published.scores):
                raise CrlkitError(f"{row} needs one published figure for each of `scores` in [published].")
        self.data[name] = entry.model_copy(update={"source": source})

    def _source(self, source: Any, folder: Path, stored: bool) -> Any:
        if not isinstance(source, str | os.PathLike):
            if stored:
                raise CrlkitError(f"The source cannot be {source!r}. Give a scene or a path, in quotes.")
            return source
        text = os.fspath(source)
        if text.startswith("hf://") or split_key(_absolute(text, folder))[0].exists():
            return text if text.startswith("hf://") else _absolute(text, folder)
        if ":" not in text and (Path(text).suffix or os.sep in text):
            raise CrlkitError(f"{_absolute(text, folder)} does not exist. Check the path.")
        return SCENES.get(text, stored=stored)

    def _add_cells(self, name: str, point: dict[str, Any]) -> None:
        first = len(self.cells)
        for row, values in self.grid.methods.items():
            with within(f"Method {row!r} on {name!r}"):
                entry = MethodEntry.gather(values)
                _check_names("data entry", [*(entry.data or ()), *entry.on], self.grid.data)
                entry = MethodEntry.gather(values | entry.on.get(name, {}))
                if entry.data is None or name in entry.data:
                    self._add_row(row, entry, self._dataset(name, point, entry.design))
        # A reference is only comparable on the data that a method had, so each design gets its own.
        for source in {cell.source.design: cell.source for cell in self.cells[first:]}.values():
            for key in dict.fromkeys(self.grid.references):
                reference = REFERENCES[key]
                for seed in self.seeds if reference.seeded else [None]:
                    self._add(Cell(source, key, reference.title, Baseline(key), seed))

    def _add_row(self, name: str, entry: MethodEntry, source: DataSource) -> None:
        given = next(
            (item for item in (entry.encoder, entry.run, entry.codes_file) if item is not None), None
        )
        if given is None:
            method = METHODS.get(entry.method or name, stored=self.stored)
            for point in _points(entry):
                contender = TrainedMethod(method, self._settings(method, entry, point), bool(entry.graph))
                for seed in self.seeds:
                    self._add(Cell(source, name, with_point(name, point), contender, seed, entry.supervision))
            return
        if keys := [*entry.settings, *entry.sweep, *entry.model_fields_set & {"preset", "graph"}]:
            raise CrlkitError(f"This row is not trained, so it takes no {keys[0]!r}. Leave it out.")
        is_text = isinstance(given, str | os.PathLike)
        if not is_text and (self.stored or entry.codes_file is not None):
            raise CrlkitError(f"{given!r} is not a path or a name. Give one, in quotes.")
        for choice in self.seeds if is_text and "{seed}" in os.fspath(given) else [None]:
            model = given
            if is_text:
                model = os.fspath(given).replace("{seed}", str(choice)).replace("{data}", source.name)
            if entry.codes_file is not None:
                loaded: Contender = CodesFile(_absolute(model, self.folder))
            else:
                loaded = GivenModel(
                    self._network(_absolute(model, self.folder) if entry.run and is_text else model)
                )
            self._add(Cell(source, name, name, loaded, choice, entry.supervision))

    def _add(self, cell: Cell) -> None:
        _check_size(len(self.cells) + 1)
        self.cells.append(cell)

    def _settings(self, method: Any, entry: MethodEntry, point: dict[str, Any]) -> dict[str, Any]:
        _check_names("preset", [entry.preset] * bool(entry.preset), method.presets)
        common = {k: v for k, v in self.grid.settings.items() if k in method.Settings.model_fields}
        values = method.presets.get(entry.preset, {}) | common | entry.settings | point
        network = values.pop("backbone", None)
        steps = method.Settings.parse(values).steps
        if self.quick:
            values["steps"] = min(steps or self.grid.quick.steps, self.grid.quick.steps)
        return dict(values if network is None else values | {"backbone": self._network(network)})

    def _network(self, network: Any) -> Any:
        """A folder beside the grid, a name on the hub, or code."""
        if not isinstance(network, str | os.PathLike):
            return network
        text = os.fspath(network)
        if Path(path := _absolute(text, self.folder)).exists():
            return path
        if names_code(text):
            load_object(text, stored=self.stored)
        return text

    def _dataset(self, name: str, point: dict[str, Any], design: Any) -> DataSource:
        entry = self.data[name]
        if not _is_scene(entry.source):
            return DataSource(
                name, entry.source, self._options(entry.settings | point, sized=False), point=point
            )
        design = design or entry.design
        own = dict(self.grid.designs.get(design, {}))
        kind = own.pop("design", design)
        recipe = entry.set | own | point
        if forbidden := sorted(recipe.keys() & NOT_SETTINGS):
            raise CrlkitError(f"{forbidden[0]!r} is not a setting of a scene. Leave it out.")
        scene = type(entry.source) if isinstance(entry.source, Scene) else entry.source
        sizes = {key: recipe.pop(key) for key in GENERATED_OPTIONS if key in recipe}
        options = self._options(entry.settings | sizes, sized="size" in scene.model_fields)
        recipe = {"design": kind and DESIGNS.get(kind, stored=self.stored), "seed": entry.seed} | recipe
        label = DESIGNS.reference(design) if isinstance(design, type) else design
        return DataSource(name, entry.source, options, recipe, label or scene.default_design, point)

    def _options(self, values: dict[str, Any], sized: bool) -> dict[str, Any]:
        """Those of `load_data`. `sized` says that the data is known to be pictures."""
        options, limits = (
            DataOptions.parse(values).model_dump(mode="json", exclude_defaults=True),
            self.grid.quick,
        )
        if "like" in options:
            SCENES.get(options["like"], stored=self.stored)
        if options.get("graph") == "learn":
            raise CrlkitError('graph = "learn" is a part of training. Move it to the method\'s table.')
        for key in options.keys() & {"labels", "graph"}:
            path = _absolute(options[key], self.folder)
            if key == "labels" or os.path.isfile(path):  # noqa: PTH113 (Path fails on a long list of edges)
                options[key] = path
        if self.quick:
            options["samples"] = min(options.get("samples", limits.samples), limits.samples)
            if sized or "size" in options:
                options["size"] = min(options.get("size", limits.size), limits.size)
        return options


def with_point(name: str, point: Mapping[str, Any]) -> str:
    return f"{name} ({spelled(point)})" if point else name


def spelled(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{key}={value}" for key, value in values.items())


def _points(entry: Entry) -> Iterator[dict[str, Any]]:
    sweep = normalise_keys(entry.sweep)
    if repeating := [key for key, values in sweep.items() if len({*map(str, values)}) < len(values)]:
        raise CrlkitError(f"The sweep of {repeating[0]} repeats a value. Give each once.")
    _check_size(math.prod(map(len, sweep.values())))
    return (dict(zip(sweep, values, strict=True)) for values in product(*sweep.values()))


def _check_size(cells: int) -> None:
    if cells > MAX_CELLS:
        raise CrlkitError(f"The grid has over {MAX_CELLS:,} runs, which is the limit. Split it up.")


def _check_names(kind: str, names: Any, known: Any) -> None:
    if unknown := [name for name in names if name not in known]:
        raise unknown_name(kind, unknown[0], known)


def _is_scene(source: Any) -> bool:
    return isinstance(source, Scene | type)


def _absolute(path: str, folder: Path) -> str:
    return str(folder / os.path.expanduser(path))  # noqa: PTH111 (it leaves an unknown ~name as it is)


def _data_flag(name: str) -> str:
    return f"--data {name}=PATH"
