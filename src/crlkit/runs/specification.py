"""What `run.json` holds: all that is needed to rebuild a model, or to tell that two runs are the same."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ValidationError
from torch import nn

from crlkit.core.errors import CrlkitError
from crlkit.core.files import digest, read_json
from crlkit.core.graph import Graph
from crlkit.core.variables import Variable
from crlkit.data.dataset import Dataset
from crlkit.methods.base import METHODS, Method, Signal, Task
from crlkit.runs.migrations import upgrade_specification

FORMAT = 3
SPECIFICATION, WEIGHTS, CHECKPOINT = "run.json", "model.safetensors", "checkpoint.safetensors"
HISTORY, SCORES, REPORT = "history.csv", "scores.json", "report.html"
SUMMARY = "data-summary.npz"
NAMES = "names.json"
RUN_FILES = (REPORT, SCORES, NAMES, WEIGHTS, HISTORY, SUMMARY, CHECKPOINT, SPECIFICATION)


class StoredTask(BaseModel):
    shape: tuple[int, ...]
    variable_count: int
    signals: list[Signal]
    variables: tuple[Variable, ...]
    graph: list[list[Any]] | None
    environments: int
    views: int
    frames: int
    targets: tuple[int, ...] = ()

    @classmethod
    def of(cls, task: Task) -> Self:
        graph = None if task.graph is None else task.graph.to_list()
        return cls(**vars(task) | {"signals": sorted(task.signals), "graph": graph})

    def task(self, backbone: Callable[[], nn.Module] | None) -> Task:
        graph = None if self.graph is None else Graph.of((v.name for v in self.variables), self.graph)
        fields: dict[str, Any] = dict(self) | {"signals": frozenset(self.signals), "graph": graph}
        return Task(**fields, backbone=backbone)


class Specification(BaseModel):
    format: int = FORMAT
    method: str
    method_source: str
    settings: dict[str, Any]
    seed: int
    devices: int = 1
    threads: int
    """Sums are rounded differently on another number of threads, so a resumed run keeps this one."""
    data: dict[str, Any]
    """The dataset's description, as in `dataset.json`."""
    observation_shape: tuple[int, ...]
    label_ranges: dict[str, tuple[float, float]] = {}
    task: StoredTask
    learned_graph: dict[str, Any] | None = None
    contradictions: list[str] = []
    """Where the training labels speak against a given graph."""
    backbone_config: dict[str, Any] | None = None
    versions: dict[str, str]

    @classmethod
    def read(cls, folder: Path) -> Self:
        if not (folder / SPECIFICATION).is_file():
            raise CrlkitError(
                f"{folder} is not a run: it has no {SPECIFICATION}. Give the --out of `crlkit train`."
            )
        try:
            return cls(**upgrade_specification(read_json(folder / SPECIFICATION, FORMAT)))
        except ValidationError as error:
            field = error.errors()[0]["loc"][0]
            raise CrlkitError(
                f"{folder / SPECIFICATION} is damaged at {field!r}. Restore it, or train again."
            ) from None

    def identity(self) -> dict[str, Any]:
        """Runs that agree on these are the same run."""
        return {
            "method": self.method,
            "data": self.data["fingerprint"],
            "seed": self.seed,
            **self.model_dump(mode="json", include={"settings"})["settings"],
            "devices": self.devices,
            "variables or graph": digest(self.task.model_dump(mode="json")),
            "source code": self.method_source,
        }

    def was_trained_on(self, data: Dataset) -> bool:
        """Whether the observations, labels and splits are those of training."""
        return bool(data.description.fingerprint == self.data["fingerprint"])

    def build(self, backbone: Callable[[], nn.Module] | None) -> Method:
        """The method with fresh weights."""
        method = METHODS.get(self.method, stored=True)
        settings = method.Settings.parse(self.settings)
        return method(self.task.task(None if settings.freeze_backbone else backbone), settings)
