"""What a row of a table can be: a method to train, a given model, a file of codes or a reference."""

import hashlib
import inspect
import math
import sys
from abc import ABC, abstractmethod
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crlkit.bench import references
from crlkit.core.arrays import ARRAY_SUFFIXES, read_array, split_key
from crlkit.core.discovery import load_object
from crlkit.core.errors import CrlkitError
from crlkit.data.dataset import Dataset
from crlkit.evaluation.encoders import codes_of, resolve
from crlkit.methods.base import METHODS, Method
from crlkit.metrics.inputs import Inputs, prepare
from crlkit.nn.seeding import seeded
from crlkit.runs.backbones import NamedNetwork, names_code
from crlkit.runs.run import Run
from crlkit.runs.specification import SPECIFICATION, WEIGHTS
from crlkit.tables.files import read_table
from crlkit.training.fitting import trained
from crlkit.training.planning import training_source
from crlkit.training.request import Recipe, Request

PROBED_ROWS = 8


@dataclass(frozen=True)
class PreparedModel:
    """A contender that is ready to be scored."""

    encode: references.Encode
    supervision: str = "not stated"
    run: Run | None = None
    notes: tuple[str, ...] = ()
    code_names: list[str] | None = None
    is_file: bool = False
    """Its codes are of stored rows, so it has none for what a simulator draws."""

    @classmethod
    def of(cls, run: Run, notes: tuple[str, ...] = ()) -> "PreparedModel":
        content = [not name.startswith("style.") for name in run.code_names]
        settings = run.method.settings
        labels = "labels" if settings.label_fraction == 1 else f"{100 * settings.label_fraction:g}% of labels"
        words = {"labels": labels, "graph": "learned graph" if run.specification.learned_graph else "graph"}
        signals = [words.get(signal, signal) for signal in run.specification.task.signals]
        supervision = ", ".join(signals + ["backbone"] * bool(settings.backbone)) or "none"
        names = list(compress(run.code_names, content))
        return cls(lambda rows: run.encode(rows)[:, content], supervision, run, notes, names)


class Contender(ABC):
    @abstractmethod
    def identity(self, data: Dataset) -> Any:
        """All that its codes depend on, apart from the data and the seed."""

    @abstractmethod
    def prepare(self, data: Dataset, request: Request) -> PreparedModel: ...

    def effort(self, data: Dataset) -> float:
        """Roughly, the observations that it processes. It orders the runs and scales the time left."""
        return len(data)


@dataclass(frozen=True)
class TrainedMethod(Contender):
    method: type[Method]
    settings: dict[str, Any]
    learns_graph: bool = False

    def identity(self, data: Dataset) -> Any:
        values = dict(self.settings)
        network = values.pop("backbone", None)
        if network is not None and not (isinstance(network, str) and not names_code(network)):
            with seeded(0):
                network = NamedNetwork.load(network, data.shape[0]).fingerprint, _code_hash(network)
        elif network is not None:
            network = _content_hash(network)
        settings = self.method.Settings.parse(values).model_dump(mode="json")
        return (
            METHODS.reference(self.method),
            training_source(self.method),
            settings,
            network,
            self.learns_graph,
        )

    def prepare(self, data: Dataset, request: Request) -> PreparedModel:
        if self.method.__module__ == "__main__":  # A worker has its own, where the run looks the class up.
            setattr(sys.modules["__main__"], self.method.__name__, self.method)
        recipe = Recipe.parse(self.method, self.settings, learns_graph=self.learns_graph)
        with trained(recipe, data, request) as (run, _):
            return PreparedModel.of(run)

    def effort(self, data: Dataset) -> float:
        settings = self.method.Settings.parse(self.settings | {"backbone": None})
        rows = settings.batch_size * (2 if self.method.needs & {"views", "pairs", "order"} else 1)
        passes = 6 if hasattr(self.method, "decode") else 3
        return passes * rows * (settings.steps or min(2 * settings.min_steps, settings.max_steps))


@dataclass(frozen=True)
class GivenModel(Contender):
    """A finished run, a pretrained model or a user's encoder."""

    model: Any

    def identity(self, data: Dataset) -> Any:
        if isinstance(self.model, str) and not names_code(self.model):
            return _content_hash(self.model)
        # Code can load its weights from anywhere, so only its output shows that they have changed.
        with seeded(0):
            probe = codes_of(resolve(self.model), data.subset(slice(PROBED_ROWS)))
        return _code_hash(self.model), [f"{value:.3e}" for value in probe.ravel()]

    def prepare(self, data: Dataset, request: Request) -> PreparedModel:
        model = resolve(self.model, request.device)
        if not isinstance(model, Run):
            return PreparedModel(lambda rows: codes_of(model, rows, request.device))
        if model.specification.was_trained_on(data):
            return PreparedModel.of(model)
        return PreparedModel.of(model, ("It was trained on other data, which may include these test rows.",))


@dataclass(frozen=True)
class CodesFile(Contender):
    path: str

    def identity(self, data: Dataset) -> Any:
        file, key = split_key(self.path)
        return _content_hash(str(file)), key

    def prepare(self, data: Dataset, request: Request) -> PreparedModel:
        is_array = split_key(self.path)[0].suffix.lower() in ARRAY_SUFFIXES
        codes = read_array(self.path) if is_array else read_table(self.path)
        return PreparedModel(
            lambda rows: self._paired(codes, data if len(codes) == len(data) else rows, rows), is_file=True
        )

    def _paired(self, codes: Any, covered: Dataset, rows: Dataset) -> NDArray[Any]:
        """Join the codes to the rows as `score` would, with each row's position as the only factor."""
        index = covered.row_keys.drop(columns="split").assign(position=covered.table.index)
        split = rows.table["split"].iloc[0]
        if split != "test" and hasattr(codes, "columns"):
            codes = codes.drop(columns="split", errors="ignore")
        inputs = Inputs(index, codes, variables=["position"])
        problem = prepare(inputs, 0)
        found = dict(zip(problem.factors[:, 0].astype(int), problem.codes, strict=True))
        if missing := [row for row in rows.table.index if row not in found]:
            raise CrlkitError(
                f"{self.path} has no {split} codes for {len(missing):,} of the {len(rows):,} {split} rows, "
                f"such as {rows.table['file'][missing[0]]!r}. All methods are scored on the same rows, so "
                "give codes for each."
            )
        return np.stack([found[row] for row in rows.table.index])


@dataclass(frozen=True)
class Baseline(Contender):
    """One of the reference rows."""

    name: str

    def identity(self, data: Dataset) -> Any:
        network = references.build_encoder if self.name == "untrained" else None
        return self.name, _code_hash(references), _code_hash(network)

    def prepare(self, data: Dataset, request: Request) -> PreparedModel:
        reference = references.REFERENCES[self.name]
        return PreparedModel(reference.build(data, request.seed), reference.supervision)


def work(contender: Contender, data: Dataset) -> float:
    """A step has a fixed cost, which is about that of a small picture."""
    return contender.effort(data) * (2000 + math.prod(data.shape))


def _code_hash(code: Any) -> str | None:
    """Of the file that defines a function, a class or an object's class."""
    code = load_object(code) if isinstance(code, str) else code
    file = getattr(inspect.getmodule(code), "__file__", None)
    return _content_hash(file) if file and Path(file).is_file() else None


def _content_hash(location: str) -> str:
    """Of a file, a run or a pretrained model's folder. A name on the hub stands for itself."""
    path = Path(location)
    if not path.is_absolute():
        return location
    if not path.exists():
        raise CrlkitError(f"{path} does not exist. Check the path, which is relative to the grid file.")
    files = [path] if path.is_file() else sorted(file for file in path.iterdir() if file.is_file())
    if (path / SPECIFICATION).exists():
        files = [file for file in files if file.name in (SPECIFICATION, WEIGHTS)]
    content = hashlib.sha256()
    for file in files:
        with file.open("rb") as stream:
            content.update(hashlib.file_digest(stream, "sha256").digest())
    return content.hexdigest()
